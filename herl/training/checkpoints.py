"""When a run is saved."""

from collections.abc import Mapping
from time import perf_counter

from herl.agents.policy import POLICY_FILE
from herl.core.types import Stateful
from herl.evaluation.rollout import Score
from herl.runs.folder import RunFolder
from herl.training.callbacks import Callback, Run

MOST_TIME_SHARE = 0.02
"""Checkpoints are spaced so that they take at most this share of a run."""


class Checkpoints(Callback):
    """Saves the policy after each evaluation, and all parts after the first, by the clock and at the end."""

    def __init__(self, folder: RunFolder, parts: Mapping[str, Stateful], every_seconds: float) -> None:
        self.folder, self.parts, self.every_seconds = folder, parts, every_seconds
        self._due: float | None = None

    def on_evaluation(self, run: Run, score: Score) -> None:
        self._due = self._due or perf_counter()
        with run.clock.phase("saving"):
            run.policy.save(run.run_dir / POLICY_FILE)

    def on_step(self, run: Run) -> None:
        if run.status == "running" and self._due and perf_counter() >= self._due:
            self._save(run)

    def on_end(self, run: Run) -> None:
        self._save(run)

    def _save(self, run: Run) -> None:
        begun = perf_counter()
        with run.clock.phase("saving"):
            run.policy.save(run.run_dir / POLICY_FILE)
            self.folder.write_checkpoint({name: part.state_dict() for name, part in self.parts.items()})
        ended = perf_counter()
        self._due = ended + max(self.every_seconds, (ended - begun) / MOST_TIME_SHARE)
