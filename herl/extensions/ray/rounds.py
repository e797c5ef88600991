"""Collecting in rounds: each rollout worker gets a `Round` and a seed, and returns episodes.

The episodes depend on these two alone. So a round that was lost with its worker is simply played again, and
the run goes on as if nothing had happened.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from herl.agents import Agent
from herl.agents.state import from_arrays, to_arrays
from herl.building.agent import make_agent
from herl.building.collecting import actions_per_episode, local_collector, training_envs
from herl.building.plan import Plan
from herl.core.seeds import derive
from herl.core.types import Episode, StateDict, Stateful
from herl.errors import require
from herl.replay import EpisodeAssembler
from herl.training.clock import Clock
from herl.training.collector import Sink, report


class Round(NamedTuple):
    """The state of the learner, as far as collecting depends on it."""

    agent: StateDict
    updates: int
    shared: dict[str, StateDict]
    """The states of the parts that extensions share with the workers."""


class Rollout(NamedTuple):
    episodes: list[Episode]
    statistics: list[dict[str, float]]
    found: list[Any]
    """What each extension's `end_round` returned."""


class _EpisodeList(EpisodeAssembler):
    """Stands in for a buffer. It keeps float64, so that recomputed rewards match the environment's."""

    def __init__(self) -> None:
        self.episodes: list[Episode] = []
        self.add_episodes = self.episodes.extend
        super().__init__(self.add_episodes)

    add_vector_step, close_open_episodes = EpisodeAssembler.add, EpisodeAssembler.close

    def is_open_for(self, steps: int) -> bool:
        return bool((self._lengths >= steps).any())


class RolloutWorker:
    """Acts for one time limit in each of its environments. An episode that is open by then is truncated."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.envs, self.agent = plan, training_envs(plan, ExitStack()), make_agent(plan)

    def play(self, request: Round, seed: int) -> Rollout:
        self.agent.load_state_dict(from_arrays(request.agent))
        self.agent.reseed(derive(seed, "agent"))
        for name, part in _shared(self.plan).items():
            part.load_state_dict(request.shared[name])
        sink, clock, length = _EpisodeList(), Clock(), actions_per_episode(self.plan)
        clock.updates = request.updates
        collector = local_collector(self.plan, self.envs, self.agent, sink, clock, seed)
        for _ in range(length):
            collector.begin_step()
            collector.finish_step()
        require(
            not sink.is_open_for(length),
            "An episode has outlasted a round of the collectors. Give its limit as task.max_episode_steps.",
        )
        sink.close_open_episodes()
        return Rollout(sink.episodes, collector.episodes, [each.end_round() for each in self.plan.extensions])


class Workers(Protocol):
    def __len__(self) -> int: ...

    def send(self, request: Round, seeds: Sequence[int]) -> None:
        """Begin a round, with one seed for each worker."""

    def receive(self) -> list[Rollout] | None:
        """Wait a while for the round. Rollouts come in the order of the seeds; None if some are late."""


@dataclass
class RoundCollector:
    """Collects one round at a time, in which the workers together take `stride` environment steps."""

    workers: Workers
    stride: int
    plan: Plan
    agent: Agent
    sink: Sink
    clock: Clock
    episodes: list[dict[str, float]] = field(default_factory=list)

    def begin_step(self) -> None:
        names = [f"round {self.clock.env_steps} {index}" for index in range(len(self.workers))]
        shared = {name: part.state_dict() for name, part in _shared(self.plan).items()}
        request = Round(to_arrays(self.agent.state_dict()), self.clock.updates, shared)
        self.workers.send(request, [derive(self.plan.config.seed, name) for name in names])

    def finish_step(self) -> bool:
        if (rollouts := self.workers.receive()) is None:
            return False
        for rollout in rollouts:
            self.sink.add_episodes(rollout.episodes)
            self.episodes += rollout.statistics
            for extension, found in zip(self.plan.extensions, rollout.found, strict=True):
                extension.add_round(found)
        self.clock.env_steps += self.stride
        return True

    def metrics(self) -> dict[str, float]:
        return report(self.episodes)

    def state_dict(self) -> StateDict:
        return {"episodes": self.episodes}

    def load_state_dict(self, state: StateDict) -> None:
        self.episodes = state["episodes"]


def _shared(plan: Plan) -> dict[str, Stateful]:
    return {name: part for each in plan.extensions for name, part in each.shared().items()}
