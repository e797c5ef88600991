"""A run's scalars, settings, maps of goals and videos in TensorBoard."""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from torch.utils.tensorboard import SummaryWriter

from herl.agents.policy.file import POLICY_FILE
from herl.core import Array, require, waiting_for, warn
from herl.evaluation.diagnosis import EpisodeOutcome
from herl.evaluation.rollout import Score
from herl.training.callbacks import Callback, Run

MAP_CELLS, PIXELS_PER_CELL = 48, 6
BLUE, ORANGE, GREY = (0.2, 0.55, 0.9), (1.0, 0.5, 0.0), (0.4, 0.4, 0.4)
VIDEO_TIMEOUT_SECONDS = 300


class Board:
    """Writes from `first_step` on. TensorBoard hides what a stopped run had written after that step."""

    def __init__(self, folder: Path, first_step: int) -> None:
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
        self.add_summary(hparams_pb(cells, self.writer.log_dir), step)

    def add_summary(self, summary: Summary, step: int) -> None:
        self.writer._get_file_writer().add_summary(summary, step)


class Picture(Callback):
    """Draws into TensorBoard after each evaluation. If drawing fails, the run goes on without it."""

    name: str
    _failed = False

    def draw(self, run: Run, score: Score) -> None:
        raise NotImplementedError

    def on_evaluation(self, run: Run, score: Score) -> None:
        try:
            if not self._failed:
                self.draw(run, score)
        except Exception as error:
            self._failed = True
            warn(f"training goes on without {self.name}: {error}")


class MapView:
    """A square around points [N, E] and a margin, along the two coordinates in which they vary most."""

    def __init__(self, points: Array, margin: float) -> None:
        self.axes = np.sort(np.resize(np.argsort(-points.var(axis=0)), 2))
        low, high = points[:, self.axes].min(axis=0), points[:, self.axes].max(axis=0)
        self.centre, self.radius = (low + high) / 2, (high - low).max() / 2 + margin

    def draw(self, layers: Iterable[tuple[Array, tuple[float, float, float], Array | None]]) -> Array:
        """An RGB image [H, W, 3] in [0, 1]. A layer has points [N, E], a colour, and weights [N] or None.

        Each layer is a histogram over the earlier ones. It is opaque in its fullest cell.
        """
        image, bounds = np.ones((MAP_CELLS, MAP_CELLS, 3)), [(-self.radius, self.radius)] * 2
        for points, colour, weights in layers:
            x, y = (points[:, self.axes] - self.centre).T
            counts = np.histogram2d(-y, x, MAP_CELLS, bounds, weights=weights)[0][..., None]
            opacity = np.where(counts > 0, 0.25 + 0.75 * np.sqrt(counts / (counts.max() or 1)), 0)
            image += opacity * (colour - image)
        return image.repeat(PIXELS_PER_CELL, axis=0).repeat(PIXELS_PER_CELL, axis=1)


class SuccessMap(Picture):
    """The goals of the latest evaluations' episodes: blue where they succeeded, and orange where not."""

    name = "the map of successes"

    def __init__(self, board: Board) -> None:
        self.board, self._recent = board, deque[EpisodeOutcome](maxlen=100)

    def draw(self, run: Run, score: Score) -> None:
        self._recent += score.outcomes
        goals = np.array([each.goal for each in self._recent])
        won = np.array([each.kind == "success" for each in self._recent])
        view = MapView(goals, margin=0.05 * np.ptp(goals, axis=0).max() or 1.0)
        image = view.draw([(goals[won], BLUE, None), (goals[~won], ORANGE, None)])
        self.board.writer.add_image("eval/success_map", image, run.steps, dataformats="HWC")


class Videos(Picture):
    """Runs `herl eval --video` in another process, so that no fault of a graphics driver can end the run."""

    name = "videos"

    def __init__(self, board: Board, first_step: int, every: int, episodes: int) -> None:
        self.board, self.every, self.episodes, self._previous = board, every, episodes, first_step
        # The user's modules and files must be found even if a callback changes the current folder.
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._launch = partial(subprocess.run, cwd=Path.cwd(), env=variables, capture_output=True, text=True)

    def draw(self, run: Run, score: Score) -> None:
        previous, self._previous = self._previous, run.steps
        if run.steps // self.every == previous // self.every:
            return
        found = (run.policy.environment or {}).get("found", {})
        require(not found.get("single_instance"), "they need a second instance, and this one is live.")
        policy, video = run.run_dir / POLICY_FILE, run.run_dir / "films" / f"{run.steps}.gif"
        run.policy.save(policy)
        command = [sys.executable, "-P", "-m", "herl", "eval", str(policy), f"--video={video}"]
        command += [f"--episodes={self.episodes}", f"--video-episodes={self.episodes}"]
        with waiting_for("a video"):
            done = self._launch(command, timeout=VIDEO_TIMEOUT_SECONDS)
        if done.returncode:
            raise RuntimeError(done.stderr.strip() or f"rendering ended with status {done.returncode}")
        image = Summary.Image(encoded_image_string=video.read_bytes())
        self.board.add_summary(Summary(value=[{"tag": "eval/film", "image": image}]), run.steps)
