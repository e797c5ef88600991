"""The training loop."""

from dataclasses import dataclass
from typing import Literal

from herl.agents.policy import POLICY_FILE
from herl.evaluation.evaluator import Evaluator, Score
from herl.training.checkpoints import Checkpoints
from herl.training.clock import Stopwatch
from herl.training.collector import Collecting
from herl.training.learner import Learner
from herl.training.logging import Reporter
from herl.training.signals import StopRequest

Status = Literal["running", "solved", "finished", "interrupted"]


@dataclass
class Trainer:
    """Runs finished parts until the task is solved, the budget is spent or a signal asks it to stop."""

    collector: Collecting
    learner: Learner
    evaluator: Evaluator
    checkpoints: Checkpoints
    reporter: Reporter
    stopwatch: Stopwatch
    total_steps: int
    stop_at_success: float | None

    def run(self, stop: StopRequest) -> Status:
        collector, every = self.collector, self.evaluator.every
        status: Status = "running" if collector.steps < self.total_steps else "finished"
        while status == "running":
            before = collector.steps
            with self.stopwatch("acting"):
                collector.begin_step()
            # The simulators run meanwhile. Updates never see the step under way, so timing changes nothing.
            self.learner.learn(before, collector.stride)
            with self.stopwatch("collecting"):
                while not collector.finish_step() and not stop.signal:
                    pass
            self.reporter.advance(collector.steps)

            last = collector.steps >= self.total_steps
            evaluating = last or collector.steps // every > before // every
            if evaluating:
                with self.stopwatch("evaluating"):
                    score, solved = self.evaluator.evaluate(collector.steps, self.stop_at_success, last)
                self._report(score)
                status = "solved" if solved else "finished" if last else "running"
            if stop.signal and status == "running":
                status = "interrupted"
            saving = status != "running" or self.checkpoints.is_due(evaluating)
            with self.stopwatch("saving"):
                if evaluating or saving:
                    self.evaluator.policy.save(self.checkpoints.folder.path / POLICY_FILE)
                if saving:
                    self.checkpoints.save()
        return status

    def _report(self, score: Score) -> None:
        metrics = self.collector.metrics() | self.learner.metrics()
        self.reporter.report(self.collector.steps, self.learner.agent.updates, score, metrics)
