"""Goal-conditioned behaviour cloning (Ghosh et al. 2021)."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from herl.agents.interface import Traits
from herl.agents.nn.actions import Actions
from herl.agents.nn.adam import Adam
from herl.agents.policy import PolicyNetwork
from herl.agents.value_agent import Rows, ValueAgent, deployed_copy, parameter_pairs, polyak_update
from herl.core.types import Array, Batch, State


@dataclass(kw_only=True, eq=False)
class GCBC(ValueAgent):
    """Imitates each action, given a goal that was reached after it.

    It has no critic, so it ignores rewards, `tau` and `clip_targets`, and cannot join pieces of episodes.
    """

    actions: Actions = field(default_factory=lambda: Actions(None))

    def __post_init__(self) -> None:
        super().__post_init__()
        size, initial = self.action_size, torch.Generator().manual_seed(self.seed)
        self.policy = PolicyNetwork(
            self.inputs, self.actions, size, size, self.hidden, self.layer_norm, 0, initial
        ).to(self.device)
        self.actor = self.policy.actor
        self.deployed = deployed_copy(self.policy)
        self.optimizer = Adam(
            [*self.actor.parameters(), *self.policy.encoder_parameters()], self.learning_rate
        )
        self._deployed_pairs = parameter_pairs(self.deployed, self.policy)

    @property
    def traits(self) -> Traits:
        return Traits(images=True, subgoals=True)

    def errors(self, rows: Rows) -> Tensor:
        """[B] the mean squared difference from the recorded action."""
        return (self.actor(rows.inputs).tanh() - rows.action).square().mean(-1)

    def update(self, block: Batch) -> tuple[dict[str, Tensor], Tensor]:
        """Learn from each of the K batches of a block in turn. Its errors [K, B] stand in for TD errors."""
        if self.compiled and (result := self._compiled_update.update(self, block)):
            return result
        errors = []
        for rows in self.batches(block):
            errors.append(self.errors(rows))
            loss = self.metrics["loss/actor"] = (rows.weight * errors[-1]).mean()
            self.optimizer.minimize(loss)
            self.updates += 1
            polyak_update(*self._deployed_pairs, self.averaging_rate(self.updates))
        return self.metrics, torch.stack(errors).detach()

    @torch.no_grad()
    def act(self, state: State, hidden: Array, subgoal: Array | None = None) -> tuple[Array, Array]:
        return self.actor(self.inputs(*self._tensors(state, subgoal))).tanh().cpu().numpy(), hidden

    def _modules(self) -> nn.ModuleDict:
        return nn.ModuleDict({name: getattr(self, name) for name in ("policy", "deployed", "optimizer")})
