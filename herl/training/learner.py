"""Sampling batches and updating the agent, at a fixed number of updates per environment step."""

import math
from collections.abc import Mapping

from torch import Tensor

from herl.agents import Agent
from herl.agents.state import from_arrays, to_arrays
from herl.core.machine import release_freed_memory
from herl.core.types import Batch, Replay, StateDict
from herl.errors import RunError
from herl.training.clock import Clock

BLOCK_SIZE = 4096
"""Batches are sampled together up to about this many transitions, which spreads NumPy's cost per call."""
NORMALIZER_EVERY = 100
"""Updates between refreshes of the normalizer."""
NORMALIZER_BATCH = 1024
RELEASE_EVERY = 2000
"""Updates between releases of freed memory."""


class Learner:
    """Keeps the updates at `updates_per_step * (environment steps - warmup_steps)`.

    Args:
        demonstrations: The episodes that an imitating agent clones.
        actor_channel: Whether the replay samples apart for the actor.
    """

    def __init__(
        self,
        agent: Agent,
        replay: Replay,
        demonstrations: Replay | None,
        actor_channel: bool,
        clock: Clock,
        batch_size: int,
        updates_per_step: float,
        warmup_steps: int,
    ) -> None:
        self.agent, self.replay, self.demonstrations = agent, replay, demonstrations
        self.actor_channel, self.clock = actor_channel, clock
        self.batch_size, self.updates_per_step, self.warmup_steps = batch_size, updates_per_step, warmup_steps
        self.latest_block: Batch | None = None
        self._counted_steps, self._due_updates, self._next_refresh = 0, 0.0, 0
        self._latest: Mapping[str, Tensor] = {}

    def learn(self, env_steps: int) -> None:
        """Make the updates that are due by this step. They wait until the first episode has been stored."""
        new_steps = env_steps - max(self._counted_steps, self.warmup_steps)
        self._due_updates += max(new_steps, 0) * self.updates_per_step
        self._counted_steps = max(self._counted_steps, env_steps)
        while self._due_updates >= 1 and len(self.replay):
            count = min(int(self._due_updates), max(1, BLOCK_SIZE // self.batch_size))
            self._learn_block(count)
            self._due_updates -= count
            self.clock.updates += count
            if self.clock.updates % RELEASE_EVERY < count:
                release_freed_memory()

    def _learn_block(self, count: int) -> None:
        agent, replay, clock = self.agent, self.replay, self.clock
        size = max(1, self.batch_size // agent.traits.transitions_per_draw)
        with clock.phase("sampling"):
            if clock.updates >= self._next_refresh:
                agent.observe(replay.sample_unselected(NORMALIZER_BATCH))
                self._next_refresh = clock.updates + NORMALIZER_EVERY
            block = self.latest_block = replay.sample(size, count)
            further = (
                {"actor_block": replay.sample(size, count, channel="actor")} if self.actor_channel else {}
            )
            if self.demonstrations:
                further["demonstrations"] = self.demonstrations.sample(max(1, size // 4), count)
        with clock.phase("learning"):
            self._latest, errors = agent.update(block, **further)
            errors = errors.detach().cpu()
        if not math.isfinite(errors.sum()):
            raise RunError(
                f"The critic's loss diverged at update {clock.updates + count}. Lower agent.learning_rate, "
                "or scale down the environment's rewards."
            )
        if replay.wants_errors:
            with clock.phase("sampling"):
                # The actor's transitions get no TD error, so its channel is told the critic's as well.
                for channel in ("main", "actor")[: 1 + self.actor_channel]:
                    replay.update_priorities(block.ids, errors.numpy(), channel)

    def metrics(self) -> dict[str, float]:
        """The agent's latest losses and values, and the replay's means since the last call."""
        metrics = {name: float(value.detach().mean()) for name, value in self._latest.items()}
        return metrics | self.replay.metrics()

    def state_dict(self) -> StateDict:
        return {
            "counted_steps": self._counted_steps,
            "due_updates": self._due_updates,
            "next_refresh": self._next_refresh,
            "agent": to_arrays(self.agent.state_dict()),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._counted_steps, self._due_updates = state["counted_steps"], state["due_updates"]
        self._next_refresh = state["next_refresh"]
        self.agent.load_state_dict(from_arrays(state["agent"]))
