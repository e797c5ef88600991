"""The files of one run."""

import json
import re
import sys
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from herl.core import machine, serialization
from herl.core.types import StateDict
from herl.errors import InputError, require
from herl.runs.migrations import CHECKPOINT, CONFIG
from herl.tasks.task import Task

CONFIG_FILE, RECORD_FILE, PROGRESS_FILE = "config.yaml", "run.json", "progress.csv"
CHECKPOINT_FILE, LOCK_FILE = "checkpoint/state.npz", ".lock"
BEST_POLICY_FILE = "best_policy.pt"
POLICY_FILES = ("policy.pt", BEST_POLICY_FILE)
RESULT_FILES = (*POLICY_FILES, PROGRESS_FILE)
WITHDRAWN = "withdrawn"
"""The subfolder for copies of results that resuming replaces by earlier ones."""
ENDED = ("solved", "finished", "stopped")
STATUSES = (*ENDED, "running", "interrupted", "failed")
_FIELD_TYPES = {
    "run_id": str,
    "chosen": list,
    "recipe": str,
    "versions": dict,
    "tracker_ids": dict,
    "config": str,
    "env_steps": int,
    "progress_rows": int,
}


def claim_fresh_path(subject: str, here: Path = Path()) -> Path:
    """Make a new folder under `runs/`, also when several processes ask in the same second."""
    name = re.findall(r"[\w-]+", subject)[-1]
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{name}"
    for attempt in count(1):
        path = here / "runs" / (stem if attempt == 1 else f"{stem}_{attempt}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if not path.exists():
                raise
        else:
            break
    return path


def require_no_run(path: Path) -> None:
    """Raise if the folder holds a run. One that was killed before it wrote its record may be replaced."""
    require(
        not any(map(Path.is_file, [path, *path.parents])), f"{path} cannot be made: a file is in the way."
    )
    require(
        not holds_run(path),
        f"{path} already holds a run. Continue it with resume={path}, or choose another run_dir.",
    )
    require(
        not (path / PROGRESS_FILE).exists()
        and ((path / LOCK_FILE).exists() or not (path / CONFIG_FILE).exists()),
        f"{path} holds a {CONFIG_FILE} or {PROGRESS_FILE} of its own. Choose another run_dir.",
    )


def read_record(path: Path) -> dict[str, Any]:
    """The content of a run's `run.json`."""
    file = path / RECORD_FILE
    require(
        file.is_file(), f"{path} is not a run folder: it has no {RECORD_FILE}. Runs are usually under runs/."
    )
    damaged = f"{file} is damaged or was not written by herl. Restore it from a copy of the run."
    try:
        record = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(damaged) from error
    require(isinstance(record, dict) and "format_version" in record, damaged)
    CONFIG.check(record["format_version"], file)
    require(record.get("status") in STATUSES, damaged)
    require(all(isinstance(record.get(key, kind()), kind) for key, kind in _FIELD_TYPES.items()), damaged)
    return dict(record)


def update_record(path: Path, **fields: Any) -> None:
    """Add fields to `run.json`."""
    record = read_record(path) if has_begun(path) else {"checkpointed": False}
    write_text(path / RECORD_FILE, json.dumps(record | fields, indent=2) + "\n")


def warn_of_changed_versions(path: Path) -> None:
    now = machine.versions()
    for name, then in read_record(path).get("versions", {}).items():
        if now.get(name) != then:
            print(
                f"Warning: by its {RECORD_FILE}, this run was made with {printable(f'{name} {then}')}, "
                f"but {now.get(name, 'none')} is installed.",
                file=sys.stderr,
            )


def printable(text: str) -> str:
    """Stored text with its line breaks and a terminal's control characters spelt out."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def has_begun(path: Path) -> bool:
    return (path / RECORD_FILE).is_file()


def holds_run(path: Path) -> bool:
    """Whether it holds a run, or what is left of one."""
    return any((path / name).exists() for name in (RECORD_FILE, CHECKPOINT_FILE, *POLICY_FILES))


def has_ended(path: Path) -> bool:
    """Whether the folder holds a run that was solved, spent its budget or was stopped by a callback."""
    return has_begun(path) and read_record(path).get("status") in ENDED


def has_checkpoint(path: str | None) -> bool:
    return path is not None and (Path(path) / CHECKPOINT_FILE).exists()


def write_text(file: Path, text: str) -> None:
    with serialization.replacing(file) as partial:
        partial.write_text(text, encoding="utf-8")


class RunFolder:
    """A run's folder, which this process alone may write while it is inside `with`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / LOCK_FILE, blocking=False)

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"Another process is training in {self.path}. Wait for it, or stop it."
            ) from None
        for name in (CONFIG_FILE, RECORD_FILE, CHECKPOINT_FILE, *RESULT_FILES):
            serialization.remove_leftovers(self.path / name)
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def write_config(self, text: str) -> None:
        write_text(self.path / CONFIG_FILE, text)

    def record(self, **fields: Any) -> None:
        """Add fields to `run.json`, once `config.yaml` has today's format."""
        update_record(self.path, format_version=CONFIG.version, **fields)

    def write_checkpoint(self, state: StateDict) -> None:
        serialization.write(self.path / CHECKPOINT_FILE, CHECKPOINT, state)
        update_record(self.path, checkpointed=True)

    def read_checkpoint(self, task: Task | None = None) -> StateDict | None:
        """None if the run has not written one yet. Continuing an older one needs its training task."""
        file = self.path / CHECKPOINT_FILE
        return serialization.read(file, CHECKPOINT, task) if file.exists() else None
