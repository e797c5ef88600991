"""Going back to a run's checkpoint without losing a result."""

import shutil
import sys
from itertools import count
from pathlib import Path

from herl.errors import InputError, require
from herl.runs.folder import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    ENDED,
    POLICY_FILES,
    PROGRESS_FILE,
    RECORD_FILE,
    RESULT_FILES,
    WITHDRAWN,
    has_checkpoint,
    read_record,
)
from herl.runs.progress import Row, inspect_progress, write_progress


def require_resumable(folder: Path) -> None:
    """Only a run that never wrote a checkpoint may begin again."""
    record = read_record(folder)
    has_results = record["status"] in ENDED or any((folder / name).exists() for name in POLICY_FILES)
    require(
        has_checkpoint(str(folder)) or not record.get("checkpointed", has_results),
        f"{folder / CHECKPOINT_FILE} is missing, and beginning again would replace the run's policy and "
        "curve. Restore it from a copy, or start a new run in another folder.",
    )


def rewind_results(folder: Path, steps: int, saved: list[Row] | None, column: str = "env_steps") -> None:
    """Keep a copy of results that are ahead of the checkpoint, and mend a damaged curve.

    Args:
        steps: The checkpoint's count of what the curve has in `column`.
        saved: The curve that it holds, if any.
    """
    try:
        rows, is_whole = inspect_progress(folder)
    except InputError as error:
        require(saved is not None, f"{error} Or move it away, to go on without the earlier curve.")
        rows, is_whole = [], False
    reached = max([read_record(folder).get(column, 0), *(row[column] for row in rows)])
    if not is_whole:
        copy = _copy_results(folder)
        write_progress(folder, rows if saved is None else saved)
        outcome = "goes on from what is there" if saved is None else "is restored from the checkpoint"
        print(
            f"Warning: {folder / PROGRESS_FILE} was missing, edited, damaged or not saved with commas. "
            f"The curve {outcome}, and the earlier files are in {copy}.",
            file=sys.stderr,
        )
    elif reached > steps:
        print(
            f"The checkpoint is at step {steps:,}. The results of step {reached:,.0f} are kept in "
            f"{_copy_results(folder)}."
        )


def _copy_results(folder: Path) -> Path:
    """With the config, so that `herl eval` takes the copy like a run."""
    copy = next(path for number in count(1) if not (path := folder / WITHDRAWN / str(number)).exists())
    copy.mkdir(parents=True)
    for name in (*RESULT_FILES, CONFIG_FILE, RECORD_FILE):
        if (folder / name).exists():
            shutil.copyfile(folder / name, copy / name, follow_symlinks=False)
    return copy
