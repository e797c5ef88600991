"""Soft actor-critic (Haarnoja et al. 2018)."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import torch
from annotated_types import Interval
from torch import Tensor, nn
from torch.nn.functional import softplus

from herl.agents.actor_critic import ActorCritic, Critics
from herl.agents.base import TensorBatch
from herl.agents.networks import Adam
from herl.core.ranges import GREATEST, Positive

LOG_STD_RANGE = (-5.0, 2.0)


def squashed_gaussian(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """The action tanh(u), u = mean + std * noise, [B, A], and its log-probability [B].

    log(1 - tanh(u)^2) is written as 2 (log 2 - u - softplus(-2u)), which stays finite for any u.
    """
    unbounded = mean + log_std.exp() * noise
    gaussian = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
    squash = 2 * (math.log(2) - unbounded - softplus(-2 * unbounded))
    return unbounded.tanh(), (gaussian - squash).sum(-1)


@dataclass(kw_only=True, eq=False)
class SAC(ActorCritic):
    """A stochastic actor that is rewarded for its entropy as well.

    Attributes:
        temperature: The weight of entropy, or its first value if it is learned.
        learn_temperature: Adjust the weight until the policy has the target entropy.
        target_entropy: None means minus the number of action dimensions.
    """

    critics: Critics = 2
    temperature: Positive = 0.02
    learn_temperature: bool = True
    target_entropy: Annotated[float, Interval(ge=-GREATEST, le=GREATEST)] | None = None

    stochastic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.log_temperature = nn.Parameter(torch.tensor(math.log(self.temperature), device=self.device))
        self.temperature_optimizer = Adam([self.log_temperature], self.learning_rate)

    def sample(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Actions [B, A] and their log-probabilities [B]."""
        mean, log_std = self.actor(inputs).chunk(2, dim=-1)
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), self.noise(mean))

    def explore(self, inputs: Tensor) -> Tensor:
        return self.sample(inputs)[0]

    def target(self, rows: TensorBatch) -> Tensor:
        """y = r + discount * (min over critics of Q'(s', a') - temperature * log pi(a' | s'))"""
        action, log_probability = self.sample(rows.next_inputs)
        value = self.value(self.target_critic, rows.next_inputs, action).amin(0)
        value = self.bounded(value, self.entropy_margin(rows))
        return rows.reward + rows.discount * (value - self.log_temperature.exp() * log_probability)

    def entropy_margin(self, rows: TensorBatch) -> Tensor:
        """How far future entropy can move a soft value beyond the returns: temperature H gamma / (1 - gamma).

        H bounds the entropy's magnitude. The entropy is at most log 2 a dimension, and tends to its target.
        """
        gamma, entropy = rows.discount.amax(), max(self.action_size, abs(self.target_entropy or 0))
        return self.log_temperature.exp() * entropy * gamma / (1 - gamma)

    def actor_value(self, inputs: Tensor, action: Tensor) -> Tensor:
        """[B] the Q(s, a) that the actor maximizes."""
        return self.value(self.critic, inputs, action).amin(0)

    def actor_loss(self, rows: TensorBatch) -> Tensor:
        """The weighted mean of temperature * log pi(a | s) + penalty(a) - Q(s, a), for a drawn from pi.

        The temperature takes its step here too, on the loss log(temperature) * (entropy - target entropy).
        """
        action, log_probability = self.sample(rows.inputs)
        temperature = self.log_temperature.detach().exp()
        entropy = -(rows.weight * log_probability.detach()).sum() / rows.weight.sum()
        self.metrics["policy/entropy"], self.metrics["policy/temperature"] = entropy, temperature
        if self.learn_temperature:
            wanted = -self.action_size if self.target_entropy is None else self.target_entropy
            self.temperature_optimizer.minimize(self.log_temperature * (entropy - wanted))
        cost = temperature * log_probability + self.penalty(action)
        return (rows.weight * (cost - self.actor_value(rows.inputs, action))).mean()

    def saved_attributes(self) -> list[str]:
        learned = ["log_temperature"] if self.learn_temperature else []
        return [*super().saved_attributes(), "temperature_optimizer", *learned]
