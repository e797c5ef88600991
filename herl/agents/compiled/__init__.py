"""Updates as machine code: a twin of each algorithm, which runs a whole block without the GIL.

    value_agent, actor_critic,      mirror the torch files, on `Tile`s instead of tensors
    algorithms, dqn, nn
    matching                        which agents have a twin
    engine                          records a twin's operations once, and replays them

To add an algorithm, write its twin in `algorithms` and enter it in `matching.TWINS`. Gradients follow from
the `Tile` operations, so a new loss or a residual connection needs no backward pass. For a fused operation,
write a kernel and give it a gradient with `Tile.depends_on`, as `nn.norm_relu` does.
"""

import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from torch import Tensor

from herl.agents.nn.image_inputs import ImageInputs
from herl.core.types import Batch

if TYPE_CHECKING:
    from herl.agents.compiled.value_agent import CompiledValueAgent
    from herl.agents.value_agent import ValueAgent

RECORDINGS = 4
"""How many an agent keeps. One serves a run, unless its batch size or its settings change."""


class CompiledUpdate:
    """An agent's recorded updates. If LLVM fails, or its code disagrees with torch, torch takes over."""

    def __init__(self) -> None:
        self._twins: dict[Hashable, CompiledValueAgent] = {}
        self._has_failed = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A recording holds the addresses of one agent's tensors, so a copy of the agent starts without any.
        return CompiledUpdate, ()

    def update(
        self,
        agent: "ValueAgent",
        block: Batch,
        actor_block: Batch | None = None,
        demonstrations: Batch | None = None,
    ) -> tuple[dict[str, Tensor], Tensor] | None:
        """What `agent.update` returns, or None if torch has to do this update."""
        if self._has_failed or agent.device != "cpu" or isinstance(agent.inputs, ImageInputs):
            return None
        named = {
            "main": block,
            "second": block.second,
            "actor": actor_block,
            "demonstrations": demonstrations,
        }
        batches = {name: each for name, each in named.items() if each}
        try:
            twin = self._twin(agent, batches)
        except Exception as error:
            self._has_failed = True
            print(
                f"Warning: updates run in torch, which is slower, because compiling them failed: {error!r}",
                file=sys.stderr,
            )
            return None
        return twin.update(batches) if twin else None

    def _twin(self, agent: "ValueAgent", batches: dict[str, Batch]) -> "CompiledValueAgent | None":
        # LLVM is loaded by the first update, so a process that only acts never pays for it.
        from herl.agents.compiled import matching

        kind, sizes = matching.twin_class(agent), matching.batch_sizes(batches)
        if not (kind and sizes):
            return None
        own_features = matching.has_plain_features(agent)
        key = (kind, own_features, *sizes.items(), *matching.fingerprint(agent))
        if key not in self._twins:
            if not matching.has_plain_tensors(agent):
                return None
            if len(self._twins) >= RECORDINGS:
                self._twins.clear()
            self._twins[key] = kind(agent, sizes, own_features)
            self._twins[key].check(batches)
        return self._twins[key]
