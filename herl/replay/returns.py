"""Rewards, terminations and n-step returns under a new goal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from herl.core.types import HIDDEN, Array, Episode, Extras, GoalTask, State
from herl.errors import InputError
from herl.geometry import goal_distance
from herl.replay.store import Rows


class Returns(NamedTuple):
    """[R] each."""

    reward: Array
    discount: Array
    steps: Array | int
    """m, the steps taken."""
    first_reward: Array


def n_step_returns(
    rows: Rows, score: Callable[[Array, Array], tuple[Array, Array]], gamma: float, n_step: int
) -> Returns:
    """Sum up to n discounted rewards, stopping at the episode's end or the first termination.

    `score(row ids, state ids)` gives the reward [R] of a row and whether it ends the task [R].
    """
    first_reward, ended = score(rows.ids, rows.state)
    if n_step == 1:
        return Returns(first_reward, np.float32(gamma) * ~ended, 1, first_reward)
    reward, steps = first_reward, np.ones(len(ended), np.int64)
    for step in range(1, n_step):
        going = ~ended & (rows.state + step < rows.final)
        if not going.any():
            break
        later_reward, later_ended = score(rows.ids + step * going, rows.state + step * going)
        reward = reward + np.float32(gamma**step) * later_reward * going
        ended = ended | (going & later_ended)
        steps += going
    discount = (gamma ** np.arange(n_step + 1)).astype(np.float32).take(steps)
    return Returns(reward, discount * ~ended, steps, first_reward)


def progress(task: GoalTask, state: State, next_state: State) -> Array:
    """[...] how much closer the achieved goal came to the goal that `state` pursued."""
    before, after = (
        goal_distance(task, each.achieved_goal, state.desired_goal) for each in (state, next_state)
    )
    return (before - after).astype(np.float32)


def judge(task: GoalTask, achieved: Array, goal: Array, extras: Extras) -> tuple[Array, Array]:
    """The task's float32 rewards [R] and terminations [R]."""
    reward = np.array(task.reward(achieved, goal, extras), np.float32)
    ended = np.asarray(task.terminated(achieved, goal, extras), bool)
    if not reward.shape == ended.shape == goal.shape[:1]:
        raise InputError(
            f"For {len(goal)} goals the task gave rewards of shape {reward.shape} and terminations of shape "
            f"{ended.shape}. Each must have one entry per goal."
        )
    return reward, ended


def goal_free_outcome(task: GoalTask, episode: Episode) -> tuple[Array, bool]:
    """What no goal explains: a bonus [T] on each reward, such as an action cost, and whether it crashed."""
    achieved, goal = episode.states.achieved_goal[1:], episode.states.desired_goal[:-1]
    extras = {key: value for key, value in episode.extras.items() if key != HIDDEN}
    reward, ended = judge(task, achieved, goal, extras)
    if not np.isfinite(reward).all():
        raise InputError("The task's reward is NaN or infinite for this episode's own goals. Check it.")
    explained = _close(reward, episode.reward)
    crashed = episode.terminated and not ended[-1]
    if (crashed or not explained.all()) and achieved.dtype.kind == "f":
        # Rounding can carry a goal across a sparse reward's threshold. That is neither bonus nor crash.
        magnitude = np.maximum(np.abs(achieved), np.abs(goal)).astype(np.float32)
        nudge = 4 * np.sign(goal - achieved) * np.spacing(magnitude)
        for nudged in achieved - nudge, achieved + nudge:
            nudged_reward, nudged_ended = judge(task, nudged, goal, extras)
            explained |= _close(nudged_reward, episode.reward)
            crashed = crashed and not nudged_ended[-1]
    return np.where(explained, 0.0, episode.reward - reward), crashed


def _close(first: Array, second: Array) -> Array:
    return np.abs(first - second) <= 1e-6 * np.abs(second)
