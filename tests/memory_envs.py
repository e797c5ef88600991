"""A task that cannot be solved without memory."""

import numpy as np

from tests.toy_envs import Plane, box, register


class Cue(Plane):
    """The first observation alone shows whether the controls are reversed in this episode."""

    def __init__(self):
        super().__init__()
        self.observation_space["observation"] = box(3)

    def reset(self, *, seed=None, options=None):
        self.polarity = 0.0
        super().reset(seed=seed)
        self.polarity = self.np_random.choice([-1.0, 1.0])
        return self.observe(), {}

    def move(self, action):
        super().move(self.polarity * action)

    def observe(self):
        cue = self.polarity if self.steps == 0 else 0.0
        return super().observe() | {"observation": np.append(self.position, cue)}


register("Cue", Cue)
