"""What an observation holds of the two goals, and whether float32 can hold it."""

import math
from dataclasses import replace

import numpy as np

from herl.core.spec import Entry, spans
from herl.core.types import Array
from herl.envs.probing.evidence import Evidence
from herl.geometry import distance

MOST_PIXELS = 4096


def thinned(entry: Entry) -> Entry:
    """Probing keeps every transition, so it reads only scattered pixels of a large image."""
    if not entry.is_image or entry.size <= MOST_PIXELS:
        return entry
    indices = np.random.default_rng(0).choice(entry.size, MOST_PIXELS, replace=False)
    return replace(entry, indices=tuple(sorted(indices.tolist())))


def find_leaks(evidence: Evidence) -> tuple[int, ...]:
    """The indices at which the observation gives away the desired goal, contradicting every relabelled one.

    They are blanked in the evidence, as they will be in training.
    """
    desired, observation = evidence.before.desired_goal[: len(evidence.played)], evidence.reached.observation
    # A goal that never changes is a landmark like any other.
    if evidence.overrides.goal_leaks is not None or not np.ptp(desired, axis=0).any():
        return evidence.spec.blanked
    size = evidence.spec.without_images().observation_size
    for entry, span in spans(evidence.spec.observation_entries):
        if entry.is_image and _changes_with_goal(evidence, observation[:, span]).any():
            text = f"{entry.name} shows the desired goal. Relabelling cannot move it there, so do not draw it"
            evidence.note(f"{text}, or set goals=none", "fault")
    if leaks := np.flatnonzero(follows_goal(evidence, observation[:, :size])).tolist():
        text = f"the observation repeats the desired goal, or the way or distance to it, at indices {leaks}"
        origins = _origins(evidence, observation[:, leaks])
        observation[:, leaks] = 0
        known = np.hstack([observation[:, :size], evidence.reached.achieved_goal])
        if _is_linear(origins, known, 1e-5 * evidence.goals.scale):
            evidence.note(
                f"{text}. Relabelling cannot change those, so herl's policy reads them as 0", "warning"
            )
        else:
            evidence.note(f"{text}, from a place that it lacks. Observe that place in their stead", "fault")
    return tuple(leaks)


def _origins(evidence: Evidence, leaks: Array) -> Array:
    """[R, K] the places from which those of the columns [R, C] are measured that are a way to the goal."""
    goal = evidence.reached.desired_goal
    places = (np.hstack([goal, -goal])[:, None] + leaks[..., None]).reshape(len(goal), -1)
    drifts = [np.ptp(places[rows], axis=0) for rows in evidence.repeats] or [np.inf + places[0]]
    return places[:, np.max(drifts, axis=0) < 1e-5 * evidence.goals.scale]


def _is_linear(values: Array, sources: Array, precision: float) -> bool:
    """Whether values [R, C] are a linear function of sources [R, S]."""
    values, sources = (part - part.mean(0) for part in (values, sources))
    sources /= np.where(sources.std(0), sources.std(0), np.inf)
    error = values - sources @ np.linalg.lstsq(sources, values, rcond=1e-6)[0]
    return bool((error.std(0) <= 1e-3 * values.std(0) + precision).all())


def _changes_with_goal(evidence: Evidence, values: Array) -> Array:
    """[C] bool: which columns of the values [R, C] differ between repeats of a step under other goals."""
    follows = np.zeros(values.shape[1], bool)
    is_held = (evidence.before.desired_goal == evidence.reached.desired_goal).all(1) | evidence.goals.move
    for rows in evidence.repeats:
        # An ending, or a new goal, may change the scene.
        compared = rows[is_held[rows] & ~evidence.terminated[rows]]
        is_steady = values[rows[0]] == values[rows[-1]]
        follows |= is_steady & (values[compared] != values[compared[:1]]).any(0)
    return follows


def follows_goal(evidence: Evidence, values: Array) -> Array:
    """[C] bool: which columns of the transitions' values [R, C] depend on the desired goal."""
    follows = _changes_with_goal(evidence, values)
    played, achieved, desired = (each[: len(evidence.played)] for each in (values, *evidence.reached[1:]))
    # With few distinct goals, another number could follow them by chance.
    varied = np.array([len(np.unique(numbers)) > 5 for numbers in desired.T])
    if varied.any() and not any(entry.is_image for entry in evidence.spec.desired_entries):
        gap = distance(achieved, desired)[:, None]
        way = (desired - achieved)[:, varied]
        follows |= _correlates(
            played, np.hstack([desired[:, varied], way, way / np.where(gap > 0, gap, 1), gap])
        )
        follows |= _correlates(_ranks(played), _ranks(gap)) & (len(np.unique(gap)) > 9)
    return follows


def _correlates(values: Array, suspects: Array) -> Array:
    """[C] bool: which columns of values [R, C] are all but linear in a column of suspects [R, S]."""
    centred = [part - part.mean(0) for part in (values, suspects)]
    first, second = (part / np.where(part.any(0), np.linalg.norm(part, axis=0), 1) for part in centred)
    return (np.abs(first.T @ second) > 0.99999).any(axis=1)


def _ranks(values: Array) -> Array:
    return (
        np.array([np.searchsorted(np.sort(column), column) for column in values.T], float)
        .reshape(-1, len(values))
        .T
    )


def holds_achieved_goal(evidence: Evidence) -> bool:
    """Whether the achieved goal is a linear function of the observation."""
    holds = evidence.overrides.observation_holds_achieved_goal
    if holds is None and any(entry.is_image for entry in evidence.spec.achieved_entries):
        pixels, achieved = evidence.reached.observation, evidence.reached.achieved_goal
        # The pixels that probing kept of one of the observation's images are the achieved goal's.
        holds = any(
            np.array_equal(pixels[:, span], achieved[:, list(entry.indices or range(entry.size))])
            for entry, span in spans(evidence.spec.observation_entries)
            if math.prod(entry.shape) == evidence.spec.goal_size
        )
    if holds is None:
        size = evidence.spec.without_images().observation_size
        observation, achieved = evidence.reached.observation[:, :size], evidence.reached.achieved_goal
        is_overfitted = 2 * size > len(achieved)
        holds = not is_overfitted and _is_linear(achieved, observation, 1e-8 * evidence.goals.scale)
    if not (holds or evidence.spec.has_training_only):
        evidence.note("the observation lacks the achieved goal, so the policy needs it as an input")
    return holds


def check_precision(evidence: Evidence, tolerance: float | None) -> None:
    """Replay and networks work in float32, which is coarse far from the origin."""
    scale, fix = evidence.goals.scale, "Subtract a nearby origin"
    # A tiny tolerance asks for equality, as on a grid, and rounding keeps that.
    allowed = max(tolerance / 4, 1e-5 * scale) if tolerance else scale / 50
    coarsest = float(np.spacing(np.float32(np.abs(evidence.goals.seen).max())))
    observation = evidence.reached.observation
    steps, spread = np.spacing(np.abs(observation).max(0).astype(np.float32)), np.ptp(observation, axis=0)
    if coarsest > allowed > 0:
        need = f"the tolerance of {tolerance:.3g}" if tolerance else "the distances between them"
        relation = "coarser than" if coarsest > (tolerance or np.inf) else "too coarse for"
        text = f"herl stores goals as float32, which has steps of {coarsest:.3g} there"
        evidence.note(f"{text}. That is {relation} {need}. {fix}", "fault")
    elif blurred := np.flatnonzero((steps > allowed) & (spread > 0) & (spread < 100 * steps)).tolist():
        evidence.note(f"float32 is too coarse for the observation at indices {blurred}. {fix}", "warning")
