"""The parts of a run, put together."""

from contextlib import ExitStack
from dataclasses import dataclass

from herl.api.build_agent import make_agent
from herl.api.build_envs import make_collector, make_evaluator
from herl.api.build_replay import add_demonstrations, make_buffer, make_stages
from herl.api.plan import make_plan
from herl.api.warm_start import warm_start
from herl.config.settings import Config
from herl.evaluation.evaluator import Evaluator
from herl.runs.folder import RunFolder
from herl.training.checkpoints import Checkpoints, Stateful
from herl.training.clock import Stopwatch
from herl.training.collector import Collecting
from herl.training.learner import Learner
from herl.training.logging import Reporter
from herl.training.logging.goal_map import GoalMap
from herl.training.logging.video import Films
from herl.training.logging.watchdog import Watchdog
from herl.training.trainer import Trainer


@dataclass
class Parts:
    """What a run consists of before it has a folder."""

    config: Config
    collector: Collecting
    learner: Learner
    evaluator: Evaluator
    watchdog: Watchdog

    def trainer(self, folder: RunFolder, cleanup: ExitStack) -> Trainer:
        config, stopwatch = self.config, self.learner.stopwatch
        saved: dict[str, Stateful] = {"learner": self.learner, "collector": self.collector, "time": stopwatch}
        checkpoints = Checkpoints(folder, saved, **config["checkpoints"])
        checkpoints.restore()
        films = Films(self.evaluator.policy, folder.path, self.collector.steps, **config["films"])
        reporter = Reporter(
            folder.path, self.collector.steps, config["total_steps"], stopwatch, self.watchdog
        )
        cleanup.callback(reporter.close)
        reporter.pictures["films"] = films
        if config["selector"] and self.evaluator.task:
            reporter.pictures["the map of goals"] = GoalMap(self.learner, self.evaluator.task)
        return Trainer(
            self.collector,
            self.learner,
            self.evaluator,
            checkpoints,
            reporter,
            stopwatch,
            config["total_steps"],
            config["stop_at_success"],
        )


def assemble(config: Config, stopwatch: Stopwatch, cleanup: ExitStack) -> Parts:
    # These two are built once there is a folder, but a mistake in them should leave none behind.
    Checkpoints.check(**config["checkpoints"])
    Films.check(**config["films"])
    plan = make_plan(config)
    for finding in plan.description.findings:
        print(finding)
    agent = make_agent(plan)
    warm_start(config, agent)
    stages = make_stages(plan)
    buffer = make_buffer(plan, agent, stages)
    shown = add_demonstrations(plan, agent, buffer)
    learner = Learner(agent, buffer, shown, bool(config["actor_sampler"]), stopwatch, **config["learning"])
    evaluator = make_evaluator(plan, agent, cleanup)
    watchdog = Watchdog(agent.value_range, relabelling=stages["goals"].needs_task)
    return Parts(config, make_collector(plan, agent, buffer, cleanup), learner, evaluator, watchdog)
