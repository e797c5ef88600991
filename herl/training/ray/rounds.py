"""Collecting in rounds: each rollout worker gets a `Request` and a seed, and returns episodes.

A round's episodes depend on these alone. So a round that was lost with its worker is simply played again,
and the run goes on as if nothing had happened.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from herl.agents import Agent
from herl.agents.policy.waypoints import Waypoints
from herl.agents.state import Tensors, from_arrays, to_arrays
from herl.core.seeds import derive
from herl.core.types import Array, Episode, StateDict, VectorEnv
from herl.curriculum import Attempt, Frontier
from herl.errors import require
from herl.replay import EpisodeAssembler, ReplayBuffer
from herl.training.clock import Clock
from herl.training.collector import Collector, report
from herl.training.exploration import Exploration
from herl.training.exploration.frontier import WithFrontierGoals
from herl.training.teaching import TwoBuffers


class Request(NamedTuple):
    agent: StateDict
    updates: int
    """Exploration depends on how far learning has come."""
    frontier: StateDict | None = None
    waypoints: StateDict | None = None


class Rollout(NamedTuple):
    episodes: list[Episode]
    statistics: list[dict[str, float]]
    attempts: list[Attempt]


class _Sink(EpisodeAssembler):
    """Stands in for a buffer. It keeps float64, so that recomputed rewards match the environment's."""

    add_vector_step, close_open_episodes = EpisodeAssembler.add, EpisodeAssembler.close

    def is_open_for(self, steps: int) -> bool:
        return bool((self._lengths >= steps).any())


@dataclass
class RolloutWorker:
    """Takes `length` actions in each of its environments. An episode that is open by then is truncated."""

    envs: VectorEnv
    make_exploration: Callable[[Waypoints | None, int], Exploration]
    to_env: Callable[[Array, Array], Array]
    length: int

    def play(self, request: Request, seed: int) -> Rollout:
        waypoints = Waypoints(**from_arrays(request.waypoints)) if request.waypoints else None
        exploration, clock = self.make_exploration(waypoints, derive(seed, "exploration")), Clock()
        exploration.agent.load_state_dict(from_arrays(request.agent))
        exploration.agent.reseed(derive(seed, "agent"))
        clock.updates = request.updates
        episodes: list[Episode] = []
        attempts: list[Attempt] = []
        if isinstance(self.envs, WithFrontierGoals):
            self.envs.frontier.load_state_dict(request.frontier or {})
            self.envs.report = attempts.append
        sink = _Sink(episodes.extend)
        collector = Collector(self.envs, exploration, self.to_env, sink, clock, seed)
        for _ in range(self.length):
            collector.begin_step()
            collector.finish_step()
        require(
            not sink.is_open_for(self.length),
            "An episode has outlasted a round of the collectors. Give its limit as task.max_episode_steps.",
        )
        sink.close_open_episodes()
        if isinstance(self.envs, WithFrontierGoals):
            self.envs.report_open_episodes()
        return Rollout(episodes, collector.episodes, attempts)


class Workers(Protocol):
    def __len__(self) -> int: ...

    def send(self, request: Request, seeds: Sequence[int]) -> None:
        """Begin a round, with one seed for each worker."""

    def receive(self) -> list[Rollout] | None:
        """Wait a while for the round. Rollouts come in the order of the seeds; None if some are late."""


class RoundCollector:
    """Collects one round at a time, in which the workers together take `stride` environment steps."""

    def __init__(
        self,
        workers: Workers,
        stride: int,
        agent: Agent,
        buffer: ReplayBuffer | TwoBuffers,
        clock: Clock,
        seed: int,
        frontier: Frontier | None,
        waypoints: Waypoints | None,
    ) -> None:
        self.workers, self.stride, self.agent, self.waypoints = workers, stride, agent, waypoints
        self.buffer, self.clock, self.seed, self.frontier = buffer, clock, seed, frontier
        self.episodes: list[dict[str, float]] = []

    def begin_step(self) -> None:
        seeds = [
            derive(self.seed, f"round {self.clock.env_steps} {index}") for index in range(len(self.workers))
        ]
        frontier = self.frontier.state_dict() if self.frontier else None
        waypoints = None if self.waypoints is None else Tensors(self.waypoints).state_dict()
        agent = to_arrays(self.agent.state_dict())
        self.workers.send(Request(agent, self.clock.updates, frontier, waypoints), seeds)

    def finish_step(self) -> bool:
        if (rollouts := self.workers.receive()) is None:
            return False
        for episodes, statistics, attempts in rollouts:
            self.buffer.add_episodes(episodes)
            self.episodes += statistics
            if self.frontier:
                for attempt in attempts:
                    self.frontier.add(attempt)
        self.clock.env_steps += self.stride
        return True

    def metrics(self) -> dict[str, float]:
        return report(self.episodes)

    def state_dict(self) -> StateDict:
        return {"episodes": self.episodes}

    def load_state_dict(self, state: StateDict) -> None:
        self.episodes = state["episodes"]
