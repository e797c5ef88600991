"""Twin delayed DDPG (Fujimoto et al. 2018)."""

from dataclasses import dataclass

from torch import Tensor

from herl.agents.ddpg import DDPG
from herl.errors import require


@dataclass(kw_only=True, eq=False)
class TD3(DDPG):
    """DDPG with the lesser of two critics as its target, and target policy smoothing.

    Attributes:
        smoothing: The std of the noise on the target's action.
        smoothing_clip: The bound of that noise.
    """

    critics: int = 2
    smoothing: float = 0.2
    smoothing_clip: float = 0.5

    def __post_init__(self) -> None:
        require(
            min(self.smoothing, self.smoothing_clip) >= 0, "agent.smoothing and its clip must be 0 or more."
        )
        super().__post_init__()

    def next_action(self, inputs: Tensor) -> Tensor:
        """a' = pi(s') + clip(smoothing * N(0, 1), -smoothing_clip, smoothing_clip)"""
        action = super().next_action(inputs)
        noise = (self.smoothing * self.noise(action)).clamp(-self.smoothing_clip, self.smoothing_clip)
        return (action + noise).clamp(-1, 1)
