"""Collecting in rounds: each rollout worker gets a `Round` and a seed, and returns episodes.

The episodes depend on these two alone. So a round that was lost with its worker is simply played again, and
the run goes on as if nothing had happened.
"""

from contextlib import ExitStack
from typing import Any, NamedTuple

from herl.agents.state import from_arrays
from herl.building.agent import make_agent
from herl.building.collecting import actions_per_episode, local_collector, training_envs
from herl.building.plan import Plan
from herl.core.seeds import derive
from herl.core.types import Episode, StateDict, Stateful
from herl.errors import require
from herl.replay import EpisodeAssembler
from herl.training.clock import Clock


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
        for name, part in shared_parts(self.plan).items():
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


def shared_parts(plan: Plan) -> dict[str, Stateful]:
    return {name: part for each in plan.extensions for name, part in each.shared().items()}
