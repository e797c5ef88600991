"""Tiny goal environments: a point that moves in a plane, and one variant of it for each quirk.

Importing this module registers them, so `tests.toy_envs:PointReach-v0` is an id that herl accepts.
"""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces


def box(size, bound=np.inf):
    return spaces.Box(-bound, bound, (size,), np.float64)


class PointReach(gymnasium.Env):
    """Move a point to a goal in [-1, 1]^size. The reward is -1 until it is within the tolerance."""

    speed = 0.15

    def __init__(self, size=3, tolerance=0.08):
        self.size, self.tolerance = size, tolerance
        self.action_space = spaces.Box(-1, 1, (size,), np.float32)
        self.observation_space = spaces.Dict(
            observation=box(size), achieved_goal=box(size), desired_goal=box(size)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-0.8, 0.8, (2, self.size))
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.move(np.asarray(action, float))
        info = self.report(action)
        reward = float(self.compute_reward(self.position, self.goal, info))
        return self.observe(), reward, self.ended(info), False, info

    def move(self, action):
        self.position = np.clip(self.position + self.speed * action, -1, 1)

    def observe(self):
        position = self.position.copy()
        return {"observation": position, "achieved_goal": position.copy(), "desired_goal": self.goal.copy()}

    def report(self, action):
        return {"is_success": bool(self.is_near(self.position, self.goal))}

    def ended(self, info):
        return False

    def is_near(self, achieved, goal):
        return np.linalg.norm(achieved - goal, axis=-1) < self.tolerance

    def compute_reward(self, achieved, goal, info):
        return self.is_near(achieved, goal) - 1.0


class Plane(PointReach):
    """The base of the quirks, which is quicker to learn."""

    def __init__(self, size=2, tolerance=0.12):
        super().__init__(size, tolerance)


class SingleGoal(Plane):
    def compute_reward(self, first, second, _):
        return 0.0 if self.is_near(first, second) else -1.0


class WrongBatch(Plane):
    """Ignores the last number of a goal, but in a batch it spoils the last row instead."""

    def __init__(self):
        super().__init__(size=3)

    def is_near(self, achieved, goal):
        achieved = achieved.copy()
        achieved[-1] = goal[-1]
        return super().is_near(achieved, goal)


class Asymmetric(Plane):
    """Overshooting along x is forgiven, and falling short is not."""

    def is_near(self, achieved, goal):
        offset = achieved - goal
        return (offset[..., 0] > -0.05) & (offset[..., 0] < 0.3) & (np.abs(offset[..., 1]) < self.tolerance)


class NeedsInfo(Plane):
    """Each episode has its own tolerance."""

    def reset(self, *, seed=None, options=None):
        outcome = super().reset(seed=seed)
        self.tolerance = self.np_random.uniform(0.12, 0.2)
        return outcome

    def report(self, action):
        return super().report(action) | {"tolerance": self.tolerance, "note": "not needed"}

    def compute_reward(self, achieved, goal, info):
        return (np.linalg.norm(achieved - goal, axis=-1) < info["tolerance"]) - 1.0


class ZeroOne(Plane):
    """Rewards 0 or 1 and reports `success`, like the mazes."""

    def report(self, action):
        return {"success": super().report(action)["is_success"]}

    def compute_reward(self, achieved, goal, info):
        return self.is_near(achieved, goal) * 1.0


class Dense(Plane):
    def compute_reward(self, achieved, goal, info):
        return -np.linalg.norm(achieved - goal, axis=-1)


class OmittedPenalty(Plane):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 0.05 * float(np.square(action).sum()), *rest


class EndsOnSuccess(Plane):
    """Has no `compute_terminated`, like panda-gym."""

    def ended(self, info):
        return info["is_success"]


class DenseEndsOnSuccess(Dense, EndsOnSuccess):
    pass


class OwnEnding(ZeroOne):
    """Its `compute_terminated` gives one answer for a whole batch, like the mazes'."""

    def ended(self, info):
        return self.compute_terminated(self.position, self.goal, info)

    def compute_terminated(self, achieved, goal, info):
        return bool(np.linalg.norm(achieved - goal) < self.tolerance)


class Crash(ZeroOne):
    """Touching a wall ends the episode at a cost."""

    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        crashed = bool(np.abs(self.position).max() >= 1)
        return observation, reward - 2.0 * crashed, crashed, truncated, info


class SuccessOrCrash(ZeroOne):
    """Its `compute_terminated` covers both endings, and learns of the crash from `info`."""

    def report(self, action):
        return super().report(action) | {"crashed": bool(np.abs(self.position).max() >= 1)}

    def ended(self, info):
        return bool(self.compute_terminated(self.position, self.goal, info))

    def compute_terminated(self, achieved, goal, info):
        return self.is_near(achieved, goal) | info["crashed"]


class VaryingLength(Plane):
    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.steps >= 14 and self.np_random.random() < 0.3, info


class MovingGoal(Plane):
    """The goal drifts before the step is scored."""

    def move(self, action):
        super().move(action)
        self.goal = self.goal * 0.95


class JumpingGoal(Plane):
    """The goal jumps once, after the step is scored."""

    def step(self, action):
        _, *outcome = super().step(action)
        if self.steps == 5:
            self.goal = self.position + self.np_random.uniform(-0.15, 0.15, self.size)
        return self.observe(), *outcome


