"""Learning curves: the mean over a group's runs, with an interval."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from herl.core.figures import literal, require_drawable, save_figure
from herl.core.types import Array
from herl.runs.grouping import StoredRun

RESAMPLES = 2000
AXIS_LABELS = {
    "env_steps": "environment steps",
    "wall_seconds": "seconds",
    "eval_success": "success rate",
    "eval_return": "return",
    "eval_distance": "final distance to the goal",
}


def mean_curve(runs: Sequence[StoredRun], x: str, y: str) -> tuple[Array, Array, Array, Array]:
    """Positions, and at each the mean and the two ends of its 95% bootstrap interval over the runs.

    A run that has ended keeps its last value, or the mean would fall whenever a good run stops. One that has
    not ended counts only as far as it got.
    """
    positions = np.unique(np.concatenate([run.progress[x] for run in runs]))
    values = np.array(
        [
            np.interp(positions, run.progress[x], run.progress[y], np.nan, None if run.ended else np.nan)
            for run in runs
        ]
    )
    begun = positions >= max(run.progress[x][0] for run in runs)
    kept = begun & ~np.isnan(values).all(axis=0)
    summaries = np.array([_bootstrap(column[~np.isnan(column)]) for column in values.T[kept]]).reshape(-1, 3)
    return positions[kept], *summaries.T


def _bootstrap(values: Array) -> tuple[float, float, float]:
    # The same draws at every position keep the band smooth.
    means = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    return values.mean(), *np.percentile(means, [2.5, 97.5])


def draw(groups: Mapping[tuple[str, str], Sequence[StoredRun]], x: str, y: str, file: Path) -> None:
    """One panel for each environment, and in it one curve for each group."""
    require_drawable(file)
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    environments = list(dict.fromkeys(environment for environment, _ in groups))
    labels = list(dict.fromkeys(label for _, label in groups))
    columns = min(len(environments), 3)
    rows = -(-len(environments) // columns)
    legend_lines = sum(1 + len(label) // 50 for label in labels)
    figure = Figure(figsize=(1 + 5 * columns, rows * (3.6 + 0.17 * legend_lines)), layout="constrained")
    panels = {name: figure.add_subplot(rows, columns, 1 + index) for index, name in enumerate(environments)}
    for (environment, label), runs in groups.items():
        panel, index = panels[environment], labels.index(label)
        positions, mean, low, high = mean_curve(runs, x, y)
        count = f"{len(runs)}\N{NO-BREAK SPACE}run{'s' * (len(runs) > 1)}"
        style = f"C{index % 10}{('-', '--', ':')[index // 10 % 3]}{'o' * (len(positions) == 1)}"
        text = textwrap.fill(f"{label} ({count})" if label else count, 64)
        panel.plot(positions, mean, style, label=literal(text))
        panel.fill_between(positions, low, high, color=f"C{index % 10}", alpha=0.2, linewidth=0)
    for environment, panel in panels.items():
        panel.set(
            title=literal(environment),
            xlabel=AXIS_LABELS.get(x, x),
            ylabel=literal(AXIS_LABELS.get(y, y)),
            xlim=(0, None),
        )
        if y.endswith("success"):
            panel.set_ylim(-0.02, 1.02)
        panel.xaxis.set_major_formatter(EngFormatter(sep=""))
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.3)
        panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), frameon=False, fontsize="small")
    save_figure(figure, file)
