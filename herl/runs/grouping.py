"""Finding runs, and grouping those that differ only by their seed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from herl.core.types import Array
from herl.errors import InputError, require, suggest
from herl.runs.folder import PROGRESS_FILE, RECORD_FILE, has_ended
from herl.runs.progress import read_progress

UNLABELLED = ("seed", "run_dir", "resume", "env.id", "tracking.wandb", "tracking.mlflow")


@dataclass(frozen=True)
class Run:
    settings: dict[str, Any]
    """By dotted key, with each group's option under the group's name."""
    progress: dict[str, Array]
    """The columns of `progress.csv`."""
    ended: bool
    """Whether it solved its task or spent its budget."""


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """The run folders at or below the paths, each once."""
    folders: dict[Path, Path] = {}
    for path in paths:
        found = [file.parent for file in sorted(path.expanduser().rglob(RECORD_FILE))]
        require(found, f"There is no run in {path}. Give a run's folder, or a folder that holds runs.")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def read_run(folder: Path, settings: dict[str, Any]) -> Run | None:
    """None if it has not been evaluated yet."""
    try:
        rows = read_progress(folder) if (folder / PROGRESS_FILE).exists() else []
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{folder / PROGRESS_FILE} is damaged. Restore it, or leave this run out."
        ) from error
    if not rows:
        return None
    progress = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return Run(settings, progress, has_ended(folder))


def group_runs(runs: Sequence[Run], keys: Sequence[str] = ()) -> dict[tuple[str, str], list[Run]]:
    """Runs by their environment and a label of these keys' values, or else of all that differ."""
    known = {key for run in runs for key in run.settings}
    for key in keys:
        require(key in known, f"No run has the setting '{key}'. {suggest(key, known)}")
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        shown = keys or [key for key in run.settings if key not in UNLABELLED and _differs(key, run, runs)]
        label = " ".join(f"{key}={_spell(run.settings.get(key))}" for key in shown)
        groups.setdefault((run.settings["env.id"], label), []).append(run)
    return dict(sorted(groups.items(), key=lambda group: _natural_order(" ".join(group[0]))))


def _differs(key: str, run: Run, runs: Sequence[Run]) -> bool:
    """Environments and options bring their own values, so only runs that share them are compared."""
    shared = {"env.id", key.partition(".")[0]} - {key}
    peers = [
        other for other in runs if all(other.settings.get(each) == run.settings.get(each) for each in shared)
    ]
    return any(other.settings.get(key) != run.settings[key] for other in peers)


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _natural_order(text: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
