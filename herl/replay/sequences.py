"""Runs of consecutive transitions for recurrent agents (Kapturowski et al. 2019)."""

import numpy as np

from herl.core.types import Array
from herl.errors import require
from herl.replay.store import Rows

MAX_SHARE = 0.9


class Sequences:
    """Each drawn transition becomes `length` steps: the burn-in, then the trained steps, centred on it.

    A sequence that would begin before its episode begins with it. Its stored hidden state is then exact, so
    all its transitions are trained on. Past the episode's end it is padded with the final state.
    """

    def __init__(self, length: int = 16, burn_in: int = 4) -> None:
        require(0 <= burn_in < length, f"Sequences need 0 <= burn_in < length, not {burn_in} and {length}.")
        self.length, self.burn_in = length, burn_in

    def around(self, rows: Rows) -> tuple[Rows, Array, Array]:
        """The R sequences as transitions [R * L], the ids [R, L] of their states, and which are trained on.

        The last transition of an episode stands in for its padding.
        """
        ids, state, first, final = (field[:, None] for field in rows)
        begin = np.maximum(state - (self.burn_in + self.length) // 2, first)
        step = np.arange(self.length)
        states = np.minimum(begin + step, final)
        trained = (states < final) & ((step >= self.burn_in) | (begin == first))
        real = np.minimum(states, final - 1)
        ends = (end.repeat(self.length) for end in (first, final))
        return Rows((real + (ids - state)).ravel(), real.ravel(), *ends), states, trained

    def error(self, rows: Rows, errors: Array) -> Array:
        """[R] MAX_SHARE * max + (1 - MAX_SHARE) * mean of the trained steps' absolute errors [R, L]."""
        trained = self.around(rows)[2]
        errors = errors * trained
        mean = errors.sum(axis=1) / trained.sum(axis=1)
        return MAX_SHARE * errors.max(axis=1) + (1 - MAX_SHARE) * mean
