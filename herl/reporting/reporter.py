"""Sends each evaluation to every place that shows it."""

import math
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from herl.evaluation import Score
from herl.reporting.console import Console
from herl.reporting.progress import ProgressFile
from herl.reporting.watchdog import Watchdog
from herl.stopwatch import Stopwatch


class Reporter:
    """Reports a run from `first_step` on. What a stopped run reported after that step is withdrawn."""

    def __init__(
        self, folder: Path, first_step: int, total_steps: int, stopwatch: Stopwatch, watchdog: Watchdog
    ) -> None:
        self.stopwatch, self.watchdog = stopwatch, watchdog
        self.progress = ProgressFile(folder, first_step)
        resumed = any(folder.glob("events.out.tfevents.*"))
        self.board = SummaryWriter(str(folder), purge_step=first_step + 1 if resumed else None)
        self.console = Console(first_step, total_steps)
        self._previous = (first_step, stopwatch.seconds)

    def show_config(self, text: str, step: int) -> None:
        self.board.add_text("config", f"```yaml\n{text}```", step)

    def advance(self, steps: int) -> None:
        self.console.advance(steps)

    def report(self, steps: int, updates: int, score: Score, metrics: dict[str, float]) -> None:
        seconds = self.stopwatch.seconds
        speed = (steps - self._previous[0]) / (seconds - self._previous[1])
        self._previous = (steps, seconds)
        scalars = {
            "eval/success_rate": score.success_rate,
            "eval/return": score.returns.mean(),
            "eval/final_distance": score.distance.mean(),
            **metrics,
            "time/steps_per_second": speed,
            **{f"time/{phase}_seconds": spent for phase, spent in self.stopwatch.phases.items()},
        }
        scalars = {tag: float(value) for tag, value in scalars.items() if not math.isnan(value)}
        for tag, value in scalars.items():
            self.board.add_scalar(tag, value, steps)
        self.board.flush()
        self.progress.append(steps, updates, seconds, score.episodes, scalars)
        self.console.show(steps, score, speed)
        for warning in self.watchdog.inspect(updates, scalars):
            self.console.warn(warning)

    def close(self) -> None:
        self.console.close()
        self.board.close()
