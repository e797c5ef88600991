"""`herl eval --report`: a table of the scored episodes, and a page that shows why they fail."""

import csv
from collections.abc import Callable, Sequence
from pathlib import Path

import jinja2
import numpy as np

from herl.errors import HerlError, require
from herl.evaluation.diagnosis import EpisodeOutcome, explain_failures

Film = Callable[[list[int], Path], None]
"""Writes a video of the episodes with some seeds."""


def write_report(folder: Path, title: str, text: str, outcomes: Sequence[EpisodeOutcome], film: Film) -> None:
    require(outcomes, "The simulation diverged in every episode's first step. Shorten its time step.")
    _write_table(folder / "episodes.csv", outcomes)
    groups: dict[str, list[EpisodeOutcome]] = {}
    for outcome in sorted(outcomes, key=lambda each: each.final_distance):
        groups.setdefault(outcome.kind, []).append(outcome)
    typical, why_no_videos = {kind: group[len(group) // 2] for kind, group in groups.items()}, ""
    try:
        for kind, outcome in typical.items():
            film([outcome.seed], folder / f"{kind.replace(' ', '_')}.gif")
    except HerlError as error:
        why_no_videos = str(error)
    places = np.concatenate([[each.goal, *each.path] for each in outcomes])
    # The maps look along the numbers of the goal that vary most.
    axes = sorted(np.argsort(-places.var(0))[:3].tolist())
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
    content = {"groups": groups, "typical": typical, "why_no_videos": why_no_videos, "axes": axes}
    content |= {"low": places.min(0), "high": places.max(0), "findings": explain_failures(outcomes)}
    (folder / "index.html").write_text(template.render(content, title=title, summary=text), "utf-8")


def _write_table(file: Path, outcomes: Sequence[EpisodeOutcome]) -> None:
    rows = []
    for each in outcomes:
        success = "" if each.kind == "unknown" else int(each.kind == "success")
        row: dict = {"seed": each.seed, "success": success, "outcome": each.kind, "steps": each.steps}
        row |= {"return": each.total_reward, "distance": each.final_distance, "action_change": each.change}
        parts = {"start": each.start, "goal": each.goal, "end": each.path[-1]}
        rows.append(row | {f"{name}_{at}": value for name in parts for at, value in enumerate(parts[name])})
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([list(rows[0]), *(row.values() for row in rows)])
