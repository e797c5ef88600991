"""Each group's final success, and how long it took to reach a threshold."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

import numpy as np

from herl.runs.grouping import StoredRun, has_env_steps

Row = dict[str, str]
MARKUP = re.compile(r"[\\|<&$*`~]|\](?=\()|(?<![^\W_])_")
"""What Markdown would act on. An underscore inside a word, and brackets that make no link, are safe."""


def summarize(groups: Mapping[tuple[str, str], Sequence[StoredRun]], threshold: float) -> list[Row]:
    """A run that never reached the threshold counts as infinitely slow. An unavailable value is empty."""
    rows = []
    unit = "steps" if has_env_steps(run for runs in groups.values() for run in runs) else "updates"
    for (environment, label), runs in groups.items():
        final = np.array([run.progress["eval_success"][-1] for run in runs])
        steps, seconds = (
            np.array([_reached_at(run, x, threshold) for run in runs])
            for x in ("env_steps" if unit == "steps" else "updates", "wall_seconds")
        )
        rows.append(
            {
                "environment": environment,
                "settings": label,
                "runs": str(len(runs)),
                "final success": _number(final.mean(), 2),
                "worst": _number(final.min(), 2),
                "best": _number(final.max(), 2),
                f"reached {threshold:g}": str(np.isfinite(steps).sum()),
                f"median {unit}": _number(np.median(steps), 0),
                "median seconds": _number(np.median(seconds), 1),
            }
        )
    return rows


def _reached_at(run: StoredRun, x: str, threshold: float) -> float:
    """Where the rising curve that best fits the evaluations reaches the threshold.

    The first evaluation above it would be a lucky one. The fit is an isotonic regression, and it crosses a
    level at the point from which the successes exceed that level by most.
    """
    excess = (run.progress["eval_success"] - threshold) * run.progress.get("eval_episodes", 1)
    from_here_on = np.where(np.isnan(excess), -np.inf, excess)[::-1].cumsum()[::-1].round(6)
    return float(run.progress[x][from_here_on.argmax()]) if from_here_on.max() >= 0 else np.inf


def _number(value: float, digits: int) -> str:
    return f"{value:.{digits}f}" if np.isfinite(value) else ""


def to_csv(rows: Sequence[Row]) -> str:
    text = io.StringIO()
    # A spreadsheet would run a cell that begins like a formula.
    lines = [[re.sub(r"^(?=\s*[=+@]|\s*-(?![\d.]+$))", "'", cell) for cell in row.values()] for row in rows]
    csv.writer(text, lineterminator="\n").writerows([list(rows[0]), *lines])
    return text.getvalue()


def to_markdown(rows: Sequence[Row]) -> str:
    lines = [list(rows[0]), *([MARKUP.sub(r"\\\g<0>", cell) or "-" for cell in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)
