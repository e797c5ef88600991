"""Relatives of the example's puck on which the automatic recipe's guesses are wrong."""

import numpy as np

from examples.puck import CONTACT, Puck


class Pillar(Puck):
    """A pillar stops the puck, though not the finger. A straight push reaches only some of the goals."""

    CENTRE, RADIUS = np.array([0.05, 0.0]), 0.045

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        while min(np.linalg.norm(each - self.CENTRE) for each in (self.puck, self.goal)) < self.RADIUS:
            super().reset()
        return self.observe(), {}

    def step(self, action):
        before = self.finger, self.puck
        super().step(action)
        if np.linalg.norm(self.puck - self.CENTRE) < self.RADIUS:
            self.finger, self.puck = before
        return super().step(0 * action)


class Curling(Puck):
    """The finger cannot pass a line, and half of the goals lie beyond it. The puck has to slide there."""

    LINE, FRICTION = 0.1, 0.15

    def reset(self, *, seed=None, options=None):
        self.velocity = np.zeros(2)
        super().reset(seed=seed)
        self.goal[0] = self.np_random.uniform(-0.1, 0.3)
        return self.observe(), {}

    def step(self, action):
        before, self.puck = self.puck, self.puck + self.velocity
        outcome = super().step(np.minimum(action, [self.LINE - self.finger[0], np.inf]))
        if np.linalg.norm(self.puck - self.finger) <= CONTACT + 1e-9:
            self.velocity = self.puck - before
        self.velocity = (1 - self.FRICTION) * self.velocity
        return self.observe(), *outcome[1:]

    def observe(self):
        parts = super().observe()
        parts["observation"][4:] = self.velocity
        return parts


class Sticky(Puck):
    """The puck gives way only to a hard push, and so never to the script's last gentle ones."""

    def step(self, action):
        is_hard = np.linalg.norm(action) > 0.024
        is_blocked = not is_hard and np.linalg.norm(self.puck - self.finger - action) < CONTACT
        return super().step(0 * action if is_blocked else action)


class Distant(Puck):
    """The puck starts so far from the finger that random play seldom touches it."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.finger = -0.28 * np.sign(self.puck)
        return self.observe(), {}
