"""The parts of a run, put together."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import gymnasium
import torch
from threadpoolctl import threadpool_limits

from herl.agents import Agent
from herl.agents.state import Tensors
from herl.agents.student import StudentSettings
from herl.api.build_agent import learner_threads, make_agent, make_waypoints, warm_start
from herl.api.build_collector import make_collector, make_evaluator, make_frontier
from herl.api.build_replay import (
    add_dataset,
    add_demonstrations,
    make_buffer,
    make_stages,
    make_student_buffers,
)
from herl.api.plan import Plan, make_plan, relabels
from herl.config.objects import given_objects
from herl.config.settings import Config
from herl.core.threads import end_pool
from herl.core.types import Stateful
from herl.curriculum import Frontier
from herl.envs.recalling import remember
from herl.errors import RunError
from herl.evaluation.evaluator import Evaluator
from herl.evaluation.rollout import Score
from herl.replay import ReplayBuffer
from herl.replay.read_only import ReadOnly, checksum
from herl.runs.folder import RunFolder, has_checkpoint
from herl.tasks.corrections import Corrections, corrections_of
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
from herl.training.mapping import Mapping
from herl.training.teaching import TeachingLearner, TwoBuffers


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
    mapping: Mapping | None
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
    both = make_student_buffers(plan, buffer) if plan.description.spec.has_training_only else None
    demonstrations = add_demonstrations(plan, agent, both or buffer)
    add_dataset(plan, agent, both or buffer)
    learner = _make_learner(plan, agent, both or buffer, demonstrations, clock)
    evaluator = make_evaluator(plan, agent, cleanup)
    is_live = isinstance(given_objects.get().get(config["env"]["id"]), gymnasium.Env)
    evaluator.policy.environment = remember(config, plan.description, is_live, plan.value_range)
    waypoints = evaluator.policy.waypoints = make_waypoints(plan)
    collector = make_collector(plan, agent, both or buffer, frontier, waypoints, clock, cleanup)
    best = BestPolicy(evaluator)
    buffers = {"buffer": buffer} | ({"student's buffer": both.student} if both else {})
    saved: dict[str, Stateful] = {
        "clock": clock,
        **{
            name: ReadOnly(each, checksum(plan.dataset)) if plan.dataset else each
            for name, each in buffers.items()
        },
        "learner": learner,
        "corrections": corrections_of(plan.description.task),
        **({"frontier": frontier} if frontier else {}),
        "collector": collector,
        "evaluator": evaluator,
    }
    saved |= {"best": best} if demonstrations is None else {"best": best, "demonstrations": demonstrations}
    mapping = None
    if waypoints is not None:
        saved["waypoints"] = Tensors(waypoints)
        # The buffer of a run with start_from begins empty, so a new map would know less than the old.
        if not (plan.dataset or config["start_from"]):
            mapping = saved["mapping"] = Mapping(waypoints, config["waypoints"], buffer)
    watchdog = Watchdog(plan.value_range, relabelling=stages["goals"].needs_task)
    learner.bounded.append(watchdog)
    return Parts(plan, clock, buffer, collector, learner, evaluator, best, watchdog, frontier, mapping, saved)


def _make_learner(
    plan: Plan,
    agent: Agent,
    buffer: ReplayBuffer | TwoBuffers,
    demonstrations: ReplayBuffer | None,
    clock: Clock,
) -> Learner:
    config = plan.config
    # On a dataset, the clock's steps are updates.
    settings = config["learning"] | ({"updates_per_step": 1, "warmup_steps": 0} if plan.dataset else {})
    rest = demonstrations, bool(config["actor_sampler"] or config["actor_goals"]), clock, plan.cores - 1
    if isinstance(buffer, TwoBuffers):
        student = StudentSettings(**config["student"])
        return TeachingLearner(buffer.student, student, agent, buffer.teacher, *rest, **settings)
    return Learner(agent, buffer, *rest, **settings)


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
    if relabels(config):
        callbacks.append(StopAtFault(corrections_of(task)))
    return [*callbacks, *own, Checkpoints(folder, parts.saved, **config["checkpoints"])]


@dataclass
class RestartAfterEvaluation(Callback):
    """Where evaluation shares training's only instance, it has cut short the training episode."""

    collector: Collector

    def on_evaluation(self, run: Run, score: Score) -> None:
        self.collector.restart()


@dataclass
class StopAtFault(Callback):
    """Ends a run that has turned out to learn wrong things, and fails only once all of it is saved."""

    corrections: Corrections

    def on_step(self, run: Run) -> None:
        if self.corrections.fault:
            run.stop()

    def on_end(self, run: Run) -> None:
        if self.corrections.fault and run.status == "stopped":
            raise RunError(
                f"Training stopped, because {self.corrections.fault}. Then give start_from={run.run_dir}, "
                "which keeps the networks and leaves the wrong rewards behind."
            )
