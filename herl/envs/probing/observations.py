"""What an observation holds of the two goals."""

import numpy as np

from herl.envs.probing.evidence import Evidence


def look_for_leaks(evidence: Evidence) -> None:
    """A copy of the desired goal in the observation contradicts every relabelled goal."""
    observation, achieved, desired = (part[: len(evidence.played)] for part in evidence.reached)
    # With few distinct goals, another number could follow them by chance.
    varied = [len(np.unique(numbers)) > 5 for numbers in desired.T]
    suspects = np.concatenate([desired[:, varied], (desired - achieved)[:, varied]], axis=1)
    scaled = [(part - part.mean(0)) / np.maximum(part.std(0), 1e-12) for part in (observation, suspects)]
    correlation = np.abs(scaled[0].T @ scaled[1]) / len(observation)
    if leaks := np.flatnonzero((correlation > 0.99999).any(axis=1)).tolist():
        evidence.note(
            f"the observation repeats the desired goal, or the way to it, at indices {leaks}. "
            "Relabelling cannot change those numbers, so remove them",
            "fault",
        )


def holds_achieved_goal(evidence: Evidence) -> bool:
    """Whether the achieved goal is a linear function of the observation."""
    holds = evidence.overrides.observation_holds_achieved_goal
    if holds is None:
        observation, achieved = (part - part.mean(0) for part in evidence.reached[:2])
        observation /= np.maximum(observation.std(0), 1e-12)
        error = achieved - observation @ np.linalg.lstsq(observation, achieved, rcond=1e-6)[0]
        is_overfitted = 2 * evidence.spec.observation_size > len(achieved)
        holds = not is_overfitted and bool((error.std(0) <= 1e-3 * achieved.std(0) + 1e-9).all())
    if not holds:
        evidence.note("the observation lacks the achieved goal, so the policy needs it as an input")
    return holds
