"""Stand-ins for real robots, which note all that they are sent."""

import os
from pathlib import Path

import numpy as np
from gymnasium import spaces

from tests.toy_envs import Plane


class Cart(Plane):
    """Its actions are speeds, and it ends its episodes after 20 steps."""

    def __init__(self):
        super().__init__()
        self.actions, self.resets, self.is_closed = [], 0, False

    def reset(self, *, seed=None, options=None):
        self.resets += 1
        return super().reset(seed=seed)

    def step(self, action):
        assert not self.is_closed
        self.actions.append(np.array(action))
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.steps >= 20, info

    def close(self):
        self.is_closed = True


class Arm(Cart):
    """Its actions are targets for two joints, which begin far from the middle of their range."""

    def __init__(self, reach=3.0):
        super().__init__()
        self.action_space, self.gaps = spaces.Box(-reach, reach, (2,), np.float32), []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = np.array([0.6, -0.7]) * self.action_space.high
        return self.observe(), {}

    def move(self, action):
        self.gaps.append(np.abs(action - self.position).max())
        self.position = self.position + 0.5 * (action - self.position)


class OnAPort(Cart):
    """It takes a lock that holds across processes."""

    def __init__(self, folder):
        super().__init__()
        self.lock, self.log = Path(folder, "lock"), Path(folder, "log")
        os.close(os.open(self.lock, os.O_CREAT | os.O_EXCL))

    def move(self, action):
        with self.log.open("a") as file:
            print(np.abs(action).max(), file=file)
        super().move(action)

    def close(self):
        self.lock.unlink(missing_ok=True)


class OnTheNetwork(OnAPort):
    """Any number of instances, in any process, move the same point."""

    def __init__(self, folder):
        Cart.__init__(self)
        self.lock, self.log, self.body = (Path(folder, name) for name in ("lock", "log", "body.npy"))

    position = property(lambda self: np.load(self.body), lambda self, value: np.save(self.body, value))
