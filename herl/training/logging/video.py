"""Videos of the policy in TensorBoard, as training goes on."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from tensorboard.compat.proto.summary_pb2 import Summary

from herl.core.waiting import waiting_for
from herl.errors import require
from herl.training.callbacks import Run
from herl.training.logging.tensorboard import Board, Picture

PATIENCE_SECONDS = 300


class Videos(Picture):
    """Renders in another process, so that no fault of a graphics driver can end the run. Training waits."""

    name = "videos"

    def __init__(self, board: Board, first_step: int, every: int, episodes: int) -> None:
        self.board, self.every, self.episodes, self._previous = board, every, episodes, first_step
        # The user's modules and files stay where they are, even if a callback changes the folder.
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        self._launch = partial(subprocess.run, cwd=Path.cwd(), env=variables, capture_output=True, text=True)

    def draw(self, run: Run) -> None:
        previous, self._previous = self._previous, run.steps
        if run.steps // self.every == previous // self.every:
            return
        found = (run.policy.environment or {}).get("found", {})
        require(not found.get("single_instance"), "they need a second instance, and this one is live.")
        copy, video = run.run_dir / "filmed.pt", run.run_dir / "films" / f"{run.steps}.gif"
        run.policy.save(copy)
        command = [sys.executable, "-P", "-m", "herl", "eval", str(copy), f"--video={video}"]
        command += [f"--episodes={self.episodes}", f"--video-episodes={self.episodes}"]
        try:
            with waiting_for("a video"):
                done = self._launch(command, timeout=PATIENCE_SECONDS)
        finally:
            copy.unlink()
        if done.returncode:
            raise RuntimeError(done.stderr.strip() or f"rendering ended with status {done.returncode}")
        image = Summary.Image(encoded_image_string=video.read_bytes())
        summary = Summary(value=[{"tag": "eval/film", "image": image}])
        self.board.writer._get_file_writer().add_summary(summary, run.steps)
