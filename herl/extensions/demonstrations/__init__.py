"""Recorded episodes that the buffer starts with, and that an agent with `agent.cloning` also imitates."""

from herl.agents import Agent
from herl.building import Extension
from herl.building.replay import as_collected, plain_buffer, sequences_for
from herl.core import Stateful, require
from herl.datasets.fitting import load_demonstrations
from herl.replay import GoalMixture, ReplayBuffer
from herl.runs.folder import has_checkpoint
from herl.training.collector import Sink
from herl.training.learner import BlockSampler


class Demonstrations(Extension):
    _to_imitate: ReplayBuffer | None = None

    def add_episodes(self, sink: Sink, buffer: ReplayBuffer, agent: Agent) -> None:
        plan, given = self.plan, self.plan.config.demonstrations
        require(not (given.path and given.minari), "Give demonstrations.path or .minari, not both.")
        # A checkpoint holds both buffers, so resuming does not need the file.
        if not has_checkpoint(plan.config.resume):
            source, overrides = str(given.path or given.minari), plan.config.task_overrides()
            episodes = load_demonstrations(source, plan.description, overrides, plan.config.log_settings)
            sink.add_episodes(as_collected(plan, agent, episodes))
        if agent.traits.imitates:
            stages = {"goals": GoalMixture(original=1), "sequence": sequences_for(agent)}
            self._to_imitate = plain_buffer(plan, plan.agent_spec, "demonstrations", **stages)
            self._to_imitate.add_episodes(buffer.episodes())

    def other_blocks(self) -> dict[str, BlockSampler]:
        if (shown := self._to_imitate) is None:
            return {}
        return {"demonstrations": lambda size, count: shown.sample(max(1, size // 4), count)}

    def add_saved(self, saved: dict[str, Stateful]) -> None:
        if self._to_imitate is not None:
            saved["demonstrations"] = self._to_imitate
