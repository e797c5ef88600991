"""The files of one run. Its record, `run.json`, holds its status and where it came from."""

import json
import re
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from herl.core import InputError, StateDict, machine, require, serialization, warn
from herl.runs.migrations import CHECKPOINT, CONFIG
from herl.tasks.task import Task

CONFIG_FILE, RECORD_FILE, PROGRESS_FILE = "config.yaml", "run.json", "progress.csv"
CHECKPOINT_FILE, LOCK_FILE, BEST_POLICY_FILE = "checkpoint/state.npz", ".lock", "best_policy.pt"
POLICY_FILES = ("policy.pt", BEST_POLICY_FILE)
SMALL_FILES = (CONFIG_FILE, RECORD_FILE, PROGRESS_FILE, *POLICY_FILES)
WITHDRAWN = "withdrawn"
"""The subfolder for copies of results that resuming replaces by those of the checkpoint."""
ENDED = ("solved", "finished", "stopped")
_RECORD_TYPES = {"chosen": list, "versions": dict, "tracker_ids": dict, "env_steps": int, "updates": int}


def claim_fresh_path(subject: str, here: Path = Path()) -> Path:
    """Make a new folder under `runs/`, also when several processes ask in the same second."""
    name = re.findall(r"[\w-]+", subject)[-1]
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{name}"
    (here / "runs").mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        with suppress(FileExistsError):
            (path := here / "runs" / (stem if attempt == 1 else f"{stem}_{attempt}")).mkdir()
            break
    return path


def require_no_run(path: Path) -> None:
    """Raise if the folder holds a run. One that was killed before it wrote its record may be replaced."""
    has_file_above = any(map(Path.is_file, [path, *path.parents]))
    require(not has_file_above, f"{path} cannot be made: a file is in the way.")
    require(not holds_run(path), f"{path} already holds a run. Give resume={path}, or another run_dir.")
    has_foreign_config = (path / CONFIG_FILE).exists() and not (path / LOCK_FILE).exists()
    is_in_use = has_foreign_config or (path / PROGRESS_FILE).exists()
    require(not is_in_use, f"{path} has its own {CONFIG_FILE} or {PROGRESS_FILE}. Choose another run_dir.")


def require_resumable(path: Path) -> None:
    """Raise if the run has lost its checkpoint. Only a run that never wrote one may begin again."""
    warn_of_changed_versions(path)
    # The first release did not record this, so the results of its runs tell.
    had_one = read_record(path).get("checkpointed", has_ended(path) or any(path.glob("*policy.pt")))
    require(
        has_checkpoint(str(path)) or not had_one,
        f"{path / CHECKPOINT_FILE} is missing, and beginning again would replace the run's policy and "
        "curve. Restore it from a copy, or start a new run in another folder.",
    )


def read_record(path: Path) -> dict[str, Any]:
    file = path / RECORD_FILE
    require(file.is_file(), f"{path} is not a run folder: it has no {RECORD_FILE}. Look under runs/.")
    damaged = f"{file} is damaged or was not written by herl. Restore it from a copy of the run."
    try:
        record = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(damaged) from error
    require(isinstance(record, dict) and "format_version" in record, damaged)
    CONFIG.check(record["format_version"], file)
    require(record.get("status") in (*ENDED, "running", "interrupted", "failed"), damaged)
    require(all(isinstance(record.get(key, kind()), kind) for key, kind in _RECORD_TYPES.items()), damaged)
    return dict(record)


def update_record(path: Path, /, **fields: Any) -> None:
    record = read_record(path) if has_begun(path) else {"checkpointed": False}
    write_text(path / RECORD_FILE, json.dumps(record | fields, indent=2) + "\n")


def warn_of_changed_versions(path: Path) -> None:
    installed = machine.versions()
    for name, version in read_record(path).get("versions", {}).items():
        if installed.get(name) != version:
            then, now = printable(f"{name} {version}"), installed.get(name, "none")
            warn(f"by its {RECORD_FILE}, this run was made with {then}, but {now} is installed.")


def printable(text: str) -> str:
    """Escape line breaks and a terminal's control characters in text that comes from a stored file."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def has_begun(path: Path) -> bool:
    return (path / RECORD_FILE).is_file()


def holds_run(path: Path) -> bool:
    """Whether the folder holds a run, or what is left of one."""
    return any((path / name).exists() for name in (RECORD_FILE, CHECKPOINT_FILE, *POLICY_FILES))


def has_ended(path: Path) -> bool:
    """Whether the folder holds a run that was solved, spent its budget or was stopped by a callback."""
    return has_begun(path) and read_record(path)["status"] in ENDED


def has_checkpoint(path: str | None) -> bool:
    return path is not None and (Path(path) / CHECKPOINT_FILE).exists()


def write_text(file: Path, text: str) -> None:
    with serialization.replacing(file) as partial:
        partial.write_text(text, encoding="utf-8")


class RunFolder:
    """A run's folder. Inside `with`, a lock keeps other processes from writing it."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, FileLock(path / LOCK_FILE, blocking=False)

    def __enter__(self) -> Self:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"Another process is training in {self.path}. Wait, or stop it.") from None
        for name in (*SMALL_FILES, CHECKPOINT_FILE):
            serialization.remove_leftovers(self.path / name)
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def begin(self, config: str, record: dict[str, Any]) -> None:
        """Write `config.yaml`, and only then `run.json`, which marks that as today's format."""
        write_text(self.path / CONFIG_FILE, config)
        update_record(self.path, **record | {"format_version": CONFIG.version})

    def write_checkpoint(self, state: StateDict) -> None:
        serialization.write(self.path / CHECKPOINT_FILE, CHECKPOINT, state)
        update_record(self.path, checkpointed=True)

    def read_checkpoint(self, task: Task | None = None) -> StateDict | None:
        """None if the run has not written one yet. Migrating an older one needs the run's training task."""
        file = self.path / CHECKPOINT_FILE
        return serialization.read(file, CHECKPOINT, task) if file.exists() else None
