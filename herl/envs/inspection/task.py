"""A task that scores goals with the environment's own functions, called on a spare instance."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.core import Array, Episode, Extras, InputError, user_code
from herl.envs.description import GOAL_MOVE
from herl.tasks.corrections import Corrections, plausible_goals
from herl.tasks.task import Task


def column_name(key: str) -> str:
    """The name of the extras column that stores a field of `info`."""
    return f"info_{key}"


def goal_method(env: gymnasium.Env, name: str) -> Callable[..., Any] | None:
    """The environment's method of this name, if it has one that takes two goals and an `info`."""
    with suppress(AttributeError, TypeError):
        method = env.get_wrapper_attr(name)
        # A compiled function may have no signature.
        with suppress(ValueError):
            inspect.signature(method).bind(None, None, None)
        return method
    return None


class GoalFunction:
    """`compute_reward` or `compute_terminated`, made to take batches of flat goals."""

    def __init__(self, name: str, function: Callable[..., Any], space: spaces.Space | None) -> None:
        """`space` is the form in which the function wants its goals, or None if it takes them flat."""
        self.name, self._function, self._space = name, function, space
        self.info_keys: list[str] = []
        self.batched = False
        self.needs_batches = False
        """Whether even a single pair of goals must be given as a batch."""

    def __call__(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] values for goals [B, G]."""
        info = {key: extras[column_name(key)] for key in self.info_keys}
        if self.batched and len(achieved) > 1:
            with user_code(self.name):
                values = self._function(self._restore(achieved), self._restore(goal), info)
                return np.asarray(values, np.float64).ravel()
        infos = [{key: values[row] for key, values in info.items()} for row in range(len(achieved))]
        return self.one_by_one(achieved, goal, infos)

    def one_by_one(self, achieved: Array, goal: Array, infos: list[dict], read: set | None = None) -> Array:
        """[B] values from one call for each pair of goals. `read` collects the keys of `info` it reads."""
        goals = [self._restore(each) for each in (achieved, goal)]
        if self.needs_batches:
            goals = [[each[row : row + 1] for row in range(len(each))] for each in goals]
            infos = [{key: _batch_of_one(value) for key, value in info.items()} for info in infos]
        if read is not None:
            infos = [_WatchedInfo(info, read) for info in infos]
        with user_code(self.name):
            values = list(map(self._function, *goals, infos))
        try:
            return np.array(values, float).reshape(len(achieved))
        except (TypeError, ValueError):
            raise InputError(f"{self.name} must give one number for one goal, not {values[0]!r}.") from None

    def _restore(self, goals: Array) -> Any:
        """Copies of flat goals in the environment's own form, which the function is free to overwrite."""
        if self._space is None:
            return goals.astype(float)
        if isinstance(self._space, spaces.Box | spaces.MultiBinary):
            goals = goals.reshape(len(goals), *self._space.shape)
            is_float = np.issubdtype(self._space.dtype, np.floating)
            return goals.astype(float) if is_float else goals.round().astype(self._space.dtype)
        return [spaces.unflatten(self._space, goal) for goal in goals.astype(float)]


def _batch_of_one(value: Any) -> Any:
    return np.array([value]) if isinstance(value, int | float | np.generic | np.ndarray) else [value]


class _WatchedInfo(dict):
    """An `info` that notes which of its fields are read."""

    def __init__(self, info: dict, read: set[str]) -> None:
        super().__init__(info)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().get(key, default)


@dataclass(frozen=True)
class ProbedTask(Task):
    """A task made from what probing found. Its rules go by the `shortfall`, which is 0 at the goal."""

    compute_reward: GoalFunction
    is_sparse: bool
    """Whether the shortfall has only two values. A part of the reward that no goal changes may have more."""
    reward_range: tuple[float, float] | None = None
    compute_terminated: GoalFunction | None = None
    ending_shortfall: float | None = None
    """Without `compute_terminated`, an episode ends where the shortfall is at most this."""
    best_is_at_goal: bool = False
    """Whether the shortfall compares with the reward at the desired goal, or else at the achieved one."""
    best_reward: float | None = None
    """The reward at the goal, if it is taken to be the same for every goal and `info`."""
    noise: float = 0.0
    """The standard deviation of each coordinate of a measured goal."""
    embedding: Callable[[Array], Array] | None = None
    is_made_by_herl: bool = False
    """Whether herl supplies the reward, from a tolerance."""
    reward_unit: float = 1.0
    """The most by which a step at the goal would have paid more than one of random play."""
    farthest: float = 0.0
    """About the greatest distance between two goals that were seen."""
    corrections: Corrections = field(default_factory=Corrections)

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.compute_reward(achieved, _as_scored(goal, extras), extras)

    def shortfall(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        """[B] how much lower the reward is than it would be if the two goals were equal."""
        place = goal if self.best_is_at_goal else achieved
        best = self.compute_reward(place, place, extras) if self.best_reward is None else self.best_reward
        return best - self.reward(achieved, goal, extras)

    def goal_free_outcome(self, episode: Episode) -> tuple[Array, bool]:
        """Noise can carry a measured goal across the tolerance, which must not count as a bonus or crash."""
        bonus, crashed = super().goal_free_outcome(episode)
        achieved, goal = episode.states.achieved_goal[1:], episode.states.desired_goal[:-1]
        for place in plausible_goals(achieved, goal, self.noise)[1:]:
            crashed = crashed and not self.terminated(place, goal, episode.extras)[-1]
            if self.is_sparse:
                other = episode.reward - self.reward(place, goal, episode.extras)
                bonus = np.where(np.abs(other) < np.abs(bonus), other, bonus)
        return bonus, crashed

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        corrected = self.corrections.ending_shortfall
        if self.compute_terminated and corrected is None:
            return self.compute_terminated(achieved, _as_scored(goal, extras), extras) > 0
        most = self.ending_shortfall if corrected is None else corrected
        if most is None or most == -np.inf:
            return np.zeros(len(achieved), bool)
        return self.shortfall(achieved, goal, extras) <= most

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
