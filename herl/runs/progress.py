"""`progress.csv`: one row for each evaluation."""

import csv
import math
import sys
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from herl.errors import InputError, require
from herl.runs.folder import (
    ENDED,
    PROGRESS_FILE,
    RECORD_FILE,
    has_begun,
    read_record,
    update_record,
    write_text,
)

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
COLUMNS = (*COUNTERS, *TAGS)
NEEDED = {"env_steps", "wall_seconds", "eval_success", "eval_return"}

Row = dict[str, float]


def read_progress(folder: Path) -> list[Row]:
    """A run's rows, with a warning if they are not those that it wrote. An unavailable value is NaN."""
    rows, is_as_written = inspect_progress(folder)
    if not is_as_written:
        print(
            f"Warning: {folder / PROGRESS_FILE} does not match its checksum or length in {RECORD_FILE}. "
            "It was edited, cut off or damaged.",
            file=sys.stderr,
        )
    return rows


def inspect_progress(folder: Path) -> tuple[list[Row], bool]:
    """The rows, and whether they agree with `run.json`. Only values count, not how they are spelt."""
    # A live run appends first and records afterwards, so they are read in the other order.
    record = read_record(folder) if has_begun(folder) else {}
    file = folder / PROGRESS_FILE
    rows = _parse(file) if file.exists() else []
    if "progress_checksum" in record:
        return rows, _checksum(rows[: record.get("progress_rows")]) == record["progress_checksum"]
    if record.get("status") in ENDED and "env_steps" in record:
        return rows, bool(rows) and rows[-1]["env_steps"] == record["env_steps"]
    return rows, True


def _parse(file: Path) -> list[Row]:
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    header, *lines = text.split("\n")
    if lines and lines[-1].count(",") < header.count(","):
        lines.pop()  # It is empty, or a full disk cut it short.
    rows, number = [], 1
    try:
        names = [name.strip() for name in next(csv.reader([header]))]
        if not set(names) >= NEEDED:
            raise ValueError(
                f"it lacks {min(NEEDED - set(names))}, and begins with {header.split(',')[0]!r:.40}"
            )
        for cells in csv.reader(lines):
            number += 1
            if any(map(str.strip, cells)):
                rows.append(_row(names, cells))
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{file} is damaged in line {number}: {error!s:.100}. "
            "Mend it, and save it with commas and decimal points."
        ) from error
    return rows


def _row(names: Sequence[str], cells: Sequence[str]) -> Row:
    require(len(cells) == len(names), f"it has {len(cells)} values for {len(names)} columns")
    row = {name: float(cell.strip() or "nan") for name, cell in zip(names, cells, strict=True) if name}
    require(all(math.isfinite(row.get(name, 0)) for name in COUNTERS), "a count or the time is missing")
    return row


def _checksum(rows: Sequence[Row], checksum: int = 0) -> int:
    for row in rows:
        known = sorted((name, value + 0.0) for name, value in row.items() if not math.isnan(value))
        checksum = zlib.crc32(repr(known).encode(), checksum)
    return checksum


def _cells(row: Mapping[str, float]) -> list[str]:
    formats = dict.fromkeys(COUNTERS, ".0f") | {"wall_seconds": ".2f"}
    values = {name: row.get(name, math.nan) for name in COLUMNS}
    return [format(value, formats.get(name, ".6g")).replace("nan", "") for name, value in values.items()]


def write_progress(folder: Path, rows: Sequence[Row]) -> list[Row]:
    """Replace the file. Returns the rows as they will be read."""
    lines = [_cells(row) for row in rows]
    written = [
        {name: float(cell or "nan") for name, cell in zip(COLUMNS, cells, strict=True)} for cells in lines
    ]
    update_record(folder, progress_rows=len(written), progress_checksum=_checksum(written))
    write_text(folder / PROGRESS_FILE, "".join(",".join(cells) + "\n" for cells in [COLUMNS, *lines]))
    return written


class ProgressFile:
    """Appends rows, after dropping any beyond `first_step` that a stopped run left."""

    def __init__(self, folder: Path, first_step: int, column: str = "env_steps") -> None:
        kept = write_progress(folder, [row for row in read_progress(folder) if row[column] <= first_step])
        self.folder, self._rows, self._checksum = folder, len(kept), _checksum(kept)

    def append(
        self, steps: int, updates: int, seconds: float, episodes: int, scalars: dict[str, float]
    ) -> None:
        counters = dict(zip(COUNTERS, (steps, updates, seconds, episodes), strict=True))
        cells = _cells(counters | {name: scalars[tag] for name, tag in TAGS.items() if tag in scalars})
        with (self.folder / PROGRESS_FILE).open("a", encoding="utf-8") as file:
            file.write(",".join(cells) + "\n")
        self._rows, self._checksum = self._rows + 1, _checksum([_row(COLUMNS, cells)], self._checksum)
        update_record(self.folder, progress_rows=self._rows, progress_checksum=self._checksum)
