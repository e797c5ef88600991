"""A recurrent actor-critic, trained on sequences with stored memory and burn-in (Kapturowski et al. 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from herl.agents.actor_critic import Rows
from herl.agents.ddpg import DDPG
from herl.core.types import Batch
from herl.errors import require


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
        super().__post_init__()

    def memory_size(self) -> int:
        return self.memory

    def rows_per_draw(self) -> int:
        # A sequence is centred on the drawn row, and near an episode's end half of it is padding.
        return max(1, self.sequence_length // 2)

    def batches(self, block: Batch) -> Iterator[Rows]:
        """Unroll each batch of sequences [B, L] with the current weights, and flatten it into B * L rows."""
        stored, steps = self._tensor(block.extras["memory"]), self._tensor(block.extras["steps"]).long()
        for rows, first, ahead in zip(super().batches(block), stored, steps, strict=True):
            memory = self.policy.unroll(rows.inputs, first)
            # An m-step row's next state follows the sequence's row m - 1 further on, if there is one.
            length = memory.shape[1]
            before_next = torch.arange(length, device=self.device) + ahead - 1
            index = before_next.clamp(max=length - 1)[..., None].expand_as(memory)
            with torch.no_grad():
                next_inputs, _ = self.policy.remember(
                    rows.next_inputs.flatten(0, 1), memory.gather(1, index).flatten(0, 1)
                )
            rows = rows._replace(
                inputs=torch.cat([rows.inputs, memory], dim=-1), weight=rows.weight * (before_next < length)
            )
            yield Rows._make(column.flatten(0, 1) for column in rows)._replace(next_inputs=next_inputs)
