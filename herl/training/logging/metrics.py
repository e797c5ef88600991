"""Sends the scalars of each evaluation to the loggers and to `progress.csv`."""

from herl.evaluation.rollout import Score
from herl.runs.progress import ProgressFile
from herl.training.callbacks import Callback, Run


class Metrics(Callback):
    """Also adds the speed and the time in each phase to `run.metrics`, so it precedes the other callbacks."""

    def __init__(self, run: Run) -> None:
        self.progress = ProgressFile(run.run_dir, run.steps, run.clock.column)
        self._previous = (run.steps, run.seconds)

    def on_evaluation(self, run: Run, score: Score) -> None:
        (steps, seconds), self._previous = self._previous, (run.steps, run.seconds)
        if steps == run.steps:  # A resumed run first plays the evaluation that a stop cut short.
            steps, seconds = 0, 0.0
        run.metrics["time/steps_per_second"] = (run.steps - steps) / (run.seconds - seconds)
        run.metrics |= {f"time/{phase}_seconds": spent for phase, spent in run.clock.phases.items()}
        for logger in run.loggers:
            logger(run.metrics, run.steps)
        self.progress.append(run.env_steps, run.updates, run.seconds, score.episodes, run.metrics)
