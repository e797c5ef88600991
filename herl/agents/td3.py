"""Twin delayed DDPG (Fujimoto et al. 2018)."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval
from torch import Tensor

from herl.agents.actor_critic import Critics
from herl.agents.ddpg import DDPG
from herl.core import Weight


@dataclass(kw_only=True, eq=False)
class TD3(DDPG):
    """DDPG with the lesser of two critics as its target, and target policy smoothing.

    Attributes:
        smoothing: The std of the noise on the target's action.
        smoothing_clip: The bound of that noise.
    """

    critics: Critics = 2
    smoothing: Weight = 0.2
    smoothing_clip: Annotated[float, Interval(ge=0, le=math.inf)] = 0.5

    def next_action(self, inputs: Tensor) -> Tensor:
        """a' = pi(s') + clip(smoothing * N(0, 1), -smoothing_clip, smoothing_clip)"""
        action = super().next_action(inputs)
        noise = (self.smoothing * self.noise(action)).clamp(-self.smoothing_clip, self.smoothing_clip)
        return (action + noise).clamp(-1, 1)
