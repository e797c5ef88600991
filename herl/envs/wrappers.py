"""Wrappers that herl puts around a single environment: a time limit, and the user's goals and reward."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation

from herl.core import Array, EnvSpec, InputError, require
from herl.geometry import distance

if TYPE_CHECKING:
    from herl.envs.description import TaskOverrides

ENDLESS = 10_000
"""Without a time limit, an episode of more steps is taken for one that would never end."""
Outcome = tuple[Any, Any, bool, bool, dict[str, Any]]
"""What `step` returns: observation, reward, terminated, truncated and info."""


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """The wrappers of an environment from the outside in, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def time_limits(env: gymnasium.Env) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]


class Borrowed(gymnasium.Wrapper):
    """An instance that belongs to the user, and that herl therefore never closes."""

    def close(self) -> None:
        pass


class TimeLimit(gymnasium.Wrapper):
    """Truncates after `limit` steps if there is a limit, and disables any shorter Gymnasium limit inside."""

    def __init__(self, env: gymnasium.Env, limit: int | None) -> None:
        super().__init__(env)
        self._limit, self._elapsed = limit, 0
        self._overruled = [inner for inner in time_limits(env) if inner._max_episode_steps < (limit or 0)]

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._elapsed = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Outcome:
        if not (self._limit or self._elapsed < ENDLESS):
            advice = "Give it a time limit: task.max_episode_steps."
            raise InputError(f"An episode has not ended in {ENDLESS:,} steps. {advice}")
        # Resetting their counters, unlike ignoring `truncated`, keeps the environment's own truncations.
        for inner in self._overruled:
            inner._elapsed_steps = -1
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._elapsed += 1
        return observation, reward, terminated, self._elapsed >= (self._limit or math.inf) or truncated, info


def apply_hooks(
    env: gymnasium.Env, spec: EnvSpec, overrides: "TaskOverrides", goal_key: str | None = None
) -> gymnasium.Env:
    """Make an environment take flat actions, and give it the goals and the reward that `overrides` describe.

    `goal_key` is the field of `info` that holds the desired goal, if the observation does not.
    """
    if spec.action_entries:
        env = TransformAction(env, spec.nest, None)
    if goal_key:
        (goal,) = spec.desired_entries
        env = GoalFromInfo(env, goal_key, goal.shape, goal.indices or range(goal.size))
    if to_goal := overrides.state_to_goal:
        goals = spaces.Box(-np.inf, np.inf, (spec.goal_size,), np.float64)
        space = spaces.Dict(observation=env.observation_space, achieved_goal=goals)
        env = TransformObservation(
            env, lambda state: {"observation": state, "achieved_goal": np.ravel(to_goal(state))}, space
        )
    return GoalReward(env, spec, overrides) if replaces_reward(overrides) else env


class GoalFromInfo(gymnasium.Wrapper):
    """Puts the goal that `reset` or a later `step` gives in `info[key]` into the observation.

    A plain observation goes under the key "observation". Only the numbers at `indices` must be reached.
    """

    def __init__(self, env: gymnasium.Env, key: str, shape: tuple[int, ...], indices: Sequence[int]) -> None:
        super().__init__(env)
        self._key, self._indices, self._whole = key, list(indices), np.zeros(shape)
        space: Any = env.observation_space
        self._is_dict = isinstance(space, spaces.Dict)
        parts = list(space.items()) if self._is_dict else [("observation", space)]
        goals = spaces.Box(-np.inf, np.inf, shape, np.float64)
        self.observation_space = spaces.Dict([*parts, ("desired_goal", goals)])

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        require(self._key in info, f"A reset gave no goal in info['{self._key}'], though an earlier one did.")
        return self._with_goal(observation, info), info

    def step(self, action: Array) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._with_goal(observation, info or {}), reward, terminated, truncated, info

    def _with_goal(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if self._key in info:
            self._whole = np.array(info[self._key], float)
            # The goal is an attribute of its own so that probing can find and replace it.
            self._goal = self._whole.ravel()[self._indices]
        whole = self._whole.copy()
        whole.flat[self._indices] = self._goal
        return {**(observation if self._is_dict else {"observation": observation}), "desired_goal": whole}


class GoalReward(gymnasium.Wrapper):
    """Replaces the reward of `step` and `compute_reward` by that of `task.reward` or `task.tolerance`."""

    def __init__(self, env: gymnasium.Env, layout: EnvSpec, overrides: "TaskOverrides") -> None:
        super().__init__(env)
        self._layout, self._overrides = layout, overrides

    def step(self, action: Array) -> Outcome:
        observation, _, terminated, truncated, info = self.env.step(action)
        _, achieved, goal = self._layout.flatten(observation, np.float64)
        if self._overrides.tolerance is not None:
            info = {**info, "is_success": bool(self._is_near(achieved, goal))}
        return observation, self.compute_reward(achieved, goal, info), terminated, truncated, info

    def compute_reward(self, achieved: Array, goal: Array, info: Any) -> Any:
        reward = self._overrides.reward
        return reward(achieved, goal, info) if reward else self._is_near(achieved, goal) - 1.0

    def _is_near(self, achieved: Array, goal: Array) -> Any:
        embed = self._overrides.goal_embedding or np.asarray
        return distance(embed(achieved), embed(goal)) <= self._overrides.tolerance


def sparse_reward(tolerance: float, achieved: Array, goal: Array, info: Any) -> Any:
    return (distance(achieved, goal) <= tolerance) - 1.0


def replaces_reward(overrides: "TaskOverrides") -> bool:
    return overrides.reward is not None or overrides.tolerance is not None
