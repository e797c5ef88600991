"""Truncated quantile critics (Kuznetsov et al. 2020)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

from herl.agents.base import TensorBatch
from herl.agents.networks import MLP
from herl.agents.sac import SAC
from herl.errors import InputError


def quantile_loss(quantiles: Tensor, samples: Tensor, fractions: Tensor) -> Tensor:
    """[..., B] the quantile Huber loss of quantiles [..., B, M] against samples of the target [B, S].

    It is the mean over m and s of |fraction_m - [u < 0]| * huber(u), where u = sample_s - quantile_m.
    """
    error = samples[:, None] - quantiles[..., None]
    # The Huber loss is c (u - c / 2) for c = clip(u, -1, 1), and its slope is c.
    clipped = error.detach().clamp(-1, 1)
    slope = (fractions[:, None] - (clipped < 0).float()).abs() * clipped
    return (slope * (error - 0.5 * clipped)).mean((-2, -1))


@dataclass(kw_only=True, eq=False)
class TQC(SAC):
    """SAC whose critics predict quantiles of the return. The target drops the most optimistic ones.

    Attributes:
        quantiles: How many quantiles each critic predicts.
        dropped: How many of the highest quantiles are dropped from the target, for each critic.
    """

    quantiles: Annotated[int, Interval(ge=1, le=1000)] = 12
    dropped: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.dropped < self.quantiles:
            raise InputError("agent.dropped must be 0 or more and below agent.quantiles.")
        super().__post_init__()
        self.fractions = (torch.arange(self.quantiles, device=self.device) + 0.5) / self.quantiles

    def critic_outputs(self) -> int:
        return self.quantiles

    def value(self, critic: MLP, inputs: Tensor, action: Tensor) -> Tensor:
        return critic(torch.cat([inputs, action], dim=-1))[..., : self.quantiles].mean(-1)

    def actor_value(self, inputs: Tensor, action: Tensor) -> Tensor:
        return self.value(self.critic, inputs, action).mean(0)

    def target(self, rows: TensorBatch) -> Tensor:
        """[B, critics * (quantiles - dropped)] SAC's target for each quantile that is kept."""
        action, log_probability = self.sample(rows.next_inputs)
        outputs = self.target_critic(torch.cat([rows.next_inputs, action], dim=-1))
        pooled = outputs[..., : self.quantiles].transpose(0, 1).flatten(1)
        kept = pooled.sort(-1).values[:, : self.critics * (self.quantiles - self.dropped)]
        entropy = -self.log_temperature.exp() * log_probability[:, None]
        soft = self.bounded(kept, self.entropy_margin(rows)) + entropy
        return rows.reward[:, None] + rows.discount[:, None] * soft

    def critic_loss(self, rows: TensorBatch) -> tuple[Tensor, Tensor]:
        """The weighted mean of `quantile_loss`, and the TD errors of each critic's mean [critics, B]."""
        with torch.no_grad():
            targets = self.target(rows)
        outputs = self.critic(torch.cat([rows.inputs, rows.action], dim=-1))
        quantiles = outputs[..., : self.quantiles]
        value, target = quantiles.detach().mean(-1), targets.mean(-1)
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        loss = (rows.weight * quantile_loss(quantiles, targets, self.fractions)).mean()
        return loss + self.dynamics_loss(rows, outputs), value - target
