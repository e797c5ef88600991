"""A goal environment from scratch: push a puck to a spot on a table with a round finger.

From the project's folder:

    herl check examples.puck:Puck-v0
    herl train env=custom env.id=examples.puck:Puck-v0
"""

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.structure import Reflection, Symmetry, TaskStructure

CONTACT = 0.06
"""The distance between the centres of the finger and the puck when they touch, in metres."""
TOLERANCE = 0.04


class Puck(gymnasium.Env):
    def __init__(self):
        def vector(size):
            return spaces.Box(-np.inf, np.inf, (size,), np.float64)

        self.action_space = spaces.Box(-0.03, 0.03, (2,), np.float32)
        self.observation_space = spaces.Dict(
            observation=vector(6), achieved_goal=vector(2), desired_goal=vector(2)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        angle = self.np_random.uniform(0, 2 * np.pi)
        self.finger = np.zeros(2)
        self.puck = 0.08 * np.array([np.cos(angle), np.sin(angle)])
        self.goal = self.np_random.uniform(-0.15, 0.15, 2)
        return self.observe(), {}

    def step(self, action):
        self.finger = np.clip(self.finger + action, -0.3, 0.3)
        offset = self.puck - self.finger
        if (gap := np.linalg.norm(offset)) < CONTACT:
            self.puck = self.finger + offset * CONTACT / gap
        reward = float(self.compute_reward(self.puck, self.goal, {}))
        return self.observe(), reward, False, False, {"is_success": reward == 0}

    def observe(self):
        return {
            "observation": np.concatenate([self.finger, self.puck, self.puck - self.finger]),
            "achieved_goal": self.puck.copy(),
            "desired_goal": self.goal.copy(),
        }

    def compute_reward(self, achieved_goal, desired_goal, info):
        """Uses only its arguments, and takes one goal [2] or a batch [B, 2]."""
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < TOLERANCE) - 1.0


def structure():
    """Optional knowledge that speeds up learning: where the finger is, and the table's two symmetries."""

    def mirror(axis):
        return Symmetry(
            observation=Reflection.of(6, negate=[axis, 2 + axis, 4 + axis]),
            goal=Reflection.of(2, negate=[axis]),
            action=Reflection.of(2, negate=[axis]),
        )

    return TaskStructure(effector=(0, 1), symmetries={"x": mirror(0), "y": mirror(1)})


gymnasium.register("Puck-v0", Puck, max_episode_steps=40)
