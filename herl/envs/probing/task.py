"""A task that scores goals with the environment's own functions, called on a spare instance."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from herl.core.types import Array, Extras
from herl.envs.description import GOAL_MOVE
from herl.envs.registry import user_code
from herl.errors import InputError


def column_name(key: str) -> str:
    """The extras column that stores a field of `info`."""
    return f"info_{key}"


class GoalFunction:
    """`compute_reward` or `compute_terminated`, made to take batches of flat goals."""

    def __init__(self, name: str, function: Callable[..., Any], space: spaces.Space | None) -> None:
        """`space` is the form in which the function wants its goals, or None if it takes them flat."""
        self.name, self._function, self._space = name, function, space
        self.info_keys: list[str] = []
        self.batched = False
        try:
            inspect.signature(function).bind(None, None, None)
            self._takes_info = True
        except (TypeError, ValueError):
            self._takes_info = False

    def __call__(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] values for goals [B, G]."""
        info = {key: extras[column_name(key)] for key in self.info_keys}
        if self.batched and len(achieved) > 1:
            with user_code(self.name):
                values = self._call(self._restore(achieved), self._restore(goal), info)
                return np.asarray(values, np.float64).ravel()
        infos = [
            {key: values[transition] for key, values in info.items()} for transition in range(len(achieved))
        ]
        return self.one_by_one(achieved, goal, infos)

    def one_by_one(self, achieved: Array, goal: Array, infos: list[Any]) -> Array:
        """[B] values from one call for each pair of goals, as the environment's own step would make it."""
        with user_code(self.name):
            values = list(map(self._call, self._restore(achieved), self._restore(goal), infos))
        try:
            return np.array(values, float).reshape(len(achieved))
        except (TypeError, ValueError):
            raise InputError(f"{self.name} must give one number for one goal, not {values[0]!r}.") from None

    def _call(self, achieved: Any, goal: Any, info: Any) -> Any:
        # By position, because the arguments' names vary.
        return self._function(achieved, goal, info) if self._takes_info else self._function(achieved, goal)

    def _restore(self, goals: Array) -> Any:
        """Copies of flat goals in the environment's own form, which the function is free to overwrite."""
        if self._space is None:
            return goals.astype(float)
        if isinstance(self._space, spaces.Box | spaces.MultiBinary):
            goals = goals.reshape(len(goals), *self._space.shape)
            is_float = np.issubdtype(self._space.dtype, np.floating)
            return goals.astype(float) if is_float else goals.round().astype(self._space.dtype)
        return [spaces.unflatten(self._space, goal) for goal in goals.astype(float)]


@dataclass(frozen=True)
class ProbedTask:
    """A `GoalTask` made from what probing found."""

    compute_reward: GoalFunction
    reward_range: tuple[float, float] | None = None
    compute_terminated: GoalFunction | None = None
    ending_shortfall: float | None = None
    """Without `compute_terminated`, an episode ends where the shortfall is at most this."""
    best_reward: float | None = None
    """The reward at the goal, if it is the same for every goal and `info`."""
    embedding: Callable[[Array], Array] | None = None

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.compute_reward(achieved, _as_scored(goal, extras), extras)

    def shortfall(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] how much less the reward is than it would be exactly at the goal."""
        best = self.compute_reward(goal, goal, extras) if self.best_reward is None else self.best_reward
        return best - self.reward(achieved, goal, extras)

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        if self.compute_terminated:
            return self.compute_terminated(achieved, _as_scored(goal, extras), extras) > 0
        if self.ending_shortfall is None:
            return np.zeros(len(achieved), bool)
        return self.shortfall(achieved, goal, extras) <= self.ending_shortfall

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        if self.embedding is None:
            return goals
        with user_code("task.goal_embedding"):
            return self.embedding(goals)


def _as_scored(goal: Array, extras: Extras) -> Array:
    """Replace a transition's own goal by the one that `step` scored. Relabelled goals do not move."""
    if GOAL_MOVE not in extras:
        return goal
    before, after = np.moveaxis(extras[GOAL_MOVE], 1, 0)
    return np.where((np.float32(goal) == np.float32(before)).all(-1, keepdims=True), after, goal)
