"""Giving an environment the goals and the reward that the user's overrides describe."""

from typing import Any

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array
from herl.envs.description import TaskOverrides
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


def replaces_reward(overrides: TaskOverrides) -> bool:
    return overrides.reward is not None or overrides.tolerance is not None


def apply_hooks(env: gymnasium.Env, spec: EnvSpec, overrides: TaskOverrides) -> gymnasium.Env:
    if overrides.state_to_goal:
        env = AchievedGoal(env, overrides.state_to_goal, spec.goal_size)
    return GoalReward(env, spec, overrides) if replaces_reward(overrides) else env
