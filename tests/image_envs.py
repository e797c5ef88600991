"""The point of `Plane`, seen as a bright spot in a small frame."""

import numpy as np
from gymnasium import spaces

from tests.toy_envs import Plane, box

SIDE = 16


def frame(position):
    """[SIDE, SIDE] bytes."""
    across, down = np.square(np.linspace(-1, 1, SIDE) - position[:, None])
    return (255 * np.exp(-(across + down[:, None]) / 0.08)).astype(np.uint8)


class Spot(Plane):
    """The achieved goal tells the position too, unless it is for training only."""

    def __init__(self, shape=(SIDE, SIDE, 1)):
        super().__init__()
        self.shape = tuple(shape)
        image = spaces.Box(0, 255, self.shape, np.uint8)
        self.observation_space = spaces.Dict(
            image=image, state=box(2), achieved_goal=box(2), desired_goal=box(2)
        )

    def observe(self):
        seen = super().observe()
        return {
            "image": np.resize(frame(self.position), self.shape),
            "state": seen.pop("observation"),
            **seen,
        }


class SpotWithGoalImage(Plane):
    def __init__(self):
        super().__init__()
        image = spaces.Box(0, 255, (SIDE, SIDE), np.uint8)
        self.observation_space = spaces.Dict(observation=image, achieved_goal=image, desired_goal=image)

    def observe(self):
        now = frame(self.position)
        return {"observation": now, "achieved_goal": now.copy(), "desired_goal": frame(self.goal)}

    def compute_reward(self, achieved, goal, info):
        if np.shape(achieved) == (2,):
            achieved, goal = frame(achieved), frame(goal)
        return (np.abs(achieved.astype(float) - goal).max(axis=(-2, -1)) < 100) - 1.0

    def report(self, action):
        return {"is_success": self.compute_reward(self.position, self.goal, {}) == 0}


class SpotOnGrid(Spot):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(4)

    def move(self, action):
        super().move(np.array([(1, 0), (0, 1), (-1, 0), (0, -1)])[int(action)])


class SpotThatShowsItsGoal(Spot):
    def observe(self):
        return super().observe() | {"image": np.maximum(frame(self.position), frame(self.goal))[..., None]}
