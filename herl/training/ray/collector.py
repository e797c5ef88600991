"""Collecting in rounds: each player gets the policy and a seed, and returns whole episodes.

A round's episodes depend on these two alone. So a round that was lost with its player is simply played again,
and the run goes on as if nothing had happened.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch

from herl.agents import ActorCritic
from herl.core.seeds import derive
from herl.core.types import Array, Episode, StateDict, VectorEnv
from herl.replay import EpisodeAssembler, ReplayBuffer
from herl.training.collector import Collector, Outcome, summarize
from herl.training.exploration import Explorer


class Order(NamedTuple):
    weights: dict[str, Array]
    updates: int
    """Exploration depends on how far learning has come."""


class Haul(NamedTuple):
    episodes: list[Episode]
    outcomes: list[Outcome]


class _Sink(EpisodeAssembler):
    """Takes a buffer's place. Unlike one, it keeps the precision that explaining the rewards needs."""

    add_vector_step, close_open_episodes = EpisodeAssembler.add, EpisodeAssembler.close


class RoundPlayer:
    """Plays `length` steps in each of its environments. An episode that is open by then is cut off."""

    def __init__(self, envs: VectorEnv, explorer: Explorer, length: int) -> None:
        self.envs, self.explorer, self.length = envs, explorer, length

    def play(self, order: Order, seed: int) -> Haul:
        explorer, agent = self.explorer, self.explorer.agent
        agent.policy.load_state_dict({name: torch.tensor(value) for name, value in order.weights.items()})
        agent.updates = order.updates
        agent.generator.manual_seed(derive(seed, "agent"))
        explorer.restart(derive(seed, "exploration"))
        episodes: list[Episode] = []
        sink = _Sink(episodes.extend)
        collector = Collector(self.envs, explorer, sink, seed)
        for _ in range(self.length):
            collector.begin_step()
            collector.finish_step()
        sink.close_open_episodes()
        return Haul(episodes, collector.outcomes)


class Players(Protocol):
    def __len__(self) -> int: ...

    def send(self, order: Order, seeds: Sequence[int]) -> None:
        """Begin a round, with one seed for each player."""

    def receive(self) -> list[Haul] | None:
        """Wait a while for the round. The hauls come in the order of the seeds; None if some are late."""


class RoundCollector:
    """Collects one round at a time from players that each take `steps_each` steps in it."""

    def __init__(
        self, players: Players, steps_each: int, agent: ActorCritic, buffer: ReplayBuffer, seed: int
    ) -> None:
        self.players, self.agent, self.buffer, self.seed = players, agent, buffer, seed
        self.steps, self.stride = 0, steps_each * len(players)
        self.outcomes: list[Outcome] = []

    def begin_step(self) -> None:
        weights = {name: value.cpu().numpy().copy() for name, value in self.agent.policy.state_dict().items()}
        seeds = [derive(self.seed, f"round {self.steps} {index}") for index in range(len(self.players))]
        self.players.send(Order(weights, self.agent.updates), seeds)

    def finish_step(self) -> bool:
        if (hauls := self.players.receive()) is None:
            return False
        for episodes, outcomes in hauls:
            self.buffer.add_episodes(episodes)
            self.outcomes += outcomes
        self.steps += self.stride
        return True

    def metrics(self) -> dict[str, float]:
        return summarize(self.outcomes)

    def state_dict(self) -> StateDict:
        return {"steps": self.steps}

    def load_state_dict(self, state: StateDict) -> None:
        self.steps = state["steps"]
