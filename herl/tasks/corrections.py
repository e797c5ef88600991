"""Allowances for a task that was measured: what training showed to be otherwise, and noisy goals."""

from dataclasses import dataclass

import numpy as np

from herl.core import Array, Extras, GoalTask, SavesAttributes
from herl.geometry import distance


@dataclass
class Corrections(SavesAttributes):
    """Where real transitions contradict what probing concluded. The task follows these values."""

    ending_shortfall: float | None = None
    """An episode ends where the reward is within this of the reward at the goal. With -inf, none does."""
    time_limit: int | None = None
    """The step at which the environment reports `terminated`, although only its time is up."""
    fault: str | None = None
    """A fault that cannot be corrected. It is not saved, as the environment may be mended meanwhile."""
    saved = ("ending_shortfall", "time_limit")


def corrections_of(task: GoalTask | None) -> Corrections:
    """Only a probed task has corrections. Any other gets a fresh object, which has no effect."""
    return getattr(task, "corrections", Corrections())


def noise_reach(noise: float, size: int) -> float:
    """A distance that noise of this standard deviation in each of `size` coordinates hardly exceeds."""
    return float(noise * (3 + np.sqrt(size)))


def plausible_goals(achieved: Array, goal: Array, noise: float) -> list[Array]:
    """[B, G] each: the measured goals and, under noise, the true ones nearest to and farthest from `goal`."""
    if not noise:
        return [achieved]
    gap, reach = distance(achieved, goal)[:, None], noise_reach(noise, goal.shape[1])
    # At the goal itself, any direction leads away.
    towards = np.where(gap > 0, (goal - achieved) / np.where(gap > 0, gap, 1), goal.shape[1] ** -0.5)
    return [achieved, achieved + np.minimum(reach, gap) * towards, achieved - reach * towards]


def bonus_bounds(
    task: GoalTask, achieved: Array, goal: Array, extras: Extras, paid: Array, noise: float
) -> tuple[Array, Array]:
    """[B] each: the least and the most by which the rewards `paid` [B] can exceed the task's."""
    rewards = np.array([task.reward(each, goal, extras) for each in plausible_goals(achieved, goal, noise)])
    return paid - rewards.max(0), paid - rewards.min(0)
