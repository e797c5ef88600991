"""Sends each evaluation to every place that shows it."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import SummaryWriter

from herl.evaluation.evaluator import Score
from herl.runs.progress import ProgressFile
from herl.training.clock import Stopwatch
from herl.training.logging.console import Console
from herl.training.logging.watchdog import Watchdog


class Reporter:
    """Reports a run from `first_step` on. What a stopped run reported after that step is withdrawn."""

    def __init__(
        self, folder: Path, first_step: int, total_steps: int, stopwatch: Stopwatch, watchdog: Watchdog
    ) -> None:
        self.stopwatch, self.watchdog = stopwatch, watchdog
        self.progress = ProgressFile(folder, first_step)
        resumed = any(folder.glob("events.out.tfevents.*"))
        # TensorBoard reads a run's files in the order of their names, which begin with the time in seconds.
        while any(folder.glob(f"events.out.tfevents.{int(time.time())}.*")):
            time.sleep(0.05)
        self.board = SummaryWriter(str(folder), purge_step=first_step + 1 if resumed else None)
        self.console = Console(first_step, total_steps)
        self.pictures: dict[str, Callable[[SummaryWriter, int], None]] = {}
        """What to draw after each evaluation, by the name that a warning gives it."""
        self._previous = (first_step, stopwatch.seconds)

    def show_config(self, text: str, settings: dict[str, Any], step: int) -> None:
        self.board.add_text("config", f"```yaml\n{text}```", step)
        cells = {key: each if isinstance(each, int | float) else str(each) for key, each in settings.items()}
        self.board._get_file_writer().add_summary(hparams_pb(cells, self.board.log_dir), step)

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
        for name, draw in list(self.pictures.items()):
            try:
                draw(self.board, steps)
            except Exception as error:
                del self.pictures[name]
                self.console.warn(f"training goes on without {name}: {error}")

    def close(self) -> None:
        self.console.close()
        self.board.close()
