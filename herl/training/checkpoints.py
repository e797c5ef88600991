"""Saving a run, and going back to its checkpoint without losing a result."""

import math
import shutil
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from time import perf_counter

from herl.agents import Policy
from herl.agents.policy.comparison import network_differences
from herl.agents.policy.file import POLICY_FILE, NetworkNeededError, read_policy_file
from herl.core import InputError, Stateful, require, warn
from herl.evaluation.rollout import Score
from herl.replay import ReplayBuffer
from herl.runs.folder import CHECKPOINT_FILE, CONFIG_FILE, SMALL_FILES, WITHDRAWN, RunFolder, read_record
from herl.runs.progress import Row, read_progress, write_progress
from herl.tasks.task import Task
from herl.training.callbacks import Callback, Run
from herl.training.clock import Clock

MOST_TIME_SHARE = 0.02
"""Checkpoints are spaced so that they take at most this share of a run's time."""


class Checkpoints(Callback):
    """Saves the policy after each evaluation, and the whole run after the first, by time and at the end."""

    def __init__(self, folder: RunFolder, parts: Mapping[str, Stateful], every_seconds: float) -> None:
        self.folder, self.parts, self.every_seconds = folder, parts, every_seconds
        self._due = perf_counter() + every_seconds if (folder.path / CHECKPOINT_FILE).exists() else None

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
            state = {
                name: part.state_dict(copy=False) if isinstance(part, ReplayBuffer) else part.state_dict()
                for name, part in self.parts.items()
            }
            self.folder.write_checkpoint({**state, "progress": run.progress})
        ended = perf_counter()
        self._due = ended + max(self.every_seconds, (ended - begun) / MOST_TIME_SHARE)


def restore(
    folder: RunFolder, parts: Mapping[str, Stateful], task: Task | None, policy: Policy, clock: Clock
) -> None:
    """Load the checkpoint into the parts, and repair damaged results from it. Without one, begin again."""
    state, path = folder.read_checkpoint(task), folder.path
    if state is None:
        return _rewind_results(path, [], clock)
    misfit = f"{path / CONFIG_FILE} does not fit {path / CHECKPOINT_FILE}"
    advice = "Undo the edit or damage, or start a new run."
    try:
        differences, is_intact = network_differences(policy.network, read_policy_file(path).network), True
    except InputError as error:
        differences, is_intact = [], isinstance(error, NetworkNeededError)
    require(not differences, f"{misfit}: {'; '.join(differences)}. {advice}")
    try:
        for name, part in parts.items():
            part.load_state_dict(state[name])
    except InputError:
        raise
    except (LookupError, ValueError, RuntimeError) as error:
        raise InputError(f"{misfit}: the {name} differs. {advice}") from error
    _rewind_results(path, state["progress"], clock)
    if not is_intact:
        policy.save(path / POLICY_FILE)
        warn(f"{path / POLICY_FILE} was missing or damaged. It is rebuilt from the checkpoint.")


def _rewind_results(path: Path, saved: list[Row] | None, clock: Clock) -> None:
    """Take the curve back to the clock's step. `saved` is the checkpoint's copy of it, if that has one."""
    try:
        rows = read_progress(path)
    except InputError as error:
        require(saved is not None, f"{error} Or move it away, to go on without the earlier curve.")
        rows = None
    if rows is None or (saved and _known_values(rows[: len(saved)]) != _known_values(saved)):
        rows, copy = saved or [], _withdraw_results(path)
        warn(f"progress.csv was edited or damaged, so the checkpoint restores it. A copy is in {copy}.")
    elif max([read_record(path).get(clock.column, 0), *(row[clock.column] for row in rows)]) > clock.steps:
        copy = _withdraw_results(path)
        print(f"The checkpoint is at {clock.unit} {clock.steps:,}. The later results are kept in {copy}.")
    write_progress(path, [row for row in rows if row[clock.column] <= clock.steps])


def _known_values(rows: Sequence[Row]) -> list[Row]:
    """The rows without NaN, which never compares as equal."""
    return [{name: value for name, value in row.items() if not math.isnan(value)} for row in rows]


def _withdraw_results(path: Path) -> Path:
    """Copy the policies and the curve to a new subfolder, with all that `herl eval` needs of a run."""
    copy = next(each for number in count(1) if not (each := path / WITHDRAWN / str(number)).exists())
    copy.mkdir(parents=True)
    for name in SMALL_FILES:
        if (path / name).exists():
            shutil.copyfile(path / name, copy / name, follow_symlinks=False)
    return copy
