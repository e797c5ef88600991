"""Collecting on several machines with Ray, which `ray.collectors=N` switches on."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial

import torch

from herl.agents import Agent
from herl.agents.state import to_arrays
from herl.building import Extension
from herl.building.collecting import actions_per_episode
from herl.building.plan import Plan
from herl.config.settings import Config
from herl.core.seeds import derive
from herl.core.types import SavesAttributes, StateDict, Stateful
from herl.errors import require
from herl.extensions.ray.rounds import RolloutWorker, Round, shared_parts
from herl.extensions.ray.workers import RayWorkers
from herl.tasks.corrections import corrections_of
from herl.training.clock import Clock
from herl.training.collector import Collecting, Sink


class RoundCollector(Extension, SavesAttributes):
    """Collects one round at a time, in which the workers together take `stride` environment steps.

    Each worker calls `make_plan` to build its own environments, agent and extensions.
    """

    saved = ("episodes",)

    def __init__(self, plan: Plan, make_plan: Callable[[Config], Plan]) -> None:
        super().__init__(plan)
        self._make_worker = partial(make_worker, make_plan, plan.config)
        env, count = plan.config.env, plan.config.ray.collectors
        self.stride = count * env.num_envs * actions_per_episode(plan) * env.action_repeat
        self.episodes: list[dict[str, float]] = []
        self._corrections = corrections_of(plan.description.task)

    def collector(self, agent: Agent, sink: Sink, clock: Clock, cleanup: ExitStack) -> Collecting:
        config, is_live = self.plan.config, self.plan.description.single_instance
        require(not is_live, "A live environment cannot go to Ray. Give env its class.")
        require(
            config.total_steps > self.stride,
            f"A round of these collectors has {self.stride:,} steps, and learning begins after the first. "
            "Raise total_steps, or lower env.num_envs.",
        )
        self.workers = cleanup.enter_context(RayWorkers(self._make_worker, **dict(config.ray)))
        self.agent, self.sink, self.clock = agent, sink, clock
        return self

    def begin_step(self) -> None:
        names = [f"round {self.clock.env_steps} {index}" for index in range(self.plan.config.ray.collectors)]
        shared = {name: part.state_dict() for name, part in shared_parts(self.plan).items()}
        self._sent = asdict(self._corrections)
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

    def shared(self) -> dict[str, Stateful]:
        return {"corrections": self._corrections}

    def end_round(self) -> StateDict:
        """Only the workers see real steps, so only their audits can correct the learner's task."""
        return asdict(self._corrections)

    def add_round(self, found: StateDict) -> None:
        self._corrections.load_state_dict({key: found[key] for key in found if found[key] != self._sent[key]})


def make_worker(make_plan: Callable[[Config], Plan], config: Config) -> RolloutWorker:
    """Build what a remote collector runs. It uses one core, and lasts as long as its process."""
    torch.set_num_threads(1)
    return RolloutWorker(make_plan(config.updated({"cores": 1, "device": "cpu", "env.workers": 0})))
