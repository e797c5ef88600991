"""Tasks that truncate an episode when the agent strays, as drone simulators do. All end after 60 steps."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Straying(gymnasium.Env):
    """A subclass says where episodes begin, how the body moves, and where it is out of bounds."""

    goal_size, action_size, tolerance = 2, 2, 0.15

    def __init__(self, dense: bool = False) -> None:
        def vector(size):
            return spaces.Box(-np.inf, np.inf, (size,), np.float64)

        self.dense, self.action_space = dense, spaces.Box(-1, 1, (self.action_size,), np.float32)
        self.begin()
        self.observation_space = spaces.Dict({key: vector(len(each)) for key, each in self.observe().items()})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.begin()
        return self.observe(), {}

    def step(self, action):
        self.move(action)
        observation = self.observe()
        achieved = observation["achieved_goal"]
        info = {"is_success": np.linalg.norm(achieved - self.goal) < self.tolerance}
        return observation, float(self.compute_reward(achieved, self.goal, {})), False, self.strays(), info

    def observe(self):
        return {
            "observation": self.state.copy(),
            "achieved_goal": self.state[: self.goal_size].copy(),
            "desired_goal": self.goal.copy(),
        }

    def compute_reward(self, achieved_goal, desired_goal, info):
        distance = np.linalg.norm(achieved_goal - desired_goal, axis=-1)
        return -distance if self.dense else (distance < self.tolerance) - 1.0


class Canal(Straying):
    """A boat goes up or down a canal, and a current sets it towards one bank."""

    def begin(self):
        self.state = np.array([self.np_random.uniform(-0.1, 0.1), 0.0])
        self.goal = np.array([0.0, self.np_random.choice([-1, 1]) * self.np_random.uniform(1.0, 1.5)])

    def move(self, action):
        self.state += 0.1 * action - [0.04, 0]

    def strays(self):
        return bool(abs(self.state[0]) > 0.3)


class Hover(Straying):
    """A drone with inertia flies to a point in space. It sinks without thrust, and must stay in its cage."""

    goal_size, action_size, tolerance = 3, 3, 0.2

    def begin(self):
        self.state, self.goal = np.zeros(6), self.np_random.uniform(-1, 1, 3) * [0.8, 0.8, 0.2]

    def move(self, action):
        self.state[3:] = 0.6 * self.state[3:] + 0.05 * action - [0, 0, 0.02]
        self.state[:3] += self.state[3:]

    def strays(self):
        return bool((np.abs(self.state[:3]) > [1.2, 1.2, 0.45]).any())


class Ring(Straying):
    """A cart follows a banked, circular track for up to a third of a lap. It slides inwards."""

    def begin(self):
        angle = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.8, 2.0)
        self.state, self.goal = np.array([1.0, 0.0]), np.array([np.cos(angle), np.sin(angle)])

    def move(self, action):
        self.state += 0.12 * action - 0.04 * self.state

    def strays(self):
        return bool(abs(np.linalg.norm(self.state) - 1) > 0.3)
