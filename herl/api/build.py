"""The parts of a run, put together."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import torch
from threadpoolctl import threadpool_limits

from herl.agents.state import Tensors
from herl.api.build_agent import learner_threads, make_agent, make_waypoints, warm_start
from herl.api.build_collector import make_collector, make_evaluator, make_frontier
from herl.api.build_replay import add_demonstrations, make_buffer, make_stages
from herl.api.plan import Plan, make_plan
from herl.config.settings import Config
from herl.core.threads import end_pool
from herl.core.types import Stateful
from herl.curriculum import Frontier
from herl.evaluation.evaluator import Evaluator
from herl.evaluation.rollout import Score
from herl.replay import ReplayBuffer
from herl.replay.read_only import ReadOnly, checksum
from herl.runs.folder import RunFolder, has_checkpoint
from herl.training.best_policy import BestPolicy
from herl.training.callbacks import Callback, Run
from herl.training.checkpoints import Checkpoints
from herl.training.clock import Clock
from herl.training.collector import Collecting, Collector
from herl.training.learner import Learner
from herl.training.logging.console import Console
from herl.training.logging.frontier_map import FrontierMap
from herl.training.logging.goal_map import GoalMap
from herl.training.logging.metrics import Metrics
from herl.training.logging.tensorboard import Board
from herl.training.logging.video import Videos
from herl.training.logging.watchdog import Watchdog


@dataclass
class Parts:
    """What a run consists of before it has a folder."""

    plan: Plan
    clock: Clock
    buffer: ReplayBuffer
    collector: Collecting
    learner: Learner
    evaluator: Evaluator
    best: BestPolicy
    watchdog: Watchdog
    frontier: Frontier | None
    saved: dict[str, Stateful]
    """What a checkpoint holds, in the order in which it is restored."""


def assemble(config: Config, clock: Clock, cleanup: ExitStack) -> Parts:
    plan = make_plan(config)
    config, clock.is_offline = plan.config, bool(plan.dataset)
    for line in filter(None, (*plan.description.findings, plan.chosen.explanation)):
        print(line)
    cleanup.callback(torch.set_num_threads, torch.get_num_threads())
    cleanup.callback(end_pool)
    # After each of NumPy's small products, its idle threads would spin on the cores that the run needs.
    cleanup.enter_context(threadpool_limits(learner_threads(plan), "blas"))
    torch.set_num_threads(learner_threads(plan))
    agent = make_agent(plan)
    # A run's own checkpoint replaces the agent, so resuming does not need the other folder.
    if config["start_from"] and not has_checkpoint(config["resume"]):
        warm_start(plan, agent, clock)
    stages, frontier = make_stages(plan), make_frontier(plan)
    buffer = make_buffer(plan, agent, stages)
    if frontier:
        stages["goals"].curriculum = frontier.relabel
    demonstrations = add_demonstrations(plan, agent, buffer)
    learner = Learner(
        agent,
        buffer,
        demonstrations,
        bool(config["actor_sampler"] or config["actor_goals"]),
        clock,
        plan.cores - 1,
        **config["learning"] | ({"updates_per_step": 1, "warmup_steps": 0} if plan.dataset else {}),
    )
    evaluator = make_evaluator(plan, agent, cleanup)
    collector, best = make_collector(plan, agent, buffer, frontier, clock, cleanup), BestPolicy(evaluator)
    saved: dict[str, Stateful] = {
        "clock": clock,
        "buffer": ReadOnly(buffer, checksum(plan.dataset)) if plan.dataset else buffer,
        "learner": learner,
        **({"frontier": frontier} if frontier else {}),
        "collector": collector,
    }
    saved |= {"best": best} if demonstrations is None else {"best": best, "demonstrations": demonstrations}
    if config["waypoints"]:
        evaluator.policy.waypoints = make_waypoints(plan)
        saved["waypoints"] = Tensors(evaluator.policy.waypoints)
    watchdog = Watchdog(plan.value_range, relabelling=stages["goals"].needs_task)
    return Parts(plan, clock, buffer, collector, learner, evaluator, best, watchdog, frontier, saved)


def make_callbacks(
    parts: Parts, run: Run, folder: RunFolder, board: Board, own: Sequence[Callback], cleanup: ExitStack
) -> list[Callback]:
    """Checkpoints come last, so that they hold what the other callbacks did."""
    config, task = parts.plan.config, parts.plan.description.task
    console = cleanup.enter_context(closing(Console(run.steps, parts.plan.budget, run.clock.unit)))
    callbacks: list[Callback] = [FrontierMap(board, parts.frontier)] if parts.frontier else []
    callbacks += [Metrics(run), console, parts.watchdog, parts.best]
    if config["films"]["every"]:
        callbacks.append(Videos(board, run.steps, **config["films"]))
    if config["selector"] and task:
        callbacks.append(GoalMap(board, parts.learner, parts.buffer, task))
    if parts.plan.description.single_instance and isinstance(parts.collector, Collector):
        callbacks.append(RestartAfterEvaluation(parts.collector))
    return [*callbacks, *own, Checkpoints(folder, parts.saved, **config["checkpoints"])]


@dataclass
class RestartAfterEvaluation(Callback):
    """Where evaluation shares training's only instance, it has cut short the training episode."""

    collector: Collector

    def on_evaluation(self, run: Run, score: Score) -> None:
        self.collector.restart()
