"""Double Q-learning (van Hasselt et al. 2016) with a dueling network (Wang et al. 2016)."""

from copy import deepcopy
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from torch import Tensor, nn

from herl.agents.interface import Traits
from herl.agents.nn.actions import Actions
from herl.agents.nn.adam import Adam
from herl.agents.policy import PolicyNetwork
from herl.agents.value_agent import Rows, ValueAgent, deployed_copy, parameter_pairs, polyak_update
from herl.core.spec import EnvSpec
from herl.core.types import Array, Batch, State


@dataclass(kw_only=True, eq=False)
class DQN(ValueAgent):
    """One network gives the state's value and an advantage for each choice of each of the action's D numbers.

        Q(s, a) = V(s) + mean over d of (A_d(s, a_d) - mean over choices c of A_d(s, c))

    Each number is thus chosen by itself, and the network does not grow with the count of their combinations
    (Seyde et al. 2023). The last layer also reads the inputs, because many advantages are slow to find a way
    through hidden layers that serve the value. Epsilon-greedy exploration is the collector's.
    """

    spec: EnvSpec

    hidden: tuple[int, ...] = (128, 128)
    tau: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.choices, size = self.spec.action_choices, self.action_size
        initial = torch.Generator().manual_seed(self.seed)
        self.policy = PolicyNetwork(
            self.inputs, Actions(None), size, size + 1, self.hidden, self.layer_norm, 0, initial, self.choices
        ).to(self.device)
        self.network = self.policy.actor
        self.target_network = deepcopy(self.network).requires_grad_(False)
        self.deployed = deployed_copy(self.policy)
        self.optimizer = Adam(
            [*self.network.parameters(), *self.policy.encoder_parameters()], self.learning_rate
        )
        self._target_pairs = parameter_pairs(self.target_network, self.network)
        self._deployed_pairs = parameter_pairs(self.deployed, self.policy)
        self.uniform = self._tensor(np.array([1 / count for count in self.choices for _ in range(count)]))

    @property
    def traits(self) -> Traits:
        return Traits(discrete=True, images=True, second_goals=True, subgoals=True)

    def value(self, outputs: Tensor, scores: Tensor) -> Tensor:
        """[B] Q from a network's outputs [B, A + 1], for the action with the highest `scores` [B, A]."""
        weights = (self.policy.greedy(scores) - self.uniform) / len(self.choices)
        return outputs[:, -1] + (weights * outputs[:, :-1]).sum(-1)

    def target(self, rows: Rows) -> Tensor:
        """r + discount * Q'(s', argmax over a of Q(s', a))"""
        advantages = self.network(rows.next_inputs)[:, :-1]
        value = self.value(self.target_network(rows.next_inputs), advantages)
        return rows.reward + rows.discount * self.bounded(value)

    def loss(self, rows: Rows) -> tuple[Tensor, Tensor]:
        """The weighted mean squared TD error, and the errors [B]."""
        with torch.no_grad():
            target = self.target(rows)
        value = self.value(self.network(rows.inputs), rows.action)
        error = value - target
        self.metrics["value/q"], self.metrics["value/target"] = value, target
        return (rows.weight * error * error).mean(), error.detach()

    def update(self, block: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Learn from each of the K batches of a block in turn. Returns metrics and |TD errors| [K, B]."""
        if self.compiled and (result := self._compiled_update.update(self, block)):
            return result
        errors, seconds = [], self.batches(block.second) if block.second else repeat(None)
        for rows, second in zip(self.batches(block), seconds, strict=False):
            loss, error = self.loss(rows)
            if second:
                loss = (loss + self.loss(second)[0]) / 2
            self.optimizer.minimize(loss)
            self.updates += 1
            polyak_update(*self._target_pairs, self.tau)
            polyak_update(*self._deployed_pairs, self.averaging_rate(self.updates))
            self.metrics["loss/critic"] = loss
            errors.append(error)
        return self.metrics, torch.stack(errors).abs()

    @torch.no_grad()
    def act(self, state: State, hidden: Array, subgoal: Array | None = None) -> tuple[Array, Array]:
        """The greedy actions [N, A]: 1 for each choice that is made, and -1 for the others."""
        advantages = self.network(self.inputs(*self._tensors(state, subgoal)))[:, :-1]
        return 2 * self.policy.greedy(advantages).cpu().numpy() - 1, hidden

    def _modules(self) -> nn.ModuleDict:
        names = ("policy", "deployed", "target_network", "optimizer")
        return nn.ModuleDict({name: getattr(self, name) for name in names})
