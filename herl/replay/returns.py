"""n-step returns under a new goal."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from herl.core.types import Array
from herl.replay.store import Rows
from herl.tasks.task import Outcome


class Returns(NamedTuple):
    """[R] each."""

    reward: Array
    discount: Array
    steps: Array | int
    """m, the number of steps taken."""


def n_step_returns(
    rows: Rows, first: Outcome, score: Callable[[Rows], Outcome], gamma: float, n_step: int
) -> Returns:
    """Sum up to n discounted rewards, stopping at the episode's end or the first termination.

    `first` is the outcome of the transitions themselves, and `score` gives that of later ones.
    """
    reward, ended, _ = first
    if n_step == 1:
        return Returns(reward, np.float32(gamma) * ~ended, 1)
    steps = np.ones(len(ended), np.int64)
    for step in range(1, n_step):
        going = ~ended & (rows.state + step < rows.final)
        if not going.any():
            break
        later = score(rows._replace(ids=rows.ids + step * going, state=rows.state + step * going))
        reward = reward + np.float32(gamma**step) * later.reward * going
        ended = ended | (going & later.terminated)
        steps += going
    discount = (gamma ** np.arange(n_step + 1)).astype(np.float32).take(steps)
    return Returns(reward, discount * ~ended, steps)
