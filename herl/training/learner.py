"""Sampling batches and updating the agent, at a fixed number of updates per environment step."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass

import numpy as np
from torch import Tensor

from herl.agents import Agent
from herl.agents.state import from_arrays, to_arrays
from herl.core import Array, Batch, RunError, SavesAttributes, State, StateDict, warn
from herl.core.machine import release_freed_memory
from herl.core.stopping import is_overdue
from herl.core.threads import SharedWork
from herl.replay import ReplayBuffer
from herl.training.clock import Clock

BLOCK_SIZE = 4096
"""Batches are sampled together up to about this many transitions, which spreads NumPy's cost per call."""
NORMALIZER_EVERY = 100
"""Updates between refreshes of the normalizer."""
NORMALIZER_BATCH = 1024
RELEASE_EVERY = 2000
"""Updates between releases of freed memory."""

BlockSampler = Callable[[int, int], Batch]
"""Takes the batch size and the number of batches in the agent's main block, and samples another block."""


@dataclass
class Learner(SavesAttributes):
    """Keeps the updates at `updates_per_step * (environment steps - warmup_steps)`.

    A block of updates runs in the background while the next one is sampled, so sampling is one block ahead.

    Attributes:
        other_blocks: The further keyword arguments of `agent.update`, such as `demonstrations`.
        threads: Background threads to learn on. With 0, `finish_step` learns. Results do not depend on it.
    """

    agent: Agent
    replay: ReplayBuffer
    other_blocks: Mapping[str, BlockSampler]
    clock: Clock
    threads: int
    batch_size: int
    updates_per_step: float
    warmup_steps: int
    saved = ("counted_steps", "due_updates", "next_refresh", "widened")

    def __post_init__(self) -> None:
        self._block: Batch | None = None
        self.widened: tuple[float, float] | None = None
        self.counted_steps, self.due_updates, self.next_refresh = 0, 0.0, 0
        self._latest: Mapping[str, Tensor] = {}
        self._next_blocks: dict[str, Batch] = {}
        self._errors: Array | None = None
        self._work = SharedWork(self.threads, first=True)

    def begin_step(self, env_steps: int, stride: int) -> None:
        """Start the updates that are due by this step, and sample the first block of the next one.

        Updates wait until the first episode has been stored. The agent is busy until `finish_step`.
        """
        self.due_updates = self._due_by(env_steps)
        self.counted_steps = max(self.counted_steps, env_steps)
        while self.due_updates >= 1 and len(self.replay) and not is_overdue():
            blocks = self._next_blocks or self._sample(self.due_updates)
            self._next_blocks = {}
            self.finish_step()
            self._start_block(blocks)
        if not self._next_blocks and (due := self._due_by(env_steps + stride)) >= 1 and len(self.replay):
            self._next_blocks = self._sample(due)

    def finish_step(self) -> None:
        """Wait for the block under way, and pass its TD errors on to the replay."""
        self._work.finish()
        errors, self._errors = self._errors, None
        if errors is None or self._block is None:
            return
        count = len(self._block.ids)
        self.clock.updates += count
        if not np.isfinite(errors.sum()):
            advice = "Lower agent.learning_rate, or scale down the environment's rewards."
            raise RunError(f"The critic's loss diverged at update {self.clock.updates}. {advice}")
        if self.replay.wants_errors:
            with self.clock.phase("sampling"):
                # The actor's transitions get no TD error, so its channel is told the critic's as well.
                for channel in ("main", "actor") if "actor_block" in self.other_blocks else ("main",):
                    self.replay.update_priorities(self._block.ids, errors, channel)
        if self.clock.updates % RELEASE_EVERY < count:
            release_freed_memory()

    def _due_by(self, env_steps: int) -> float:
        new_steps = env_steps - max(self.counted_steps, self.warmup_steps)
        return self.due_updates + max(new_steps, 0) * self.updates_per_step

    def _sample(self, due: float) -> dict[str, Batch]:
        """The arguments of `agent.update` by their names, for as many of the due updates as fit a block."""
        count = min(int(due), max(1, BLOCK_SIZE // self.batch_size))
        size = max(1, self.batch_size // self.agent.traits.transitions_per_draw)
        with self.clock.phase("sampling"):
            blocks = {"block": self.replay.sample(size, count)}
            return blocks | {name: sample(size, count) for name, sample in self.other_blocks.items()}

    def _start_block(self, blocks: dict[str, Batch]) -> None:
        if self.clock.updates >= self.next_refresh:
            with self.clock.phase("sampling"):
                self.agent.observe(self.replay.sample_unselected(NORMALIZER_BATCH))
            self.next_refresh = self.clock.updates + NORMALIZER_EVERY
        block = self._block = blocks.pop("block")
        self.due_updates -= len(block.ids)
        for batch in filter(None, (block, block.second)):
            self._check_returns(batch)

        def update() -> None:
            with self.clock.phase("learning"):
                self._latest, errors = self.agent.update(block, **blocks)
                self._errors = errors.detach().cpu().numpy()

        self._work.start([update])

    def _check_returns(self, batch: Batch) -> None:
        """Widen the range to which targets are clipped, if a transition repeated for ever would leave it."""
        if not (known := getattr(self.agent, "value_range", None)):
            return
        returns, margin = batch.reward / np.maximum(1 - batch.discount, 1e-6), 1e-3 * (known[1] - known[0])
        low, high = min(known[0], float(returns.min())), max(known[1], float(returns.max()))
        if low < known[0] - margin or high > known[1] + margin:
            if not self.widened:
                warn("some rewards lie outside the expected range, so herl widens the range of its targets.")
            self._widen((low, high))

    def _widen(self, bounds: tuple[float, float]) -> None:
        self.agent.value_range = self.widened = bounds  # type: ignore[attr-defined]

    def metrics(self) -> dict[str, float]:
        """The agent's latest losses and values, and the replay's means since the last call."""
        metrics = {name: float(value.detach().mean()) for name, value in self._latest.items()}
        return metrics | self.replay.metrics()

    def state_dict(self) -> StateDict:
        return super().state_dict() | {
            "sequence": list(self.agent.traits.sequence or ()),
            "next_blocks": {name: asdict(block) for name, block in self._next_blocks.items()},
            "agent": to_arrays(self.agent.state_dict()),
        }

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        if self.widened:
            self._widen(self.widened)
        # Resuming may change the length of the sequences, and the agent could not learn from the old ones.
        if state["next_blocks"] and list(state["sequence"]) == list(self.agent.traits.sequence or ()):
            self._next_blocks = {name: _as_batch(fields) for name, fields in state["next_blocks"].items()}
        self.agent.load_state_dict(from_arrays(state["agent"]))


def _as_batch(fields: StateDict) -> Batch:
    nested: StateDict = {name: State(*fields[name]) for name in ("state", "next_state")}
    nested["second"] = fields["second"] and _as_batch(fields["second"])
    return Batch(**fields | nested)
