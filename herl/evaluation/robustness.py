"""Policies' scores along each perturbation, as a table and a plot."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from herl.core.figures import literal, save_figure
from herl.envs.perturbation.physics import NothingToPerturbError
from herl.envs.perturbation.settings import Perturbations
from herl.errors import require
from herl.evaluation.rollout import Score
from herl.evaluation.summary import NORMAL_QUANTILE, wilson_interval

LEVELS: dict[str, Sequence[float]] = {
    "action_delay": (0, 1, 2, 3),
    "action_noise": (0, 0.1, 0.2, 0.4),
    "observation_noise": (0, 0.002, 0.005, 0.01, 0.02),
    "mass": (0.5, 1, 2),
    "friction": (0.5, 1, 2),
    "actuator_gain": (0.5, 1, 2),
}
"""What is tried unless the user gives levels."""


class Point(NamedTuple):
    """The success rate, or the mean return if the environment reports no success, and its 95% interval."""

    measure: str
    mean: float
    low: float
    high: float


Report = dict[str, dict[float, dict[str, Point]]]
"""By the perturbation, its level, and the policy's name."""


def measure(
    scorers: Mapping[str, Callable[[Perturbations], Score]],
    levels: Mapping[str, Sequence[float]],
    fixed: Perturbations,
) -> Report:
    """Vary one perturbation at a time, on top of `fixed`. With no `levels`, every other one that applies."""

    @cache
    def points(perturb: Perturbations) -> dict[str, Point]:
        found = {name: _point(scorer(perturb)) for name, scorer in scorers.items()}
        means = ", ".join(f"{point.mean:.2f}" for point in found.values())
        print(f"{str(perturb) or 'unperturbed'}: {means}", file=sys.stderr, flush=True)
        return found

    report: Report = {}
    for key, values in (levels or {key: LEVELS[key] for key in LEVELS if key not in fixed.active}).items():
        try:
            report[key] = {value: points(replace(fixed, **{key: value})) for value in values}  # type: ignore[arg-type]
        except NothingToPerturbError:
            if levels or not report:
                raise
            print(f"perturb.{key} is left out, because the environment has nothing for it.", file=sys.stderr)
    require(
        report, "Nothing is left to vary. Give a perturbation several levels, as in perturb.mass=0.5,1,2."
    )
    return report


def _point(score: Score) -> Point:
    if not np.isnan(score.success_rate):
        return Point("success", score.success_rate, *wilson_interval(score.success_rate, score.episodes))
    mean, radius = score.returns.mean(), NORMAL_QUANTILE * score.returns.std() / score.episodes**0.5
    return Point("return", mean, mean - radius, mean + radius)


def to_rows(report: Report) -> list[dict[str, str]]:
    return [
        {"perturbation": key, "level": f"{level:g}"}
        | {f"{point.measure} of {name}": f"{point.mean:.2f}" for name, point in points.items()}
        for key, curve in report.items()
        for level, points in curve.items()
    ]


def draw(report: Report, file: Path) -> None:
    """One panel for each perturbation, and in it one curve for each policy."""
    from matplotlib.figure import Figure

    columns = min(len(report), 3)
    rows = -(-len(report) // columns)
    figure = Figure(figsize=(1 + 3.6 * columns, 0.6 + 2.8 * rows), layout="constrained")
    for index, (key, curve) in enumerate(report.items()):
        panel, levels = figure.add_subplot(rows, columns, 1 + index), sorted(curve)
        names, lines = list(curve[levels[0]]), []
        for name in names:
            measures, means, lows, highs = zip(*(curve[level][name] for level in levels), strict=True)
            lines += panel.plot(levels, means, "o-")
            panel.fill_between(levels, lows, highs, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
        panel.set(xlabel=f"perturb.{key}", ylabel=measures[0])
        if key == "action_delay":
            panel.set_xticks(levels)
        if measures[0] == "success":
            panel.set_ylim(-0.02, 1.02)
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.3)
    figure.legend(lines, [literal(name) for name in names], loc="outside lower center", frameon=False)
    save_figure(figure, file)
