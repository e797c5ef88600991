"""Films of the policy in TensorBoard, as training goes on."""

import subprocess
import sys
from pathlib import Path

from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from herl.agents.policy import Policy
from herl.errors import require

PATIENCE_SECONDS = 300


class Films:
    """Films in another process, so that no fault of a graphics driver can end the run. Training waits for it.

    Args:
        every: Film at the first evaluation after each so many environment steps. None: never.
        episodes: Episodes in a film. All films show the same ones.
    """

    def __init__(
        self, policy: Policy, folder: Path, first_step: int, every: int | None = None, episodes: int = 1
    ) -> None:
        self.policy, self.folder, self.every, self.episodes = policy, folder, every, episodes
        self._previous = first_step

    @staticmethod
    def check(every: int | None, episodes: int) -> None:
        require(every is None or every > 0, "films.every must be at least 1, or null for no films.")
        require(episodes > 0, "films.episodes must be at least 1.")

    def __call__(self, board: SummaryWriter, steps: int) -> None:
        previous, self._previous = self._previous, steps
        if not self.every or steps // self.every == previous // self.every:
            return
        copy, film = self.folder / "filmed.pt", self.folder / "films" / f"{steps}.gif"
        self.policy.save(copy)
        command = [sys.executable, "-m", "herl", "eval", str(copy), f"--video={film}"]
        command += [f"--episodes={self.episodes}", f"--video-episodes={self.episodes}"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        finally:
            copy.unlink()
        if done.returncode:
            raise RuntimeError(done.stderr.strip() or f"filming ended with status {done.returncode}")
        image = Summary.Image(encoded_image_string=film.read_bytes())
        board._get_file_writer().add_summary(Summary(value=[{"tag": "eval/film", "image": image}]), steps)
