"""Collecting on several machines with Ray, which `ray.collectors=N` switches on."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch

from herl.agents import Agent
from herl.building import Extension
from herl.building.collecting import actions_per_episode
from herl.building.plan import Plan
from herl.config.settings import Config
from herl.errors import require
from herl.extensions.ray.rounds import RolloutWorker, RoundCollector
from herl.extensions.ray.workers import RayWorkers
from herl.training.clock import Clock
from herl.training.collector import Collecting, Sink


def wire(plan: Plan, make_plan: Callable[[Config], Plan]) -> Extension | None:
    """Each worker calls `make_plan` to build its own environments, agent and extensions."""
    return RayCollectors(plan, make_plan) if plan.config.ray.collectors else None


class RayCollectors(Extension):
    def __init__(self, plan: Plan, make_plan: Callable[[Config], Plan]) -> None:
        super().__init__(plan)
        self.make_plan = make_plan

    def collector(self, agent: Agent, sink: Sink, clock: Clock, cleanup: ExitStack) -> Collecting:
        plan, config = self.plan, self.plan.config
        require(
            not plan.description.single_instance, "A live environment cannot go to Ray. Give env its class."
        )
        stride = config.ray.collectors * config.env.num_envs * actions_per_episode(plan)
        stride *= config.env.action_repeat
        require(
            config.total_steps > stride,
            f"A round of these collectors has {stride:,} steps, and learning begins after the first. "
            "Raise total_steps, or lower env.num_envs.",
        )
        workers = RayWorkers(partial(make_worker, self.make_plan, config), **dict(config.ray))
        return RoundCollector(cleanup.enter_context(workers), stride, plan, agent, sink, clock)


def make_worker(make_plan: Callable[[Config], Plan], config: Config) -> RolloutWorker:
    """Build what a remote collector runs. It uses one core, and lasts as long as its process."""
    torch.set_num_threads(1)
    return RolloutWorker(make_plan(config.updated({"cores": 1, "device": "cpu", "env.workers": 0})))
