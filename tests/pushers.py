"""A finger and a puck, observed and driven in the different ways that robots are."""

import gymnasium
import numpy as np
from gymnasium import spaces

CONTACT, TOLERANCE, PACE = 0.06, 0.04, 0.03


class Pusher(gymnasium.Env):
    """The observation is the `parts`, two numbers each, in the given `order`.

    Args:
        parts: Among finger, puck, offset (finger - puck), step (the finger's last), decoy (a second finger
            that touches nothing, on its own actions) and obstacle (a point that differs between episodes).
        servo: Actions are targets for the finger, in a range of 0.6.
        inertia: The share of its last step that the finger keeps, so that actions are forces.
        curl: The puck leaves a push by this angle to the left.
        away: How far from the pucks' centre the finger starts.
        lift: Goals have a height too, of at least `lowest`.
    """

    def __init__(
        self, parts=("finger", "puck"), order=None, unit=1.0, centre=(0.0, 0.0), noise=0.0, servo=False,
        curl=0.0, away=0.0, lift=False, inertia=0.0, lowest=0.0,
    ):  # fmt: skip
        self.parts, self.order, self.unit, self.centre, self.noise = parts, order, unit, centre, noise
        self.servo, self.curl, self.away, self.size = servo, curl, away, 2 + lift
        self.lowest = lowest
        self.inertia = inertia
        self.action_space = spaces.Box(-1, 1, (self.size + 2 * ("decoy" in parts),), np.float32)
        sizes = {"observation": self.size * len(parts), "achieved_goal": self.size, "desired_goal": self.size}
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, (size,), np.float64) for key, size in sizes.items()}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        angle, self.clock = self.np_random.uniform(0, 2 * np.pi), 0
        self.finger, self.puck, self.last, self.decoy = np.zeros((4, self.size))
        self.finger[0], self.puck[:2] = self.away, 0.1 * np.array([np.cos(angle), np.sin(angle)])
        self.goal, self.obstacle = self.np_random.uniform(-0.15, 0.15, (2, self.size))
        self.goal[2:] = self.lowest + abs(self.goal[2:])
        return self.observe(), {}

    def step(self, action):
        own, self.clock = action[: self.size], self.clock + 1
        wanted = 0.2 * (0.3 * own - self.finger) if self.servo else PACE * own
        self.last = self.inertia * self.last + (1 - self.inertia) * wanted
        self.finger = self.finger + self.last
        self.decoy = self.decoy + PACE * action[-self.size :]
        if np.linalg.norm(self.puck - self.finger) < CONTACT:
            push = complex(*(self.puck - self.finger)[:2])
            shift = push / abs(push) * (CONTACT - np.linalg.norm(self.puck - self.finger))
            shift *= np.exp(1j * self.curl)
            self.puck[:2] += shift.real, shift.imag
        success = bool(np.linalg.norm(self.puck - self.goal) < TOLERANCE)
        return self.observe(), success - 1.0, False, self.clock >= 40, {"is_success": success}

    def observe(self):
        centre = np.resize(self.centre, self.size)
        places = {name: getattr(self, name) + centre for name in ("finger", "puck", "decoy", "obstacle")}
        known = places | {"offset": self.finger - self.puck, "step": self.last}
        observation = np.concatenate([known[name] for name in self.parts])[self.order or slice(None)]
        seen = {"observation": observation, "achieved_goal": places["puck"]}
        seen = {key: each + self.np_random.normal(0, self.noise, each.shape) for key, each in seen.items()}
        return {key: self.unit * each for key, each in (seen | {"desired_goal": self.goal + centre}).items()}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < TOLERANCE * self.unit) - 1.0


class Paddle(Pusher):
    """The puck is the grip of a paddle, whose blade alone can be touched. The last entry is its angle.

    Args:
        angle: At the start. None draws one.
        length: From the grip to the blade.
        is_pose: Goals hold the angle too, in thousands of radians, which makes it small beside the rest.
    """

    def __init__(self, angle=None, length=0.035, is_pose=False):
        super().__init__()
        self.first_angle, self.length, self.is_pose = angle, length, is_pose
        self.reset()
        self.observation_space = spaces.Dict(
            {key: spaces.Box(-np.inf, np.inf, each.shape, np.float64) for key, each in self.observe().items()}
        )

    def reset(self, *, seed=None, options=None):
        self.angle = 0.0
        super().reset(seed=seed)
        self.angle = self.np_random.uniform(0, 2 * np.pi) if self.first_angle is None else self.first_angle
        return self.observe(), {}

    def step(self, action):
        blade = self.length * np.array([np.cos(self.angle), np.sin(self.angle)])
        before = self.puck.copy()
        self.puck += blade
        truncated = super().step(action)[3]
        self.puck -= blade
        shift = self.puck - before
        self.angle = (self.angle + 300 * (blade[0] * shift[1] - blade[1] * shift[0])) % (2 * np.pi)
        seen = self.observe()
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, reward, False, truncated, {"is_success": reward == 0}

    def observe(self):
        seen, angle = super().observe(), self.angle / (1000 if self.is_pose else 1)
        ends = {"observation": angle} | (
            {"achieved_goal": angle, "desired_goal": 0.001} if self.is_pose else {}
        )
        return seen | {key: np.append(seen[key], end) for key, end in ends.items()}

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < TOLERANCE) - 1.0
