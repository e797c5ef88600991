"""A simulated arm that speaks LeRobot's interface in degrees, for trying the runner without hardware."""

import gymnasium
import numpy as np

RESOLUTION = 360 / 4096
"""That of the SO-101's encoders, in degrees."""


class SimulatedFollower:
    """It is also the runner's `clock`: the simulation goes on only while the runner sleeps.

    `offsets` and `signs` give each joint's calibration, and `settings` are the keys under `arm`.
    """

    def __init__(self, offsets=None, signs=None, **settings):
        self.env = gymnasium.make("herl.envs:Arm-v0", **settings).unwrapped
        facts = self.env.scene.interface
        self.keys, self.rate = [f"{name}.pos" for name in facts["action"]], facts["rate"]
        closed, opened = facts["gripper"]
        self.scale = np.append(np.full(len(self.keys) - 1, 180 / np.pi), 100 / (opened - closed))
        self.scale *= [(signs or {}).get(name, 1) for name in facts["action"]]
        self.shift = np.array([(offsets or {}).get(name, 0.0) for name in facts["action"]])
        self.shift[-1] -= closed * self.scale[-1]
        self.seconds, self.steps = 0.0, 0
        self.reset(seed=0)

    def reset(self, seed):
        """Put the arm near home and the cube on the table, and return a goal."""
        self.state, self.info = self.env.reset(seed=seed)
        self.targets = self.state["observation"][: len(self.keys)]
        return self.state["desired_goal"]

    def get_observation(self):
        readings = self.state["observation"][: len(self.keys)] * self.scale + self.shift
        return dict(zip(self.keys, (readings / RESOLUTION).round() * RESOLUTION, strict=True))

    def send_action(self, action):
        self.targets = (np.array([action[key] for key in self.keys]) - self.shift) / self.scale
        return action

    def object_pose(self):
        return self.state["observation"][len(self.keys) :]

    def monotonic(self):
        return self.seconds

    def sleep(self, seconds):
        self.seconds += seconds
        while self.steps + 1 <= self.seconds * self.rate + 1e-6:
            self.state, *_, self.info = self.env.step(self.targets)
            self.steps += 1
