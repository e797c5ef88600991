"""Feeding the agent from the buffer at a fixed rate."""

import math

from torch import Tensor

from herl.agents import ActorCritic
from herl.core.machine import release_freed_memory
from herl.core.types import Batch, StateDict
from herl.errors import RunError, require
from herl.replay import ReplayBuffer
from herl.training.clock import Stopwatch

BLOCK_ROWS = 4096
"""Batches are drawn together up to about this many rows, which spreads NumPy's cost per call."""
STATISTICS_EVERY = 100
"""Updates between two helpings of rows for the input statistics."""
STATISTICS_ROWS = 1024
RELEASE_EVERY = 2000
"""Updates between two releases of freed memory."""


class Learner:
    """Keeps the number of updates in step with the number of environment steps.

    Args:
        demonstrations: Rows for the cloning loss.
        batch_size: Rows in one update.
        updates_per_step: Updates for each environment step, however many environments there are.
        warmup_steps: Environment steps before the first update. A new agent plays them at random.
    """

    def __init__(
        self,
        agent: ActorCritic,
        buffer: ReplayBuffer,
        demonstrations: ReplayBuffer | None,
        separate_actor_rows: bool,
        stopwatch: Stopwatch,
        batch_size: int = 256,
        updates_per_step: float = 0.5,
        warmup_steps: int = 1000,
    ) -> None:
        require(batch_size > 0, "learning.batch_size must be at least 1.")
        require(updates_per_step > 0, "learning.updates_per_step must be above 0.")
        require(warmup_steps >= 0, "learning.warmup_steps must be 0 or more.")
        self.agent, self.buffer, self.demonstrations = agent, buffer, demonstrations
        self.separate_actor_rows, self.stopwatch = separate_actor_rows, stopwatch
        self.batch_size, self.updates_per_step, self.warmup_steps = batch_size, updates_per_step, warmup_steps
        self._owed = 0.0
        self._next_statistics = 0
        self._latest: dict[str, Tensor] = {}
        self.latest_block: Batch | None = None

    def learn(self, steps_so_far: int, new_steps: int) -> None:
        """Make the updates that `new_steps` more environment steps pay for."""
        if steps_so_far < self.warmup_steps or not len(self.buffer):
            return
        self._owed += new_steps * self.updates_per_step
        while self._owed >= 1:
            count = min(int(self._owed), max(1, BLOCK_ROWS // self.batch_size))
            self._learn_block(count)
            self._owed -= count
            if self.agent.updates % RELEASE_EVERY < count:
                release_freed_memory()

    def _learn_block(self, count: int) -> None:
        agent, buffer, size = (
            self.agent,
            self.buffer,
            max(1, self.batch_size // self.agent.traits.transitions_per_draw),
        )
        with self.stopwatch("sampling"):
            if agent.updates >= self._next_statistics:
                agent.observe(buffer.sample_unselected(STATISTICS_ROWS))
                self._next_statistics = agent.updates + STATISTICS_EVERY
            block = self.latest_block = buffer.sample(size, count)
            actor_block = buffer.sample(size, count, channel="actor") if self.separate_actor_rows else None
            shown = self.demonstrations.sample(max(1, size // 4), count) if self.demonstrations else None
        with self.stopwatch("learning"):
            self._latest, errors = agent.update(block, actor_block, shown)
            if not math.isfinite(errors.sum()):
                raise RunError(
                    f"The critic's loss diverged at update {agent.updates}. Lower agent.learning_rate, "
                    "or scale down the environment's rewards."
                )
        if buffer.wants_errors:
            with self.stopwatch("sampling"):
                buffer.update_priorities(block.ids, errors.cpu().numpy())
                if actor_block:
                    # The actor's rows get no TD error, so its channel hears of the critic's as well.
                    buffer.update_priorities(block.ids, errors.cpu().numpy(), channel="actor")

    def metrics(self) -> dict[str, float]:
        """The agent's latest losses and values, and the buffer's means since the last call."""
        metrics = {name: float(value.detach().mean()) for name, value in self._latest.items()}
        return metrics | self.buffer.metrics()

    def state_dict(self) -> StateDict:
        return {
            "owed": self._owed,
            "next_statistics": self._next_statistics,
            "agent": self.agent.state_dict(),
            "buffer": self.buffer.state_dict(),
            "demonstrations": self.demonstrations.state_dict() if self.demonstrations else None,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._owed, self._next_statistics = state["owed"], state["next_statistics"]
        self.agent.load_state_dict(state["agent"])
        self.buffer.load_state_dict(state["buffer"])
        if self.demonstrations is not None:
            self.demonstrations.load_state_dict(state["demonstrations"])
