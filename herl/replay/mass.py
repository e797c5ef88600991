"""Weights that never change once their rows are stored."""

import numpy as np

from herl.types import Array, StateDict


class CumulativeMass:
    """The running sum of row weights as a piecewise linear function of the row id.

    A window is an interval of mass, and a draw is the inverse function at a random point of it.
    Only the corners are kept, so an episode whose rows weigh the same takes one entry.
    """

    def __init__(self) -> None:
        self._corners = np.zeros((2, 0))  # ids, and the mass below each
        self._count = 0

    def append(self, ids: Array, weights: Array, oldest: int) -> None:
        """Add the next rows [T] with their weights [T]. Ids below `oldest` may be forgotten."""
        if not self._count:
            self._corners, self._count = np.array([[ids[0]], [0.0]]), 1
        ends = np.append(weights[1:] != weights[:-1], True)
        mass = self._corners[1, self._count - 1] + weights.cumsum(dtype=np.float64)
        new = np.stack([ids[ends] + 1, mass[ends]])
        if self._count + new.shape[1] > self._corners.shape[1]:
            dead = max(int(self._corners[0, : self._count].searchsorted(oldest)) - 1, 0)
            self._count -= dead
            live = self._corners[:, dead : dead + self._count]
            self._corners = np.pad(live, [(0, 0), (0, self._count + new.shape[1])])
        self._corners[:, self._count : self._count + new.shape[1]] = new
        self._count += new.shape[1]

    def draw(self, starts: Array, fractions: Array) -> Array:
        """Ids at `fractions` [K, n] of the mass from `starts` [K] on, or of the rows if that mass is zero."""
        ids, mass = self._corners[:, : self._count]
        low, starts = np.interp(starts, ids, mass)[:, None], starts[:, None]
        drawn = np.interp(low + fractions * (mass[-1] - low), mass, ids)
        if np.count_nonzero(weightless := low >= mass[-1]):
            drawn = np.where(weightless, starts + fractions * (ids[-1] - starts), drawn)
        return np.minimum(np.maximum(drawn, starts), ids[-1] - 1).astype(np.int64)

    def state_dict(self) -> StateDict:
        return {"corners": self._corners[:, : self._count].copy()}

    def load_state_dict(self, state: StateDict) -> None:
        self._corners = np.array(state["corners"], order="C")
        self._count = self._corners.shape[1]
