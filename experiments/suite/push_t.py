"""gym-pusht's task as a goal environment. It needs `pip install gym-pusht`."""

import gymnasium
import numpy as np
from gym_pusht.envs import PushTEnv
from gymnasium import spaces

from experiments.suite.joints import wrapped

PIXELS, RADIANS = 20, 0.3


class Physics(PushTEnv):
    def _get_coverage(self) -> float:
        """The overlap with the goal is not used here, and costs more than the physics."""
        return 0.0


class PushT(gymnasium.Env):
    """The stock starts, goal and actions, which are targets for the pusher. Success ends an episode.

    The observation is the pusher's x and y, and then the block's pose: x, y and an angle from 0 to 2 pi.
    """

    def __init__(self) -> None:
        self.physics = Physics()
        pose = spaces.Box(-np.inf, np.inf, (3,), np.float64)
        state = spaces.Box(-np.inf, np.inf, (5,), np.float64)
        self.action_space = self.physics.action_space
        self.observation_space = spaces.Dict(observation=state, achieved_goal=pose, desired_goal=pose)

    def reset(self, *, seed=None, options=None):
        return self.observe(self.physics.reset(seed=seed)[0]), {}

    def step(self, action):
        observation = self.observe(self.physics.step(action)[0])
        reward = float(self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {}))
        return observation, reward, reward == 0, False, {"is_success": reward == 0}

    def observe(self, state):
        return {"observation": state, "achieved_goal": state[2:], "desired_goal": self.physics.goal_pose}

    def compute_reward(self, achieved_goal, desired_goal, info):
        offset = achieved_goal - desired_goal
        is_near = np.linalg.norm(offset[..., :2], axis=-1) < PIXELS
        return (is_near & (np.abs(wrapped(offset[..., 2])) < RADIANS)) - 1.0
