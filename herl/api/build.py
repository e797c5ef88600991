"""The parts of a run, put together."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from threadpoolctl import threadpool_limits

from herl.agents import Agent
from herl.api.plan import make_plan, relabels
from herl.building.agent import make_agent
from herl.building.collecting import make_collector, make_evaluator
from herl.building.plan import Plan
from herl.building.replay import make_buffer
from herl.building.starting import inherit_networks
from herl.config import Config
from herl.core import InputError, RunError, Stateful
from herl.core.threads import end_pool
from herl.envs.inspection.recalling import remember
from herl.evaluation.evaluator import MARGIN, Evaluator
from herl.evaluation.rollout import Score
from herl.recipe.rules import FULL_CLONING
from herl.replay import ReplayBuffer
from herl.runs.folder import RunFolder, has_checkpoint, read_record
from herl.tasks.corrections import Corrections, corrections_of
from herl.training.best_policy import BestPolicy
from herl.training.callbacks import Callback, Run
from herl.training.checkpoints import Checkpoints
from herl.training.clock import Clock
from herl.training.collector import Collector, Sink
from herl.training.learner import Learner
from herl.training.logging.reports import Console, Metrics, Watchdog
from herl.training.logging.tensorboard import Board, SuccessMap, Videos
from herl.training.stalls import Stalls
from herl.training.trainer import Trainer


@dataclass
class Parts:
    """What a run consists of before it has a folder."""

    plan: Plan
    clock: Clock
    buffer: ReplayBuffer
    collector: Collector | None
    learner: Learner
    evaluator: Evaluator
    best: BestPolicy
    saved: dict[str, Stateful]
    """What a checkpoint holds, in the order in which it is restored."""


def assemble(config: Config, cleanup: ExitStack, started: float | None = None) -> Parts:
    """Build everything but the callbacks. `started` is when the run began, by `perf_counter`."""
    plan = make_plan(config)
    config, clock = plan.config, Clock(started, is_offline=bool(plan.dataset))
    for line in filter(None, (*plan.description.findings, plan.chosen.reason)):
        print(line)
    cleanup.callback(end_pool)
    # After each of NumPy's small products, its idle threads would spin on the cores that the run needs.
    cleanup.enter_context(threadpool_limits(plan.learner_threads, "blas"))
    torch.set_num_threads(plan.learner_threads)
    agent = make_agent(plan)
    # A run's own checkpoint replaces the agent, so resuming does not need the other folder.
    if config.start_from and not has_checkpoint(config.resume):
        inherit_networks(plan, agent, clock)
    buffer = make_buffer(plan, agent)
    sink: Sink = buffer
    for extension in plan.extensions:
        sink = extension.wrap_sink(sink)
    for extension in plan.extensions:
        extension.add_episodes(sink, buffer, agent)
    learner, evaluator = _make_learner(plan, agent, buffer, clock), make_evaluator(plan, agent, cleanup)
    policy, best = evaluator.policy, BestPolicy(evaluator)
    values = config.updated({"env.kwargs": config.env_kwargs}).to_dict()
    policy.environment = remember(values, plan.environment, config.is_live, plan.value_range)
    collector = None if clock.is_offline else make_collector(plan, agent, sink, clock, cleanup)
    saved: dict[str, Stateful] = {"clock": clock, "buffer": buffer, "learner": learner}
    saved |= {"corrections": corrections_of(plan.description.task), "evaluator": evaluator, "best": best}
    for extension in plan.extensions:
        extension.add_saved(saved)
    # Restoring the collector may begin new episodes, which read all the other parts.
    if collector:
        saved["collector"] = collector
    return Parts(plan, clock, buffer, collector, learner, evaluator, best, saved)


def _make_learner(plan: Plan, agent: Agent, buffer: ReplayBuffer, clock: Clock) -> Learner:
    config, settings = plan.config, dict(plan.config.learning)
    if clock.is_offline:
        settings |= {"updates_per_step": 1, "warmup_steps": 0}
    blocks = {name: sample for each in plan.extensions for name, sample in each.other_blocks().items()}
    if "demonstrations" not in blocks and agent.traits.imitates:
        raise InputError("agent.cloning needs episodes to imitate. Set demonstrations.path.")
    if config.actor_sampler or config.actor_goals:
        blocks = {"actor_block": partial(buffer.sample, channel="actor"), **blocks}
    return Learner(agent, buffer, blocks, clock, plan.cores - 1, **settings)


def make_trainer(
    parts: Parts, run: Run, folder: RunFolder, board: Board, own: Sequence[Callback], cleanup: ExitStack
) -> Trainer:
    """The training loop with herl's callbacks, and then the user's `own`."""
    plan, config, task = parts.plan, parts.plan.config, parts.plan.description.task
    console = Console(run.steps, plan.budget, run.clock.unit)
    cleanup.callback(console.bar.close)
    callbacks = [callback for each in plan.extensions for callback in each.callbacks(board)]
    callbacks += [Metrics(run), console, Watchdog(relabels(config)), parts.best]
    # Under noise, or with a script that never failed, withdrawing its help would only lose the skill.
    if parts.collector and not config.perturbations.active and config.agent.get("cloning", 0) < FULL_CLONING:
        chosen, target = read_record(folder.path).get("chosen", ()), config.stop_at_success or 0.95
        callbacks.append(Stalls(run, chosen, target - MARGIN, config.evaluation.episodes))
    if config.films.every:
        callbacks.append(Videos(board, run.steps, **dict(config.films)))
    if task and plan.description.success_key:
        callbacks.append(SuccessMap(board))
    if plan.description.single_instance and parts.collector:
        callbacks.append(RestartAfterEvaluation(parts.collector))
    if relabels(config):
        callbacks.append(StopAtFault(corrections_of(task)))
    # Checkpoints come last, so that they hold what the other callbacks did.
    callbacks += [*own, Checkpoints(folder, parts.saved, config.checkpoints.every_seconds)]
    after_step = [each.after_step for each in plan.extensions]
    return Trainer(parts.collector, parts.learner, parts.evaluator, callbacks, plan.budget, after_step)


@dataclass
class RestartAfterEvaluation(Callback):
    """Begins new training episodes after an evaluation has used the environment's only instance."""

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
