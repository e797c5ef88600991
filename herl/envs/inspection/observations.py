"""Whether the observation contains either goal, and whether float32 is precise enough for the goals."""

import math
from dataclasses import replace

import numpy as np

from herl.core import Array, spans
from herl.envs.inspection.evidence import Evidence
from herl.envs.inspection.statistics import correlation, is_linear, ranks
from herl.geometry import distance


def blank_leaks(evidence: Evidence) -> None:
    """Find where the observation gives away the desired goal, which would contradict every relabelled goal.

    Those numbers are set to 0 in the evidence, as they will be in training.
    """
    spare, (observation, achieved, _) = evidence.spare, evidence.play.after
    # A goal that never changes is a landmark like any other.
    is_constant = not np.ptp(evidence.play.before.desired_goal[: evidence.unplanted], axis=0).any()
    if spare.overrides.goal_leaks is not None or is_constant:
        return
    for entry, span in spans(spare.spec.observation_entries):
        if entry.is_image and _changes_with_goal(evidence, observation[:, span]).any():
            text = f"{entry.name} shows the desired goal. Relabelling cannot redraw it, so do not draw it"
            spare.note(f"{text}, or set goals=none", "fault")
    vectors = observation[:, : spare.spec.without_images().observation_size]
    if leaks := np.flatnonzero(follows_goal(evidence, vectors)).tolist():
        spare.update(spec=replace(spare.spec, blanked=tuple(leaks)))
        text = f"the observation holds the desired goal, or an offset or distance to it, at indices {leaks}"
        origins = _origins(evidence, vectors[:, leaks])
        vectors[:, leaks] = 0
        if is_linear(origins, np.hstack([vectors, achieved]), 1e-5 * evidence.goals.scale):
            text += ". Relabelling cannot change those, so herl's policy reads them as 0"
            spare.note(text, "warning")
        else:
            text += ", measured from a place that it does not show"
            spare.note(f"{text}. Observe that place instead", "fault")


def _origins(evidence: Evidence, leaks: Array) -> Array:
    """[R, K] for those columns of the leaks [R, C] that are offsets to the goal, where they start from."""
    goal = evidence.play.after.desired_goal
    places = (np.hstack([goal, -goal])[:, None] + leaks[..., None]).reshape(len(goal), -1)
    drifts = [np.ptp(places[rows], axis=0) for rows in evidence.repeats] or [np.inf + places[0]]
    return places[:, np.max(drifts, axis=0) < 1e-5 * evidence.goals.scale]


def _changes_with_goal(evidence: Evidence, values: Array) -> Array:
    """[C] bool: the column of the values [R, C] differs between repeats of a step under other goals."""
    play, changes = evidence.play, np.zeros(values.shape[1], bool)
    # An ending, or a new goal, may change the scene.
    is_comparable = ~play.terminated & (~play.change.desired_goal.any(1) | evidence.goals.do_move)
    for rows in evidence.repeats:
        compared = values[rows[is_comparable[rows]]]
        changes |= (values[rows[0]] == values[rows[-1]]) & (compared != compared[:1]).any(0)
    return changes


def follows_goal(evidence: Evidence, values: Array) -> Array:
    """[C] bool: the column of the values [R, C] depends on the desired goal."""
    follows = _changes_with_goal(evidence, values)
    values, achieved, desired = (each[: evidence.unplanted] for each in (values, *evidence.play.after[1:]))
    # With few distinct goals, another number could follow them by chance.
    varied = np.array([len(np.unique(numbers)) > 5 for numbers in desired.T])
    if varied.any() and not any(entry.is_image for entry in evidence.spare.spec.desired_entries):
        gap, offset = distance(achieved, desired)[:, None], (desired - achieved)[:, varied]
        suspects = np.hstack([desired[:, varied], offset, offset / np.where(gap > 0, gap, 1), gap])
        follows |= (np.abs(correlation(values, suspects)) > 0.99999).any(1)
        if len(np.unique(gap)) > 9:
            # Ranks find any monotonic function of the distance.
            follows |= (np.abs(correlation(ranks(values), ranks(gap))) > 0.99999).any(1)
    return follows


def holds_achieved_goal(evidence: Evidence) -> bool:
    """Whether the achieved goal is one of the observation's images, or a linear function of its numbers."""
    spec, (observation, achieved, _) = evidence.spare.spec, evidence.play.after
    if (given := evidence.spare.overrides.observation_holds_achieved_goal) is not None:
        return given
    if any(entry.is_image for entry in spec.achieved_entries):
        # Probing may have kept only some pixels of the observation's images.
        return any(
            np.array_equal(observation[:, span], achieved[:, list(entry.indices or range(entry.size))])
            for entry, span in spans(spec.observation_entries)
            if math.prod(entry.shape) == spec.goal_size
        )
    size = spec.without_images().observation_size
    is_overfitted = 2 * size > len(achieved)
    return not is_overfitted and is_linear(achieved, observation[:, :size], 1e-8 * evidence.goals.scale)


def check_precision(evidence: Evidence, tolerance: float | None) -> None:
    """Complain if float32, in which the replay and the networks work, is too coarse far from the origin."""
    scale = evidence.goals.scale
    # A tiny tolerance asks for equality, as on a grid, and rounding keeps equal numbers equal.
    allowed = max(tolerance / 4, 1e-5 * scale) if tolerance else scale / 50
    coarsest = float(np.spacing(np.float32(np.abs(evidence.goals.all).max())))
    if coarsest > allowed > 0:
        text = f"herl stores goals as float32, which has steps of {coarsest:.3g} there, too coarse for them"
        evidence.spare.note(f"{text}. Subtract a nearby origin from goals and observations", "fault")
