"""Which transitions a batch is made of."""

from typing import NamedTuple

import numpy as np

from herl.core.types import Array
from herl.replay.stage import Stage, below


class Request(NamedTuple):
    """What the buffer asks of a sampler: K batches of `size` transitions."""

    starts: Array
    """[K] the oldest id that each batch may use. The newest is `store.stop - 1`."""
    size: int
    updates: Array
    """[K] the running number of each batch, for schedules."""
    random: np.random.Generator
    beta: float | None = None
    """The caller's exponent for importance weights, if any."""


class Sampler(Stage):
    """Every transition of the window is equally likely. Subclasses override `draw`."""

    wants_errors = False

    def draw(self, request: Request) -> tuple[Array, Array | None]:
        """Transition ids [K, size] and their importance weights, if any.

        Later stages split a batch by position, so no part of it should hold one kind of transition.
        """
        stop, starts = self.store.stop, request.starts.tolist()
        # NumPy is quicker with one bound than with an array of them.
        sizes = stop - starts[0] if len(set(starts)) == 1 else stop - request.starts[:, None]
        return stop - 1 - below(sizes, (len(starts), request.size), request.random), None

    def update(self, ids: Array, errors: Array) -> None:
        """The live transitions [n] had these absolute TD errors [n]. Called only if `wants_errors`."""

    def rejected(self, ids: Array) -> None:
        """The selector passed over these ids [n], so they get no error. Called only if `wants_errors`."""
