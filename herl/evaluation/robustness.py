"""Policies' scores along each perturbation, as a table and a plot."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from herl.core import require, warn
from herl.core.figures import Panel, draw_panels
from herl.envs.perturbations import NothingToPerturbError, Perturbations
from herl.evaluation.rollout import Score
from herl.evaluation.statistics import NORMAL_QUANTILE, wilson_interval

LEVELS: dict[str, Sequence[float]] = {
    "action_delay": (0, 1, 2, 3),
    "action_noise": (0, 0.1, 0.2, 0.4),
    "observation_noise": (0, 0.002, 0.005, 0.01, 0.02),
    "mass": (0.5, 1, 2),
    "friction": (0.5, 1, 2),
    "actuator_gain": (0.5, 1, 2),
}
"""The levels that are tried unless the user gives some."""


class Point(NamedTuple):
    """The success rate, or the mean return if the environment reports no success, and its 95% interval."""

    measure: str
    mean: float
    low: float
    high: float


Report = dict[str, dict[float, dict[str, Point]]]
"""Points by the perturbation, then its level, then the policy's name."""


def measure(
    scorers: Mapping[str, Callable[[Perturbations], Score]],
    levels: Mapping[str, Sequence[float]],
    fixed: Perturbations,
) -> Report:
    """Vary one perturbation at a time, on top of `fixed`. Without `levels`, vary all that apply."""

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
            warn(f"perturb.{key} is left out, because the environment has nothing that it could change.")
    require(report, "Nothing is left to vary. Give a perturbation several levels: perturb.mass=0.5,1,2.")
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
    panels = []
    for key, by_level in report.items():
        levels = sorted(by_level)
        first = by_level[levels[0]]
        curves = {(name, name): np.array([(x, *by_level[x][name][1:]) for x in levels]).T for name in first}
        panels.append(Panel("", f"perturb.{key}", next(iter(first.values())).measure, curves, levels))
    draw_panels(panels, file)
