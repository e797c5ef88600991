"""Comparing runs, as `herl plot` does: groups that differ only by their seed, their curves and a table."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from herl.core import Array, InputError, require, suggest, user_path, warn
from herl.core.figures import Panel, draw_panels
from herl.runs.folder import RECORD_FILE, WITHDRAWN, has_begun, has_ended, printable, read_record
from herl.runs.progress import read_progress

UNLABELLED = ("seed", "run_dir", "resume", "env.id", "tracking.wandb", "tracking.mlflow")
LONGEST_LABEL = 80
RESAMPLES = 2000
AXIS_LABELS = {
    "env_steps": "environment steps",
    "wall_seconds": "seconds",
    "eval_success": "success rate",
    "eval_return": "return",
    "eval_distance": "final distance to the goal",
}
MARKUP = re.compile(r"[\\|<&$*`~]|\](?=\()|(?<![^\W_])_")
"""What Markdown would act on. An underscore inside a word, and brackets that make no link, are safe."""


@dataclass(frozen=True)
class StoredRun:
    settings: dict[str, Any]
    """The config by dotted keys. The chosen option of a config group, such as `agent`, is under its name."""
    progress: dict[str, Array]
    """The columns of `progress.csv`."""
    ended: bool
    """Whether it solved its task, spent its budget or was stopped by a callback."""


Groups = Mapping[tuple[str, str], Sequence[StoredRun]]
"""Runs by their environment and their label."""


def has_env_steps(runs: Iterable[StoredRun]) -> bool:
    """False if all of the runs learned from a dataset."""
    return any(run.progress["env_steps"].any() for run in runs)


def find_runs(paths: Sequence[Path]) -> list[Path]:
    """The run folders at or below the paths, each once. Other programs' folders are left out."""
    folders: dict[Path, Path] = {}
    for path in map(user_path, paths):
        found = [file.parent for file in sorted(path.rglob(RECORD_FILE)) if _is_run(file.parent, path)]
        require(found, f"There is no run in {path}. Give a run's folder, or a folder that holds runs.")
        folders |= {folder.resolve(): folder for folder in found}
    return list(folders.values())


def _is_run(folder: Path, asked_for: Path) -> bool:
    if folder != asked_for and folder.parent.name == WITHDRAWN and has_begun(folder.parent.parent):
        return False
    try:
        return bool(read_record(folder))
    except InputError as error:
        warn(f"a folder is left out. {printable(str(error))}")
        return False


def read_run(folder: Path, settings: dict[str, Any]) -> StoredRun | None:
    """None if the run has not been evaluated yet."""
    if not (rows := read_progress(folder)):
        return None
    progress = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return StoredRun(settings, progress, has_ended(folder))


def group_runs(runs: Sequence[StoredRun], keys: Sequence[str] = ()) -> Groups:
    """Label each run with its values of `keys`, or else of all keys that differ, and group equal labels."""
    known = dict.fromkeys(key for run in runs for key in run.settings)
    for key in keys:
        require(key in known, f"No run has the setting '{key}'. {suggest(key, known)}")
    values = defaultdict(set)
    for run in runs:
        for key in known:
            values[key, _scope(key, run)].add(_spell(run.settings.get(key)))
    groups = {}
    for environment in {run.settings["env.id"] for run in runs}:
        members = defaultdict(list)
        for run in (each for each in runs if each.settings["env.id"] == environment):
            varied = [key for key in known if key in run.settings and len(values[key, _scope(key, run)]) > 1]
            shown = keys or [key for key in varied if key not in UNLABELLED]
            members[tuple((key, _spell(run.settings.get(key))) for key in shown)].append(run)
        for text, group in zip(_label_texts(list(map(dict, members))), members.values(), strict=True):
            groups[printable(environment), printable(text)] = group
    return dict(sorted(groups.items(), key=lambda group: _natural_order(" ".join(group[0]))))


def _scope(key: str, run: StoredRun) -> tuple[str, str]:
    """`agent.tau`, say, is compared only among runs with the same environment and the same `agent`."""
    group, dot, _ = key.partition(".")
    return run.settings["env.id"], _spell(run.settings.get(group)) if dot else ""


def _label_texts(labels: Sequence[dict[str, str]]) -> list[str]:
    """The labels in full where that is short, and otherwise with a few keys that tell them apart."""
    texts = [" ".join(f"{key}={value}" for key, value in label.items()) for label in labels]
    if max(map(len, texts)) <= LONGEST_LABEL:
        return texts

    def distinct(keys: Sequence[str]) -> int:
        return len({tuple(map(label.get, keys)) for label in labels})

    # The options of config groups say most about a run, so they are tried first.
    values, keys = {key: value for label in labels for key, value in label.items()}, list[str]()
    for key in sorted(values, key=lambda key: "." in key or not values[key].isidentifier()):
        if not keys or distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    texts = []
    for label in labels:
        words = [f"{key}={label[key]}" for key in keys if key in label]
        rest = [f"and {len(label) - len(words)} more"] if len(words) < len(label) else []
        texts.append(" ".join(words + rest))
    return texts


