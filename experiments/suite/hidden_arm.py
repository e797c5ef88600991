"""An arm's task behind a front that hides all that herl knows of it, in several styles that users write."""

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.envs import describe
from herl.envs.tool_view import make_tool

MOST_CHANGE = 0.08


class HiddenArm(gymnasium.Env):
    """Pick-and-place with the arm of a file. The joints' speeds come first in the observation.

    Args:
        control: With "joints", actions are joint targets in [-1, 1], and only the MuJoCo model tells of the
            arm. With "changes", they put the targets up to 0.08 from the joints' positions. With "sums", they
            add that to the arm's last targets, while the gripper's is absolute. With "tool", they are steps
            along x, y and z and a gripper's opening, and the tool is observed too. The cube still starts at
            any yaw, and the tool cannot turn.
        unit: The observation is multiplied by this.
    """

    def __init__(self, file: str | None = None, control: str = "joints", unit: float = 1.0) -> None:
        self.inner, self.unit = gymnasium.make("herl.envs:Arm-v0", file=file).unwrapped, unit
        self.control, self.tool, self.compute_reward = control, None, self.inner.compute_reward
        if control == "tool":
            self.tool = make_tool(describe("Arm-v0", {"file": file}), 10 * self.inner.scene.size, 3.0)
        self.action_space = spaces.Box(-1, 1, (4,) if self.tool else self.inner.action_space.shape)
        parts = {
            key: spaces.Box(-np.inf, np.inf, at.shape, np.float64) for key, at in self.reset()[0].items()
        }
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        self.memory = np.zeros((1, self.tool.memory_size if self.tool else 0))
        parts, _ = self.inner.reset(seed=seed)
        self.targets = parts["observation"][: self.inner.action_space.shape[0]]
        return self.observe(parts), {}

    def step(self, action):
        if self.tool:
            # A `Tool` squares its steps, and a user's controller would not.
            steps = np.sign(action[:3]) * np.sqrt(np.abs(action[:3]))
            (action,), self.memory = self.tool.command(
                np.r_[steps, 0, action[3]][None], self.last, self.memory
            )
        low, high = self.inner.action_space.low, self.inner.action_space.high
        targets = low + (action + 1) / 2 * (high - low)
        if self.control == "changes":
            targets = self.last[0, : len(action)] + MOST_CHANGE * action
        if self.control == "sums":
            targets[:-1] = (self.targets + MOST_CHANGE * action)[:-1]
        self.targets = targets.clip(low, high)
        parts, *rest = self.inner.step(self.targets)
        return self.observe(parts), *rest

    def observe(self, parts):
        self.last, count = parts["observation"][None], len(self.inner.scene.names)
        point = self.tool.observe(self.last, self.memory)[0, self.tool.vectors :][:3] if self.tool else []
        return parts | {"observation": self.unit * np.r_[self.inner.data.qvel[:count], self.last[0], point]}
