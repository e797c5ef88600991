"""A recurrent actor-critic, trained on sequences with stored memory and burn-in (Kapturowski et al. 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from herl.agents.actor_critic import Rows
from herl.agents.ddpg import DDPG
from herl.errors import require
from herl.types import Batch


@dataclass(kw_only=True, eq=False)
class Recurrent(DDPG):
    """DDPG whose actor and critic also read a GRU's memory of the episode. The critic's loss trains the GRU.

    Attributes:
        memory: Size of the memory.
        sequence_length: Steps in a sampled sequence, burn-in included.
        burn_in: Steps that only refresh the stored memory and give no loss.
    """

    memory: int = 32
    sequence_length: int = 16
    burn_in: int = 4

    def __post_init__(self) -> None:
        require(self.memory > 0, "agent.memory must be at least 1.")
        require(
            0 <= self.burn_in < self.sequence_length,
            "agent.burn_in must be 0 or more and below agent.sequence_length.",
        )
        super().__post_init__()

    def memory_size(self) -> int:
        return self.memory

    def batches(self, block: Batch) -> Iterator[Rows]:
        """Unroll each batch of sequences [B, L] with the current weights, and flatten it into B * L rows."""
        for rows, stored in zip(super().batches(block), self._tensor(block.extras["memory"]), strict=True):
            memory = self.policy.unroll(torch.cat([rows.inputs, rows.next_inputs[:, -1:]], dim=1), stored)
            rows = rows._replace(
                inputs=torch.cat([rows.inputs, memory[:, :-1]], dim=-1),
                next_inputs=torch.cat([rows.next_inputs, memory[:, 1:].detach()], dim=-1),
            )
            yield Rows._make(column.flatten(0, 1) for column in rows)
