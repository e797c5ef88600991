"""Giving an environment the goals and the reward that the user's overrides describe."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array
from herl.envs.description import TaskOverrides
from herl.envs.gym.flat_actions import FlatActions
from herl.errors import require
from herl.geometry import distance


class AchievedGoal(gymnasium.ObservationWrapper):
    """Put the result of `state_to_goal` beside a plain observation."""

    def __init__(self, env: gymnasium.Env, state_to_goal: Any, goal_size: int) -> None:
        super().__init__(env)
        self._state_to_goal = state_to_goal
        goals = gymnasium.spaces.Box(-np.inf, np.inf, (goal_size,), np.float64)
        self.observation_space = gymnasium.spaces.Dict(observation=env.observation_space, achieved_goal=goals)

    def observation(self, observation: Array) -> dict[str, Array]:
        return {"observation": observation, "achieved_goal": np.ravel(self._state_to_goal(observation))}


class GoalFromInfo(gymnasium.Wrapper):
    """Put the goal that `reset` gives in its `info`, and any later one from `step`, into the observation.

    A plain observation goes under the key "observation". Of the goal, the numbers at `indices` count.
    """

    def __init__(self, env: gymnasium.Env, key: str, shape: tuple[int, ...], indices: Sequence[int]) -> None:
        super().__init__(env)
        self._key, self._indices, self._whole = key, list(indices), np.zeros(shape)
        space = env.observation_space
        self._is_dict = isinstance(space, gymnasium.spaces.Dict)
        parts = dict(space.spaces) if isinstance(space, gymnasium.spaces.Dict) else {"observation": space}
        goals = gymnasium.spaces.Box(-np.inf, np.inf, shape, np.float64)
        self.observation_space = gymnasium.spaces.Dict([*parts.items(), ("desired_goal", goals)])

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        require(
            self._key in info,
            f"A reset gave no info['{self._key}'], though an earlier one had the goal there.",
        )
        return self._joined(observation, info), info

    def step(self, action: Array) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._joined(observation, info or {}), reward, terminated, truncated, info

    def _joined(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        if self._key in info:
            self._whole = np.array(info[self._key], float)
            # An attribute of its own, so that probing finds it where it plants goals.
            self._goal = self._whole.ravel()[self._indices]
        whole = self._whole.copy()
        whole.flat[self._indices] = self._goal
        return {**(observation if self._is_dict else {"observation": observation}), "desired_goal": whole}


class GoalReward(gymnasium.Wrapper):
    """Replace the reward. The environment's own would count as a part that no goal can change."""

    def __init__(self, env: gymnasium.Env, layout: EnvSpec, overrides: TaskOverrides) -> None:
        super().__init__(env)
        self._layout, self._overrides = layout, overrides

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, _, terminated, truncated, info = self.env.step(action)
        _, achieved, goal = self._layout.flatten(observation, np.float64)
        if self._overrides.tolerance is not None:
            info = {**info, "is_success": bool(self._is_near(achieved, goal))}
        return observation, self.compute_reward(achieved, goal, info), terminated, truncated, info

    def compute_reward(self, achieved: Array, goal: Array, info: Any) -> Any:
        if self._overrides.reward:
            return self._overrides.reward(achieved, goal, info)
        return self._is_near(achieved, goal) - 1.0

    def _is_near(self, achieved: Array, goal: Array) -> Any:
        embed = self._overrides.goal_embedding or np.asarray
        return distance(embed(achieved), embed(goal)) <= self._overrides.tolerance


def sparse_reward(tolerance: float, achieved: Array, goal: Array, info: Any) -> Any:
    return (distance(achieved, goal) <= tolerance) - 1.0


def replaces_reward(overrides: TaskOverrides) -> bool:
    return overrides.reward is not None or overrides.tolerance is not None


def makes_reward(overrides: TaskOverrides) -> bool:
    """Whether the reward is herl's own -1 or 0, and not a function of the user's."""
    is_measured = getattr(overrides.reward, "func", None) is sparse_reward
    return is_measured or (overrides.reward is None and overrides.tolerance is not None)


def apply_hooks(
    env: gymnasium.Env, spec: EnvSpec, overrides: TaskOverrides, goal_key: str | None = None
) -> gymnasium.Env:
    """`goal_key` is the field of `info` that holds the desired goal, if the observation does not."""
    if spec.action_entries:
        env = FlatActions(env, spec)
    if goal_key:
        (goal,) = spec.desired_entries
        env = GoalFromInfo(env, goal_key, goal.shape, goal.indices or range(goal.size))
    if overrides.state_to_goal:
        env = AchievedGoal(env, overrides.state_to_goal, spec.goal_size)
    return GoalReward(env, spec, overrides) if replaces_reward(overrides) else env
