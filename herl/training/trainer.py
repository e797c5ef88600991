"""The training loop."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from herl.core import Abandoned, StopRequest
from herl.evaluation.evaluator import Evaluator
from herl.evaluation.statistics import means
from herl.training.callbacks import Callback, Run
from herl.training.clock import Clock
from herl.training.collector import Collector
from herl.training.learner import Learner

OFFLINE_STRIDE = 256
"""The most updates between two calls of the callbacks, in a run without a collector."""
TRAIN_TAGS = {
    "success": "success_rate",
    "ever_success": "ever_success_rate",
    "goal_moved": "goal_moved_share",
}


@dataclass
class Trainer:
    """Collects, learns and evaluates until the task is solved, the budget is spent or it is told to stop.

    Attributes:
        collector: Without one, the agent learns from what the replay already holds, and a step is an update.
        after_step: Work that changes the policy, which must not come between an evaluation and a save.
    """

    collector: Collector | None
    learner: Learner
    evaluator: Evaluator
    callbacks: Sequence[Callback]
    total_steps: int
    after_step: Sequence[Callable[[], None]] = ()
    is_ending: bool = False

    def train(self, run: Run, stop: StopRequest) -> None:
        try:
            self._loop(run, stop)
        except Abandoned as abandoned:
            subjects = abandoned.args
        else:
            return self._end(run)
        # Outside `except`, whose traceback could keep a `waiting_for` open during the save.
        self.give_up(run)
        for subject in subjects:
            print(f"\nGave up waiting for {subject}.", file=sys.stderr)

    def give_up(self, run: Run) -> None:
        """End the run without the step or the evaluation that is under way."""
        self.learner.finish_step()
        if run.status == "running" or self._evaluated_at < run.steps:
            run.status = "interrupted"
        self._end(run)

    def _loop(self, run: Run, stop: StopRequest) -> None:
        clock = run.clock
        is_scored = clock.steps in (0, *(row[clock.column] for row in run.progress))
        self._evaluated_at = clock.steps if is_scored else -1
        if clock.steps >= self.total_steps and run.status == "running":
            run.status = "finished"
        # A stop may have cut short the evaluation of this step.
        stride = self.collector.stride if self.collector else OFFLINE_STRIDE
        is_due = self.evaluator.is_due(max(0, clock.steps - stride), clock.steps)
        if not is_scored and (is_due or run.status == "finished"):
            self._evaluate(run)
        while run.status == "running":
            before = clock.steps
            if self.collector:
                self._collect_and_learn(run.clock, self.collector)
            else:
                self._only_learn(run.clock)
            for work in self.after_step:
                work()
            if clock.steps >= self.total_steps:
                run.status = "finished"
            if run.status == "finished" or self.evaluator.is_due(before, clock.steps):
                self._evaluate(run)
            for callback in self.callbacks:
                callback.on_step(run)
            if stop.signal and run.status == "running":
                run.status = "interrupted"
        # Even at a step that has a score: the callback may have stopped the run for that one's luck.
        if run.status == "stopped":
            self._evaluate(run)

    def _end(self, run: Run) -> None:
        self.is_ending = True
        # A callback that fails must not cost the last checkpoint.
        with ExitStack() as ending:
            for callback in reversed(self.callbacks):
                ending.callback(callback.on_end, run)

    def _collect_and_learn(self, clock: Clock, collector: Collector) -> None:
        with clock.phase("acting"):
            collector.begin_step()
        # Simulating, learning and storing overlap, but none sees the others' results before the next step.
        # So timing changes nothing.
        self.learner.begin_step(clock.steps + collector.stride, collector.stride)
        with clock.phase("collecting"):
            collector.finish_step()
        self.learner.finish_step()

    def _only_learn(self, clock: Clock) -> None:
        # Evaluations and the end fall on exact counts of updates.
        stops = [(clock.updates // every + 1) * every for every in (OFFLINE_STRIDE, self.evaluator.every)]
        self.learner.begin_step(min(*stops, self.total_steps), 0)
        self.learner.finish_step()

    def _evaluate(self, run: Run) -> None:
        with run.clock.phase("evaluating"):
            score, solved = self.evaluator.evaluate(run.steps, last=run.status != "running")
        self._evaluated_at = run.steps
        if solved:
            run.status = "solved"
        metrics = score.metrics()
        if self.collector:
            for name, mean in means(self.collector.episodes).items():
                metrics[f"train/{TRAIN_TAGS.get(name, name)}"] = mean
            self.collector.episodes.clear()
        metrics |= self.learner.metrics()
        run.metrics = {tag: float(value) for tag, value in metrics.items() if not math.isnan(value)}
        for callback in self.callbacks:
            callback.on_evaluation(run, score)
