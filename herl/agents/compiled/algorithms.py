"""The twin of each algorithm. The torch class of the same name is the definition, and has the formulas."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import TypeVar

import torch

from herl.agents.compiled import nn
from herl.agents.compiled.actor_critic import CompiledActorCritic
from herl.agents.compiled.engine import kernels
from herl.agents.compiled.engine.tile import Tile, cat, spread
from herl.agents.compiled.value_agent import Rows
from herl.agents.ddpg import DDPG
from herl.agents.sac import LOG_STD_RANGE, SAC
from herl.agents.td3 import TD3
from herl.agents.tqc import TQC

Deterministic = TypeVar("Deterministic", bound=DDPG)
Soft = TypeVar("Soft", bound=SAC)


def least(values: Tile) -> Tile:
    """[B, critics] -> [B, 1]"""
    return reduce(Tile.minimum, (values[index : index + 1] for index in range(values.width)))


class CompiledDDPG(CompiledActorCritic[Deterministic]):
    def next_action(self, inputs: Tile) -> Tile:
        return self.actor(inputs).tanh()

    def target(self, rows: Rows) -> Tile:
        value = self.value(self.target_critics, rows.next_inputs, self.next_action(rows.next_inputs))
        return rows.reward + rows.discount * self.bounded(least(value))

    def actor_loss(self, rows: Rows) -> Tile:
        action = self.actor(rows.inputs).tanh()
        value = self.value(self.critics, rows.inputs, action)
        return rows.weight * (self.penalty(action) - value.mean())


class CompiledTD3(CompiledDDPG[TD3]):
    def next_action(self, inputs: Tile) -> Tile:
        action, clip = super().next_action(inputs), self.agent.smoothing_clip
        noise = (self.agent.smoothing * self.noise(action)).clamp(-clip, clip)
        return (action + noise).clamp(-1, 1)


def squashed_gaussian(mean: Tile, log_std: Tile, noise: Tile) -> tuple[Tile, Tile]:
    unbounded = mean + log_std.exp() * noise
    gaussian = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
    squash = 2 * (math.log(2) - unbounded - (-2 * unbounded).softplus())
    return unbounded.tanh(), (gaussian - squash).sum()


class CompiledSAC(CompiledActorCritic[Soft]):
    def temperature(self) -> Tile:
        return spread(self.program, self.agent.log_temperature).exp()

    def sample(self, inputs: Tile) -> tuple[Tile, Tile]:
        outputs, size = self.actor(inputs), self.agent.action_size
        mean, log_std = outputs[:size], outputs[size:]
        return squashed_gaussian(mean, log_std.clamp(*LOG_STD_RANGE), self.noise(mean))

    def target(self, rows: Rows) -> Tile:
        action, log_probability = self.sample(rows.next_inputs)
        value = least(self.value(self.target_critics, rows.next_inputs, action))
        value = self.bounded(value, self.entropy_margin(rows))
        return rows.reward + rows.discount * (value - self.temperature() * log_probability)

    def entropy_margin(self, rows: Rows) -> Tile:
        gamma = self.per_update(
            f"{rows.source} gamma", 1, lambda block: block.batches[rows.source].discount.max(1)
        )
        entropy = max(self.agent.action_size, abs(self.agent.target_entropy or 0))
        return self.temperature() * entropy * gamma / (1 - gamma)

    def actor_value(self, inputs: Tile, action: Tile) -> Tile:
        return least(self.value(self.critics, inputs, action))

    def actor_loss(self, rows: Rows) -> Tile:
        action, log_probability = self.sample(rows.inputs)
        self._weighted_surprise = -rows.weight * log_probability
        cost = self.temperature() * log_probability + self.penalty(action)
        return rows.weight * (cost - self.actor_value(rows.inputs, action))

    def update_actor(self, rows: Rows, shown: Rows | None) -> None:
        """The temperature's step comes last here, since it needs sums over the whole batch."""
        super().update_actor(rows, shown)
        self.program.for_whole_batch()
        agent, entropy = self.agent, nn.batch_sum(self._weighted_surprise) / nn.batch_sum(rows.weight)
        self.metrics["policy/entropy"], self.metrics["policy/temperature"] = entropy, self.temperature()
        self.report(rows=1)
        if agent.learn_temperature:
            wanted = -agent.action_size if agent.target_entropy is None else agent.target_entropy
            self.step(agent.temperature_optimizer, nn.Slice(agent.log_temperature, 0, 1), entropy - wanted)


def quantile_loss(quantiles: Tile, targets: Tile) -> Tile:
    """[B, 1] for one critic's quantiles [B, M] and samples [B, S]. One kernel visits the M * S pairs."""
    program, count = quantiles.program, quantiles.width
    fractions = spread(program, (torch.arange(count, dtype=torch.float32) + 0.5) / count)
    losses, slopes = Tile(program, count), Tile(program, count)
    places = (losses.place, slopes.place, quantiles.place, fractions.place)
    program.call(kernels.quantile_huber, *places, count, targets.place, targets.width)
    return losses.depends_on(quantiles, lambda back: back * slopes).mean() / targets.width


class CompiledTQC(CompiledSAC[TQC]):
    def value(self, critics: Sequence[nn.Network], inputs: Tile, action: Tile) -> Tile:
        return cat([critic(inputs, action)[: self.agent.quantiles].mean() for critic in critics])

    def actor_value(self, inputs: Tile, action: Tile) -> Tile:
        return self.value(self.critics, inputs, action).mean()

    def target(self, rows: Rows) -> Tile:
        action, log_probability = self.sample(rows.next_inputs)
        pooled = cat(
            [critic(rows.next_inputs, action)[: self.agent.quantiles] for critic in self.target_critics]
        )
        kept = pooled.sorted()[: self.agent.critics * (self.agent.quantiles - self.agent.dropped)]
        soft = self.bounded(kept, self.entropy_margin(rows)) - self.temperature() * log_probability
        return rows.reward + rows.discount * soft

    def critic_loss(self, rows: Rows) -> tuple[Tile, Tile]:
        targets = self.target(rows).detach()
        outputs = [critic(rows.inputs, rows.action) for critic in self.critics]
        quantiles = [each[: self.agent.quantiles] for each in outputs]
        value, target = cat([each.mean() for each in quantiles]), targets.mean()
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        loss = rows.weight * cat([quantile_loss(each, targets) for each in quantiles]).mean()
        return self.with_dynamics_loss(loss, rows, outputs), value - target
