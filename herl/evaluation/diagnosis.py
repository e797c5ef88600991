"""Why a policy fails: how each episode ended, and what sets the failures apart from the successes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from herl.core import Array, Episode, GoalTask
from herl.geometry import distance

ADVICE = {
    "crashed": "Make a crash cost more than the steps that it saves, or lower actions.scale.",
    "arrived and left": "Raise agent.action_penalty or env.strictness.",
    "never touched": "Train longer, name the effector with task.effector, or give demonstrations.path.",
    "dropped": "Train longer, or raise agent.action_penalty.",
    "too slow": "Lower agent.action_penalty, raise replay.gamma, or train anew with a longer time limit.",
    "stopped short": "Train longer. Goals that lie far away also need curriculum=frontier.",
}
"""What to try for each kind of failure. An episode is of the first kind that fits it."""
FALL = 0.2
"""A body with a pose that ends this many metres below both its start and its goal has fallen."""
LEAST_EVIDENCE = 16
"""A split needs this chi-squared statistic. Chance gives the best of a dozen features about 10."""


class EpisodeOutcome(NamedTuple):
    """One scored episode. Its goals are flat, and in the environment's own units."""

    seed: int
    kind: str
    """"success", a key of `ADVICE`, "failed" without goals, or "unknown" if no success is reported."""
    start: Array
    goal: Array
    path: Array
    """[at most 64, G] the achieved goals, from the first to the last."""
    steps: int
    total_reward: float
    final_distance: float
    change: float
    """The mean over the steps of the greatest change of one number of the action, in its own units."""


def outcome_of(
    seed: int, episode: Episode, statistics: Mapping[str, float], task: GoalTask | None
) -> EpisodeOutcome:
    _, achieved, desired = episode.states
    kind = {1: "success", 0: "failed"}.get(statistics["success"], "unknown")  # type: ignore[call-overload]
    if kind == "failed" and task:
        points, size = task.embed(achieved), achieved.shape[1]
        gaps = distance(points, task.embed(desired))
        # What lies still at first is taken for an object, and the third number of its goal for its height.
        is_object = size == 3 == points.shape[1] and distance(points[1], points[0]) < 0.02 * gaps[0]
        height = achieved[:, 2] if is_object else np.zeros(1)
        fell = size == 7 != points.shape[1] and achieved[-1, 2] < min(achieved[0, 2], desired[0, 2]) - FALL
        fits = {
            "crashed": episode.terminated,
            "arrived and left": statistics["ever_success"] and not fell,
            "never touched": distance(points, points[0]).max() < 0.1 * gaps[0],
            "dropped": fell or height.max() - max(height[0], height[-1]) > 0.25 * gaps[0],
            "too slow": gaps[-1] < 0.9 * gaps[int(0.8 * (len(gaps) - 1))],
        }
        kind = next((name for name in fits if fits[name]), "stopped short")
    changes = np.abs(np.diff(episode.action.reshape(len(episode.action), -1).astype(float), axis=0)).max(1)
    path = achieved[np.linspace(0, len(achieved) - 1, min(len(achieved), 64)).astype(int), :64]
    figures = statistics["return"], statistics.get("distance", np.nan), changes.sum() / max(len(changes), 1)
    start, goal = path[0], desired[0, :64].copy()
    return EpisodeOutcome(seed, kind, start, goal, path, len(episode.action), *map(float, figures))


def explain_failures(outcomes: Sequence[EpisodeOutcome]) -> list[str]:
    """Sentences on the kinds of failure, on the simplest split, and on what to try."""
    kinds = Counter(each.kind for each in outcomes if each.kind in ADVICE).most_common()
    if not kinds:
        return []
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds)
    advice = f"What may help against '{kinds[0][0]}': {ADVICE[kinds[0][0]]}"
    return [f"The failures among {len(outcomes)} episodes: {counts}.", *_simplest_split(outcomes), advice]


def _simplest_split(outcomes: Sequence[EpisodeOutcome]) -> list[str]:
    """The one threshold, on one number of the start or the goal, that best tells failures from successes."""
    starts, goals = np.array([each.start for each in outcomes]), np.array([each.goal for each in outcomes])
    names = "xyz" if goals.shape[1] <= 3 else [f"number {index}" for index in range(goals.shape[1])]
    features = {"the distance from the start to the goal": distance(starts, goals)}
    for part, values in {"goal": goals, "start": starts}.items():
        features |= {f"the {part}'s {name}": column for name, column in zip(names, values.T, strict=False)}
    won, splits = np.array([each.kind == "success" for each in outcomes]), []
    for name, values in features.items():
        levels = np.unique(values.round(4))
        for threshold in ((levels[1:] + levels[:-1]) / 2)[:: 1 + len(levels) // 500]:
            above = values > threshold
            if min(won.sum(), (~won).sum()) >= 5 and 5 <= above.sum() <= len(won) - 5:
                splits.append((len(won) * np.corrcoef(above, won)[0, 1] ** 2, name, threshold))
    if not splits or max(splits)[0] < LEAST_EVIDENCE:
        return []
    _, name, threshold = max(splits)
    above = features[name] > threshold
    side, worse = ("above", above) if won[above].mean() < won[~above].mean() else ("below", ~above)
    where = f"Where {name} is {side} {threshold:.3g}"
    if (name, side) == ("the goal's z", "above") and starts[:, 2].max() < threshold:
        where = f"For goals in the air, where {name} is {side} {threshold:.3g}"
    there, elsewhere = (f"{won[part].sum()} of {part.sum()}" for part in (worse, ~worse))
    return [f"{where}, {there} succeed. Of the others, {elsewhere} do."]