class OddUnits(Plane):
    """Millimetres far from the origin, and lopsided actions with an extra axis."""

    def __init__(self):
        super().__init__(tolerance=120)
        self.action_space = spaces.Box(np.array([[10.0, -0.002]]), np.array([[30.0, 0.0]]), dtype=np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = 5000 + 1000 * self.position, 5000 + 1000 * self.goal
        return self.observe(), {}

    def move(self, action):
        assert self.action_space.contains(action)
        self.position = np.clip(self.position + 150 * (action[0] - [20, -0.001]) / [10, 0.001], 4000, 6000)


class Nested(Plane):
    """Nested observations and goals, with a discrete gear that reverses the controls."""

    def __init__(self):
        super().__init__()
        goals = spaces.Dict(x=box(1), y=box(1))
        body = spaces.Dict(gear=spaces.Discrete(2, start=1), position=spaces.Tuple([box(1), box(1)]))
        self.observation_space = spaces.Dict(observation=body, achieved_goal=goals, desired_goal=goals)

    def reset(self, *, seed=None, options=None):
        self.gear = 1
        super().reset(seed=seed)
        self.gear = int(self.np_random.integers(1, 3))
        return self.observe(), {}

    def step(self, action):
        self.move(action * [1, 1 if self.gear == 1 else -1])
        observation = self.observe()
        reward = self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {})
        return observation, reward, False, False, self.report(action)

    def observe(self):
        achieved, goal = ({"x": point[:1], "y": point[1:]} for point in (self.position, self.goal))
        body = {"gear": self.gear, "position": tuple(achieved.values())}
        return {"observation": body, "achieved_goal": achieved, "desired_goal": goal}

    def compute_reward(self, achieved, goal, info):
        return float(np.hypot(achieved["x"] - goal["x"], achieved["y"] - goal["y"])[0] < self.tolerance) - 1


class DiscreteGoal(Plane):
    """Reach one of 4 x 4 cells."""

    def __init__(self):
        super().__init__()
        cells = spaces.MultiDiscrete([4, 4])
        self.observation_space = spaces.Dict(observation=box(2), achieved_goal=cells, desired_goal=cells)

    def step(self, action):
        self.move(action)
        observation = self.observe()
        reward = self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {})
        return observation, reward, False, False, {"is_success": reward == 0}

    def observe(self):
        achieved, goal = (np.digitize(point, [-0.5, 0, 0.5]) for point in (self.position, self.goal))
        return {"observation": self.position.copy(), "achieved_goal": achieved, "desired_goal": goal}

    def compute_reward(self, achieved, goal, info):
        return (achieved == goal).all(-1) - 1.0


class ReusedArrays(Plane):
    def __init__(self):
        super().__init__()
        self.shared = {key: np.zeros(2) for key in self.observation_space}

    def observe(self):
        for key, values in super().observe().items():
            self.shared[key][:] = values
        return self.shared


class HiddenPosition(Plane):
    """Only `achieved_goal` holds the position, as in AntMaze."""

    def observe(self):
        return super().observe() | {"observation": np.array([self.steps / 20, 1.0])}


def wrapped():
    return gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.Wrapper(Plane()))


class Layouts(Plane):
    """Names its layout at reset only."""

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        return observation, {"layout": "east" if self.goal[0] > 0 else "west"}


class PlainBox(Plane):
    """Its observation is the position and then the goal. It has no `compute_reward` for herl to find."""

    def __init__(self):
        super().__init__()
        self.observation_space = box(4)

    def step(self, action):
        self.move(action)
        return (
            self.observe(),
            -float(np.linalg.norm(self.position - self.goal)),
            False,
            False,
            self.report(action),
        )

    def observe(self):
        return np.concatenate([self.position, self.goal])

    @property
    def compute_reward(self):
        raise AttributeError("compute_reward")


class Faulty(Plane):
    """Behaves until it has taken `after` steps, more than probing takes by default, and then fails."""

    def __init__(self, fault="exception", after=1000):
        super().__init__()
        self.fault, self.left = fault, after

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left < 0:
            if self.fault == "exception":
                raise ZeroDivisionError("the gearbox broke")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "hang":
                time.sleep(60)
            if self.fault == "nan":
                observation["observation"][1] = np.nan
            if self.fault == "nan_reward":
                reward = np.nan
        return observation, reward, *rest


def register(name, entry_point):
    # pytest's import mode can load this file a second time, under another name.
    if f"{name}-v0" not in gymnasium.registry:
        gymnasium.register(f"{name}-v0", entry_point, max_episode_steps=20)
    return f"tests.toy_envs:{name}-v0"


for ordinary in (PointReach, Plane, Layouts, PlainBox, Faulty):
    register(ordinary.__name__, ordinary)

QUIRKS = [register("Wrapped", wrapped)] + [
    register(quirk.__name__, quirk)
    for quirk in (
        *(SingleGoal, WrongBatch, Asymmetric, NeedsInfo, ZeroOne, Dense, OmittedPenalty),
        *(EndsOnSuccess, DenseEndsOnSuccess, OwnEnding, Crash, SuccessOrCrash, VaryingLength),
        *(MovingGoal, JumpingGoal, OddUnits, Nested, DiscreteGoal, ReusedArrays, HiddenPosition),
    )
]
