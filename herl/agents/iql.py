"""Implicit Q-learning (Kostrikov et al. 2022), with the actor of TD3+BC (Fujimoto and Gu 2021)."""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

from herl.agents.actor_critic import ActorCritic
from herl.agents.base import TensorBatch
from herl.agents.networks import MLP, Adam
from herl.core import Weight


@dataclass(kw_only=True, eq=False)
class IQL(ActorCritic):
    """Learns values from recorded actions alone, so it cannot bootstrap from an action that was never tried.

    Attributes:
        expectile: The state's value V is this expectile of Q over the recorded actions. At 0.5 it is the
            value of the recorded behaviour, and towards 1 that of its best actions.
        bc_weight: What the actor pays for its mean squared distance from the recorded action, in units of
            reward.
    """

    expectile: Annotated[float, Interval(ge=0.5, lt=1)] = 0.8
    bc_weight: Weight = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        initial = torch.Generator().manual_seed(self.seed + 2)
        self.state_value = MLP(self.inputs.size, self.hidden, 1, self.layer_norm, None, initial)
        self.value_optimizer = Adam(self.state_value.to(self.device).parameters(), self.learning_rate)

    def target(self, rows: TensorBatch) -> Tensor:
        """y = r + discount * V(s')"""
        return rows.reward + rows.discount * self.bounded(self.state_value(rows.next_inputs)[:, 0])

    def value_loss(self, rows: TensorBatch) -> Tensor:
        """|expectile - [u < 0]| u^2, where u = min over critics of Q'(s, a) - V(s)"""
        inputs = rows.inputs.detach()  # Only the critic trains an encoder.
        value = self.value(self.target_critic, inputs, rows.action).amin(0)
        advantage = value - self.state_value(inputs)[:, 0]
        return (rows.weight * (self.expectile - (advantage < 0).float()).abs() * advantage.square()).mean()

    def actor_loss(self, rows: TensorBatch) -> Tensor:
        """The weighted mean of bc_weight * (pi(s) - a)^2 + penalty(pi(s)) - Q(s, pi(s))."""
        action = self.actor(rows.inputs).tanh()
        cost = self.bc_weight * (action - rows.action).square().mean(-1) + self.penalty(action)
        return (rows.weight * (cost - self.value(self.critic, rows.inputs, action))).mean()

    def update_critic(self, rows: TensorBatch, second: TensorBatch | None) -> Tensor:
        error, loss = super().update_critic(rows, second), self.value_loss(rows)
        if second:
            loss = (loss + self.value_loss(second)) / 2
        self.value_optimizer.minimize(loss)
        self.metrics["loss/value"] = loss
        return error

    def saved_attributes(self) -> list[str]:
        return [*super().saved_attributes(), "state_value", "value_optimizer"]
