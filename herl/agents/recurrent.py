"""A recurrent actor-critic, trained on sequences with a stored hidden state and burn-in (R2D2).

See Kapturowski et al. 2019.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

from herl.agents.base import TensorBatch
from herl.agents.ddpg import DDPG
from herl.agents.interface import Traits
from herl.core import HIDDEN, Batch, Width


@dataclass(kw_only=True, eq=False)
class Recurrent(DDPG):
    """DDPG whose actor and critic also read the hidden state of a GRU. The critic's loss trains the GRU.

    Attributes:
        memory: Size of the hidden state.
        sequence_length: Steps in a sampled sequence, burn-in included.
        burn_in: Steps that only refresh the stored hidden state. They give no loss and get no gradient.
    """

    memory: Width = 32
    sequence_length: Annotated[int, Interval(ge=1, le=10_000)] = 16
    burn_in: int = 4

    @property
    def traits(self) -> Traits:
        # A sequence is centred on the drawn transition, and near an episode's end half of it is padding.
        sequence, real = (self.sequence_length, self.burn_in), max(1, self.sequence_length // 2)
        return replace(super().traits, hidden_size=self.memory, sequence=sequence, transitions_per_draw=real)

    def memory_size(self) -> int:
        return self.memory

    def batches(self, block: Batch) -> Iterator[TensorBatch]:
        """Unroll each batch of sequences [B, L] with the current weights, and flatten it to [B * L]."""
        columns = (*self._tensors(block.extras[HIDDEN]), *self._before_next(block))
        for rows, stored, before_next, weight in zip(super().batches(block), *columns, strict=True):
            hidden = self._unroll(rows, stored)
            previous = hidden.gather(1, before_next[..., None].expand_as(hidden))
            with torch.no_grad():
                next_inputs, _ = self.policy.remember(rows.next_inputs.flatten(0, 1), previous.flatten(0, 1))
            rows = rows._replace(inputs=torch.cat([rows.inputs, hidden], dim=-1), weight=weight)
            yield TensorBatch._make(column.flatten(0, 1) for column in rows)._replace(next_inputs=next_inputs)

    def update(
        self, block: Batch, actor_block: Batch | None = None, demonstrations: Batch | None = None
    ) -> tuple[dict[str, Tensor], Tensor]:
        """A step without a loss reports its sequence's mean error, so that it leaves the priority alone."""
        metrics, errors = super().update(block, actor_block, demonstrations)
        trained = self._before_next(block)[1] > 0
        mean = (errors * trained).sum(-1, keepdim=True) / trained.sum(-1, keepdim=True).clamp(min=1)
        return metrics, torch.where(trained, errors, mean)

    def _before_next(self, block: Batch) -> tuple[Tensor, Tensor]:
        """[K, B, L] the step that precedes each n-step next state, and weights that are 0 without one."""
        length, (steps, weight) = block.reward.shape[-1], self._tensors(block.extras["steps"], block.weight)
        index = torch.arange(length, device=self.device) + steps.long() - 1
        return index.clamp(max=length - 1), weight * (index < length)

    def _unroll(self, rows: TensorBatch, stored: Tensor) -> Tensor:
        """The hidden states [B, L, memory]. Gradients stop at the burn-in, except at an episode's start."""
        if not self.burn_in:
            return self.policy.unroll(rows.inputs, stored)
        early = self.policy.unroll(rows.inputs[:, : self.burn_in], stored)
        early = torch.where(rows.weight[:, :1, None] > 0, early, early.detach())
        return torch.cat([early, self.policy.unroll(rows.inputs[:, self.burn_in :], early[:, -1])], dim=1)
