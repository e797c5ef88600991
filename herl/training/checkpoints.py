"""When a run is saved, and how it is restored."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from time import perf_counter

from herl.agents.policy import POLICY_FILE, NetworkNeededError, Policy, load_policy
from herl.agents.policy.comparison import network_differences
from herl.core.types import StateDict, Stateful
from herl.errors import InputError, require
from herl.evaluation.rollout import Score
from herl.replay import ReplayBuffer
from herl.runs.folder import CHECKPOINT_FILE, CONFIG_FILE, RunFolder
from herl.runs.progress import inspect_progress
from herl.runs.recovery import rewind_results
from herl.tasks.task import Task
from herl.training.callbacks import Callback, Run
from herl.training.clock import Clock

MOST_TIME_SHARE = 0.02
"""Checkpoints are spaced so that they take at most this share of a run."""


class Checkpoints(Callback):
    """Saves the policy after each evaluation, and all parts after the first, by the clock and at the end."""

    def __init__(self, folder: RunFolder, parts: Mapping[str, Stateful], every_seconds: float) -> None:
        self.folder, self.parts, self.every_seconds = folder, parts, every_seconds
        is_resumed = (folder.path / CHECKPOINT_FILE).exists()
        self._due = perf_counter() + every_seconds if is_resumed else None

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
            self.folder.write_checkpoint(self._state())
        ended = perf_counter()
        self._due = ended + max(self.every_seconds, (ended - begun) / MOST_TIME_SHARE)

    def _state(self) -> StateDict:
        state: StateDict = {
            name: part.state_dict(copy=False) if isinstance(part, ReplayBuffer) else part.state_dict()
            for name, part in self.parts.items()
        }
        with suppress(InputError):  # A damaged curve must not cost the checkpoint.
            state["progress"], _ = inspect_progress(self.folder.path)
        return state


def restore(
    folder: RunFolder, parts: Mapping[str, Stateful], task: Task | None, policy: Policy, clock: Clock
) -> None:
    """Continue from the folder's checkpoint, and mend from it what is damaged. Without one, begin again."""
    state, path = folder.read_checkpoint(task), folder.path
    if state is None:
        return rewind_results(path, 0, None, clock.column)
    misfit = f"{path / CONFIG_FILE} does not fit {path / CHECKPOINT_FILE}"
    advice = "Undo the edit or damage, or start a new run."
    differences, is_whole = [], True
    try:
        differences = network_differences(policy.network, load_policy(path).network)
    except InputError as error:
        is_whole = isinstance(error, NetworkNeededError)
    require(not differences, f"{misfit}: {'; '.join(differences)}. {advice}")
    try:
        for name, part in parts.items():
            part.load_state_dict(state[name])
    except InputError:
        raise
    except (LookupError, ValueError, RuntimeError) as error:
        raise InputError(f"{misfit}: the {name} differs. {advice}") from error
    rewind_results(path, clock.steps, state.get("progress"), clock.column)
    if not is_whole:
        policy.save(path / POLICY_FILE)
        print(
            f"Warning: {path / POLICY_FILE} was missing or damaged. It is rebuilt from the checkpoint.",
            file=sys.stderr,
        )
