"""Double Q-learning (van Hasselt et al. 2016) with a dueling network (Wang et al. 2016)."""

from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from herl.agents.base import BaseAgent, TensorBatch, UpdateBatches, parameter_pairs
from herl.agents.interface import Traits
from herl.agents.networks import Actions, Adam
from herl.core import EnvSpec, Rate, Width
from herl.jit.operations import polyak_update


@dataclass(kw_only=True, eq=False)
class DQN(BaseAgent):
    """One network gives the state's value and an advantage for each choice of each of the action's D numbers.

        Q(s, a) = V(s) + mean over d of (A_d(s, a_d) - mean over choices c of A_d(s, c))

    Each number is thus chosen by itself, and the network does not grow with the count of their combinations
    (Seyde et al. 2023). The last layer also reads the inputs, because many advantages are learned slowly
    through hidden layers that they share with the value. The collector adds epsilon-greedy exploration.
    """

    spec: EnvSpec

    hidden: tuple[Width, ...] = (128, 128)
    tau: Rate = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choices = self.spec.action_choices
        self.build_policy(Actions(None), self.action_size + 1, choices=self.choices)
        self.network = self.actor
        self.target_network = deepcopy(self.network).requires_grad_(False)
        parameters = [*self.network.parameters(), *self.policy.encoder_parameters()]
        self.optimizer = Adam(parameters, self.learning_rate)
        self._target_pairs = parameter_pairs(self.target_network, self.network)
        self.uniform = torch.tensor([1 / n for n in self.choices for _ in range(n)], device=self.device)

    @property
    def traits(self) -> Traits:
        return Traits(discrete=True, images=True, second_goals=True, subgoals=True)

    def value(self, outputs: Tensor, scores: Tensor) -> Tensor:
        """[B] Q from a network's outputs [B, A + 1], for the action with the highest `scores` [B, A]."""
        weights = (self.policy.greedy(scores) - self.uniform) / len(self.choices)
        return outputs[:, -1] + (weights * outputs[:, :-1]).sum(-1)

    def target(self, rows: TensorBatch) -> Tensor:
        """y = r + discount * Q'(s', argmax over a of Q(s', a))"""
        advantages = self.network(rows.next_inputs)[:, :-1]
        value = self.value(self.target_network(rows.next_inputs), advantages)
        return rows.reward + rows.discount * self.bounded(value)

    def loss(self, rows: TensorBatch) -> tuple[Tensor, Tensor]:
        """The weighted mean of (Q(s, a) - y)^2, and the TD errors [B]."""
        with torch.no_grad():
            target = self.target(rows)
        value = self.value(self.network(rows.inputs), rows.action)
        error = value - target
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        return (rows.weight * error * error).mean(), error.detach()

    def learn(self, batches: UpdateBatches) -> Tensor:
        loss, errors = self.loss(batches.main)
        if batches.second:
            loss = (loss + self.loss(batches.second)[0]) / 2
        errors = errors.abs()
        self.optimizer.minimize(loss)
        polyak_update(*self._target_pairs, self.tau)
        self.metrics["loss/critic"] = loss
        return errors

    def explore(self, inputs: Tensor) -> Tensor:
        """The greedy actions [N, A]: 1 for each choice that is made, and -1 for the others."""
        return 2 * self.policy.greedy(self.network(inputs)[:, :-1]) - 1

    def saved_attributes(self) -> list[str]:
        return [*super().saved_attributes(), "target_network", "optimizer"]
