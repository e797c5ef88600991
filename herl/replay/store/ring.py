"""Named columns in a ring, addressed by ids that only ever increase."""

import numpy as np

from herl.core.types import Array, StateDict
from herl.replay.store.columns import Columns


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
        self.load_state_dict(self.state_dict() | {"size": size})

    def state_dict(self) -> StateDict:
        ids = np.arange(self.start, self.stop)
        columns = {name: self.take(name, ids) for name in self.columns}
        return {"size": self.size, "start": self.start, "columns": columns}

    def load_state_dict(self, state: StateDict) -> None:
        self.size, self.start, self.stop, self.columns = state["size"], state["start"], state["start"], {}
        if state["columns"]:
            self.append(state["columns"])
