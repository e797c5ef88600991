"""MiniGrid with goals: walk to a cell, given the agent's view as a symbolic grid.

pip install minigrid
herl train env=custom env.id=examples.minigrid_goals:Rooms
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from minigrid.core.actions import Actions
from minigrid.core.constants import OBJECT_TO_IDX

VIEW = 11
ACTIONS = (Actions.left, Actions.right, Actions.forward, Actions.toggle)
EMPTY = (OBJECT_TO_IDX["empty"], 0, 0)


class Rooms(gymnasium.Wrapper):
    def __init__(self, task: str = "MiniGrid-MultiRoom-N2-S4-v0", **kwargs: Any) -> None:
        super().__init__(gymnasium.make(task, agent_view_size=VIEW, **kwargs))
        self.world: Any = self.unwrapped
        cell = spaces.Box(0, max(self.world.width, self.world.height), (2,), np.float32)
        # Bytes with few values are symbols to herl, and not brightness.
        grid = spaces.Box(0, max(OBJECT_TO_IDX.values()), (VIEW, VIEW, 3), np.uint8)
        self.observation_space = spaces.Dict(
            {"grid": grid, "heading": spaces.Discrete(4), "achieved_goal": cell, "desired_goal": cell}
        )
        self.action_space = spaces.Discrete(len(ACTIONS))

    def reset(self, **kwargs: Any) -> tuple[dict, dict]:
        seen, info = self.env.reset(**kwargs)
        self.goal = np.argwhere(self.world.grid.encode()[..., 0] == OBJECT_TO_IDX["goal"])[0]
        return self._with_goals(seen), info

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        seen, _, _, truncated, info = self.env.step(ACTIONS[action])
        observation = self._with_goals(seen)
        reward = float(self.compute_reward(observation["achieved_goal"], self.goal, info))
        return observation, reward, reward == 0, truncated, info | {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> np.ndarray:
        return (np.abs(achieved_goal - desired_goal).sum(axis=-1) < 0.5) - 1.0

    def _with_goals(self, seen: dict) -> dict:
        grid = seen["image"]
        # Hindsight cannot move the green square, so the policy must not see it.
        grid[grid[..., 0] == OBJECT_TO_IDX["goal"]] = EMPTY
        return {
            "grid": grid,
            "heading": seen["direction"],
            "achieved_goal": np.array(self.world.agent_pos, np.float32),
            "desired_goal": self.goal.astype(np.float32),
        }
