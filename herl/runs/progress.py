"""`progress.csv`, the learning curve of a run, with one row for each evaluation."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

from herl.core import InputError, require, warn
from herl.runs.folder import ENDED, PROGRESS_FILE, has_begun, read_record, write_text

COUNTERS = ("env_steps", "updates", "wall_seconds", "eval_episodes")
TAGS = {
    "eval_success": "eval/success_rate",
    "eval_return": "eval/return",
    "eval_distance": "eval/final_distance",
    "train_success": "train/success_rate",
    "q": "value/q",
    "critic_loss": "loss/critic",
    "rewarded_share": "replay/rewarded_share",
}
"""The further columns, and the TensorBoard tag that each one repeats."""
COLUMNS = (*COUNTERS, *TAGS)

Row = dict[str, float]
"""Values by their columns. One that is unavailable is NaN, and empty in the file."""


def make_row(env_steps: int, updates: int, seconds: float, episodes: int, metrics: dict[str, float]) -> Row:
    """The values are rounded here, so that the row is read back exactly as it is."""
    rounded = [float(f"{metrics.get(tag, math.nan):.6g}") for tag in TAGS.values()]
    return dict(zip(COLUMNS, [env_steps, updates, round(seconds, 2), episodes, *rounded], strict=True))


def write_progress(folder: Path, rows: Sequence[Row]) -> None:
    """Replace the whole file. Appending would go wrong if a spreadsheet has saved the file meanwhile."""
    lines = [",".join(f"{row.get(name, math.nan):.15g}" for name in COLUMNS) + "\n" for row in rows]
    write_text(folder / PROGRESS_FILE, ",".join(COLUMNS) + "\n" + "".join(lines).replace("nan", ""))


def read_progress(folder: Path) -> list[Row]:
    """A run's rows in the order of time, even if a spreadsheet has sorted them or saved them its own way."""
    record, file = read_record(folder) if has_begun(folder) else {}, folder / PROGRESS_FILE
    rows = _parse(file) if file.exists() else []
    rows.sort(key=lambda row: [row.get(name, 0) for name in COUNTERS])
    last = rows[-1] if rows else {}
    is_short = any(last.get(name, 0) < record.get(name, 0) for name in ("env_steps", "updates"))
    if is_short and record["status"] in ENDED:
        warn(f"{file} lacks the last rows of its run. Resuming the run restores them from the checkpoint.")
    return rows


def _parse(file: Path) -> list[Row]:
    lines, rows = csv.reader(file.read_text(encoding="utf-8-sig", errors="replace").split("\n")), []
    try:
        names = [name.strip() for name in next(lines)]
        for name in ("env_steps", "wall_seconds", "eval_success", "eval_return"):
            require(name in names, f"it has no column {name}")
        for cells in filter(lambda cells: any(map(str.strip, cells)), lines):
            require(len(cells) == len(names), f"it has {len(cells)} values for {len(names)} columns")
            pairs = zip(names, cells, strict=True)
            row = {name: float(cell.strip() or "nan") for name, cell in pairs if name}
            require(all(math.isfinite(row.get(name, 0)) for name in COUNTERS), "a count or time is missing")
            rows.append(row)
    except (ValueError, csv.Error) as error:
        advice = "Mend it, and save it with commas and decimal points."
        raise InputError(f"{file} is damaged in line {lines.line_num}: {error!s:.100}. {advice}") from error
    return rows