def _spell(value: Any) -> str:
    """A value as it is typed in an override."""
    if isinstance(value, list):
        return f"[{','.join(map(_spell, value))}]"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _natural_order(text: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def mean_curve(runs: Sequence[StoredRun], x: str, y: str) -> Array:
    """[4, n]: the positions, and at each the mean over the runs and the ends of its 95% bootstrap interval.

    A run that has ended keeps its last value, or the mean would fall whenever a good run stops. One that has
    not ended counts only as far as it got.
    """
    positions = np.unique(np.concatenate([run.progress[x] for run in runs]))
    positions = positions[positions >= max(run.progress[x][0] for run in runs)]
    ends = [(run.progress, None if run.ended else np.nan) for run in runs]
    curves = [np.interp(positions, progress[x], progress[y], right=right) for progress, right in ends]
    points = []
    for position, values in zip(positions, np.transpose(curves), strict=True):
        if len(known := values[~np.isnan(values)]):
            # The same draws at every position keep the band smooth.
            means = np.random.default_rng(0).choice(known, (RESAMPLES, len(known))).mean(axis=1)
            points.append([position, known.mean(), *np.percentile(means, [2.5, 97.5])])
    return np.reshape(points, (-1, 4)).T


def draw(groups: Groups, x: str, y: str, file: Path) -> None:
    """One panel for each environment, and in it one curve for each group."""
    curves: dict[str, dict[tuple[str, str], Array]] = defaultdict(dict)
    for (environment, label), runs in groups.items():
        count = f"{len(runs)}\N{NO-BREAK SPACE}{'run' if len(runs) == 1 else 'runs'}"
        curves[environment][label, f"{label} ({count})" if label else count] = mean_curve(runs, x, y)
    x_label, y_label = AXIS_LABELS.get(x, x), AXIS_LABELS.get(y, y)
    draw_panels([Panel(title, x_label, y_label, each) for title, each in curves.items()], file)


def summarize(groups: Groups, threshold: float) -> list[dict]:
    """One row of text for each group. A run that never reached the threshold counts as infinitely slow."""
    rows, is_online = [], has_env_steps(run for runs in groups.values() for run in runs)
    column, unit = ("env_steps", "steps") if is_online else ("updates", "updates")
    for (environment, label), runs in groups.items():
        final = np.array([run.progress["eval_success"][-1] for run in runs])
        steps = [_reached_at(run, column, threshold) for run in runs]
        seconds = [_reached_at(run, "wall_seconds", threshold) for run in runs]
        row = {"environment": environment, "settings": label, "runs": str(len(runs))}
        row["final success"] = _number(final.mean(), 2)
        row["worst"], row["best"] = _number(final.min(), 2), _number(final.max(), 2)
        row[f"reached {threshold:g}"] = str(np.isfinite(steps).sum())
        row[f"median {unit}"] = _number(np.median(steps), 0)
        row["median seconds"] = _number(np.median(seconds), 1)
        rows.append(row)
    return rows


def _reached_at(run: StoredRun, x: str, threshold: float) -> float:
    """Where the rising curve that best fits the evaluations reaches the threshold, or infinity.

    The first evaluation above the threshold may just be lucky. The fit is an isotonic regression, and it
    crosses a level at the point from which the remaining successes exceed that level by most.
    """
    excess = (run.progress["eval_success"] - threshold) * run.progress.get("eval_episodes", 1)
    from_here_on = np.where(np.isnan(excess), -np.inf, excess)[::-1].cumsum()[::-1].round(6)
    return float(run.progress[x][from_here_on.argmax()]) if from_here_on.max() >= 0 else np.inf


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}f}" if np.isfinite(value) else ""


def to_csv(rows: Sequence[dict[str, str]]) -> str:
    text = io.StringIO()
    # A spreadsheet would run a cell that begins like a formula.
    lines = [[re.sub(r"^(?=\s*[=+@]|\s*-(?![\d.]+$))", "'", cell) for cell in row.values()] for row in rows]
    csv.writer(text, lineterminator="\n").writerows([list(rows[0]), *lines])
    return text.getvalue()


def to_markdown(rows: Sequence[dict[str, str]]) -> str:
    lines = [list(rows[0]), *([MARKUP.sub(r"\\\g<0>", cell) or "-" for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
