"""A run's scalars, settings and pictures in TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import SummaryWriter

from herl.core.notice import warn
from herl.core.serialization import remove_leftovers, replacing
from herl.evaluation.rollout import Score
from herl.training.callbacks import Callback, Run

SETTINGS_FILE = "events.out.tfevents.0.settings"
"""TensorBoard shows only the first settings that it reads of a run, and this name sorts before the others."""


class Board:
    """Writes from `first_step` on. What a stopped run wrote after that step is withdrawn."""

    def __init__(self, folder: Path, first_step: int) -> None:
        remove_leftovers(folder / SETTINGS_FILE)
        resumed = any(folder.glob("events.out.tfevents.*"))
        # TensorBoard reads a run's files in the order of their names, which begin with the time in seconds.
        while any(folder.glob(f"events.out.tfevents.{int(time.time())}.*")):
            time.sleep(0.05)
        self.writer = SummaryWriter(str(folder), purge_step=first_step + 1 if resumed else None, flush_secs=5)

    def add_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        for tag, value in scalars.items():
            self.writer.add_scalar(tag, value, step)

    def add_config(self, text: str, settings: Mapping[str, Any], step: int) -> None:
        self.writer.add_text("config", f"```yaml\n{text}```", step)
        cells = {key: each if isinstance(each, int | float) else str(each) for key, each in settings.items()}
        events = Event(file_version="brain.Event:2"), Event(summary=hparams_pb(cells, self.writer.log_dir))
        with replacing(Path(self.writer.log_dir, SETTINGS_FILE)) as partial, partial.open("wb") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())

    def close(self) -> None:
        self.writer.close()


class Picture(Callback):
    """Draws into TensorBoard after each evaluation. One that fails is given up, and the run goes on."""

    name: str
    _failed = False

    def draw(self, run: Run) -> None:
        raise NotImplementedError

    def on_evaluation(self, run: Run, score: Score) -> None:
        try:
            if not self._failed:
                self.draw(run)
        except Exception as error:
            self._failed = True
            warn(f"training goes on without {self.name}: {error}")
