"""Finding runs, and grouping those that differ only by their seed."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from herl.core.types import Array
from herl.errors import InputError, require, suggest
from herl.runs.folder import RECORD_FILE, WITHDRAWN, has_begun, has_ended, printable, read_record
from herl.runs.progress import read_progress

UNLABELLED = ("seed", "run_dir", "resume", "env.id", "tracking.wandb", "tracking.mlflow")
LONGEST_LABEL, LONGEST_VALUE = 80, 40
Label = tuple[tuple[str, str], ...]
"""Keys with their values as text."""


@dataclass(frozen=True)
class StoredRun:
    settings: dict[str, Any]
    """By dotted key, with each group's option under the group's name."""
    progress: dict[str, Array]
    """The columns of `progress.csv`."""
    ended: bool
    """Whether it solved its task, spent its budget or was stopped by a callback."""


def has_env_steps(runs: Iterable[StoredRun]) -> bool:
    """False if all of them learned from a dataset."""
    return any(run.progress["env_steps"].any() for run in runs)


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """The run folders at or below the paths, each once. Other programs' folders are left out."""
    folders: dict[Path, Path] = {}
    for path in paths:
        found = [file.parent for file in sorted(path.expanduser().rglob(RECORD_FILE))]
        found = [each for each in found if each == path.expanduser() or not _is_withdrawn(each)]
        found = list(filter(_has_record, found))
        require(found, f"There is no run in {path}. Give a run's folder, or a folder that holds runs.")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def _is_withdrawn(folder: Path) -> bool:
    return folder.parent.name == WITHDRAWN and has_begun(folder.parent.parent)


def _has_record(folder: Path) -> bool:
    try:
        read_record(folder)
    except InputError as error:
        print(f"Warning: a folder is left out. {printable(str(error))}", file=sys.stderr)
        return False
    return True


def read_run(folder: Path, settings: dict[str, Any]) -> StoredRun | None:
    """None if it has not been evaluated yet."""
    rows = read_progress(folder)
    if not rows:
        return None
    progress = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return StoredRun(settings, progress, has_ended(folder))


def group_runs(runs: Sequence[StoredRun], keys: Sequence[str] = ()) -> dict[tuple[str, str], list[StoredRun]]:
    """Runs by their environment and a label of these keys' values, or else of all that differ."""
    known = {key for run in runs for key in run.settings}
    for key in keys:
        require(key in known, f"No run has the setting '{key}'. {suggest(key, known)}")
    values = defaultdict(set)
    for key in known:
        for run in runs:
            values[_peers(key, run)].add(_spell(run.settings.get(key)))
    by_environment: dict[str, dict[Label, list[StoredRun]]] = defaultdict(dict)
    for run in runs:
        shown = keys or [
            key for key in run.settings if key not in UNLABELLED and len(values[_peers(key, run)]) > 1
        ]
        label = tuple((key, _spell(run.settings.get(key))) for key in shown)
        # A config that was saved again may list its keys in another order.
        labelled = by_environment[run.settings["env.id"]]
        labelled.setdefault(next((each for each in labelled if set(each) == set(label)), label), []).append(
            run
        )
    groups = {
        (printable(environment), printable(text)): members
        for environment, labelled in by_environment.items()
        for text, members in zip(_texts(list(labelled)), labelled.values(), strict=True)
    }
    return dict(sorted(groups.items(), key=lambda group: _natural_order(" ".join(group[0]))))


def _peers(key: str, run: StoredRun) -> tuple[str, str, str]:
    """Environments and options bring their own values, so only runs that share them are compared."""
    group, dot, _ = key.partition(".")
    return key, run.settings["env.id"], _spell(run.settings.get(group)) if dot else ""


def _texts(labels: Sequence[Label]) -> list[str]:
    """In full where that is short, and otherwise with a few keys that suffice to tell the labels apart."""
    texts = [" ".join(f"{key}={value}" for key, value in label) for label in labels]
    if max(map(len, texts)) <= LONGEST_LABEL:
        return texts
    settings = [dict(label) for label in labels]
    keys, texts = _telling_keys(settings), []
    for label in settings:
        words = [f"{key}={_shorten(label[key])}" for key in keys if key in label]
        text = " ".join(words) + f" and {len(label) - len(words)} more" * (len(words) < len(label))
        texts.append(f"{text} ({len(texts) + 1})" if text in texts else text)
    return texts


def _telling_keys(labels: Sequence[dict[str, str]]) -> list[str]:
    def told_apart(keys: Sequence[str]) -> int:
        return len({tuple(label.get(key) for key in keys) for label in labels})

    # The options of groups say most about a run, and its budget says least.
    values = {key: value for label in labels for key, value in label.items()}
    chosen = [key for key, value in values.items() if "." not in key and value.isidentifier()][:2]
    candidates = sorted(values, key=lambda key: key == "total_steps")
    while not chosen or told_apart(chosen) < len(labels):
        chosen.append(max(candidates, key=lambda key: told_apart([*chosen, key])))
    return chosen


def _shorten(text: str) -> str:
    half = LONGEST_VALUE // 2
    return text if len(text) <= LONGEST_VALUE else f"{text[: half - 3]}...{text[-half:]}"


def _spell(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _natural_order(text: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]
