"""Named columns in a ring, addressed by ids that only ever increase."""

from copy import copy as shallow_copy
from functools import partial

import numpy as np

from herl.core.serialization import Pieces
from herl.core.types import Array, StateDict
from herl.replay.store.columns import Columns

PIECE_BYTES = 1 << 20
"""How much of a column is moved at a time, so that no second copy of it is ever held."""


class Ring:
    """Holds the ids in [start, stop). Id i lives in slot i % size."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.start = self.stop = 0
        self.columns: Columns = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def append(self, columns: Columns) -> None:
        """Add at most `size` entries [n, ...], dropping the oldest to make room."""
        count = len(next(iter(columns.values())))
        slot = self.stop % self.size
        before_wrap = min(count, self.size - slot)
        for name, values in columns.items():
            if name not in self.columns:
                # The system supplies these pages only as they are written.
                self.columns[name] = np.empty((self.size, *values.shape[1:]), values.dtype)
            self.columns[name][slot : slot + before_wrap] = values[:before_wrap]
            self.columns[name][: count - before_wrap] = values[before_wrap:]
        self.stop += count
        self.start = max(self.start, self.stop - self.size)

    def take(self, name: str, ids: Array) -> Array:
        """A copy of the entries with these live ids [...]."""
        # "wrap" subtracts the size once per lap, so the finished laps are taken off first.
        if self.start >= self.size:
            ids = ids - (self.start - self.start % self.size)
        return self.columns[name].take(ids, axis=0, mode="wrap")

    def resize(self, size: int) -> None:
        """Make room for more entries. Each old column shrinks from its end while the new one fills."""
        grown = {name: np.empty((size, *old.shape[1:]), old.dtype) for name, old in self.columns.items()}
        for name, new in grown.items():
            old = np.require(self.columns[name], requirements=["OWNDATA"])
            for piece in reversed(_pieces(old, 0, self.size)):
                ids = self.start + (np.arange(piece.start, piece.stop) - self.start) % self.size
                live = ids < self.stop
                new[ids[live] % size] = old[piece.start :][live]
                # This is safe because `take` hands out copies, so no view of a column exists.
                old.resize((piece.start, *old.shape[1:]), refcheck=False)
        self.size, self.columns = size, grown

    def state_dict(self, copy: bool = True) -> StateDict:
        """Without `copy`, the columns are `Pieces`, which are valid until the next `append`."""
        ring = shallow_copy(self)

        def take(name: str, ids: range) -> Array:
            return ring.take(name, np.arange(ids.start, ids.stop))

        columns = {
            name: take(name, range(self.start, self.stop))
            if copy
            else Pieces(partial(take, name), _pieces(column, self.start, self.stop))
            for name, column in self.columns.items()
        }
        return {"size": self.size, "start": self.start, "columns": columns}

    def load_state_dict(self, state: StateDict) -> None:
        self.size, self.start, self.stop, self.columns = state["size"], state["start"], state["start"], {}
        for name, column in state["columns"].items():
            self.stop = self.start
            for piece in column if isinstance(column, Pieces) else [column]:
                self.append({name: piece})


def _pieces(column: Array, start: int, stop: int) -> list[range]:
    """Consecutive ranges that cover [start, stop). There is at least one, which carries shape and dtype."""
    length = max(1, PIECE_BYTES // max(8, column[:1].nbytes))
    return [range(first, min(first + length, stop)) for first in range(start, max(stop, start + 1), length)]
