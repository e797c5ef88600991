"""Runs of consecutive rows for recurrent agents (Kapturowski et al. 2019)."""

import numpy as np

from herl.errors import require
from herl.replay.store import Rows
from herl.types import Array


class Sequences:
    """Each drawn row becomes L = burn_in + length rows, of which the last `length` are centred on it.

    A sequence that would begin before its episode begins with it. Its stored memory is then exact, so all its
    rows are trained on. Past the episode's end the last row is repeated as padding.
    """

    def __init__(self, length: int = 16, burn_in: int = 4, max_share: float = 0.9) -> None:
        require(length >= 1 and burn_in >= 0, "Sequences need length >= 1 and burn_in >= 0.")
        require(0 <= max_share <= 1, f"The sequences' max_share must be in [0, 1], not {max_share}.")
        self.length, self.burn_in, self.max_share = length, burn_in, max_share
        self.size = burn_in + length

    def around(self, rows: Rows) -> tuple[Rows, Array]:
        """The sequences of R rows as rows [R * L], and [R, L] whether each is trained on."""
        ids, state, first, final = (field[:, None] for field in rows)
        begin = np.maximum(state - self.burn_in - self.length // 2, first)
        step = np.arange(self.size)
        trained = (begin + step < final) & ((step >= self.burn_in) | (begin == first))
        states = np.minimum(begin + step, final - 1)
        ids = states + (ids - state)
        return Rows(ids.ravel(), states.ravel(), first.repeat(self.size), final.repeat(self.size)), trained

    def error(self, rows: Rows, errors: Array) -> Array:
        """[R] max_share * max + (1 - max_share) * mean of the absolute errors [R, L] of the trained rows."""
        _, trained = self.around(rows)
        errors = errors * trained
        mean = errors.sum(axis=1) / trained.sum(axis=1)
        return self.max_share * errors.max(axis=1) + (1 - self.max_share) * mean
