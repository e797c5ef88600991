"""Sum and minimum trees over priorities, worked on many leaves at a time."""

from collections.abc import Iterator

import numpy as np

from herl.types import Array

_BITS = 4
_FAN_OUT = 1 << _BITS
_TOP_SIZE = 4096


class PriorityTree:
    """Leaves hold positive priorities, or 0 where there is no row.

    NumPy's cost is per call, so the tree is wide and has no single root: a million leaves need three levels.
    """

    def __init__(self, size: int) -> None:
        depth = 1
        while size > _TOP_SIZE << (_BITS * depth):
            depth += 1
        top = -(-size >> (_BITS * depth))
        self.sums = [np.zeros(top << (_BITS * level)) for level in range(depth, -1, -1)]
        self._minima = [self.sums[0], *(np.full(len(level), np.inf) for level in self.sums[1:])]
        # A product with this matrix is a running sum from 0, many times faster than `cumsum` on short rows.
        self._running = np.triu(np.ones((_FAN_OUT, _FAN_OUT + 1)), 1)

    def get(self, slots: Array) -> Array:
        return self.sums[0].take(slots)

    def set(self, slots: Array, priorities: Array | float) -> None:
        """Parents are summed afresh, so rounding errors never pile up."""
        self.sums[0][slots] = priorities
        for level in range(1, len(self.sums)):
            slots = slots >> _BITS
            children = _children(self.sums[level - 1], slots)
            self.sums[level][slots] = children @ self._running[:, -1].copy()
            if level == 1:
                children[children == 0] = np.inf
            else:
                children = _children(self._minima[level - 1], slots)
            self._minima[level][slots] = children.T.copy().min(axis=0)

    def find(self, mass: Array) -> Array:
        """[n] the slots at which the running sum of priorities passes `mass` [n]."""
        running = np.concatenate([[0.0], self.sums[-1].cumsum()])
        slots = running[1:-1].searchsorted(mass, side="right")
        mass = mass - running.take(slots)
        offsets = np.arange(len(mass)) * (_FAN_OUT + 1)
        for level in reversed(self.sums[:-1]):
            running = _children(level, slots) @ self._running
            running[:, -1] = np.inf
            child = (running > mass[:, None]).argmax(axis=1) - 1
            mass -= running.take(offsets + child)
            slots = (slots << _BITS) + child
        return slots

    def sum(self, start: int = 0, stop: int | None = None) -> float:
        """The sum over the slots in [start, stop)."""
        return sum(float(part.sum()) for part in _cover(self.sums, start, stop))

    def min(self, start: int = 0, stop: int | None = None) -> float:
        """The least positive priority in [start, stop), or infinity."""
        parts = _cover(self._minima, start, stop)
        return min((float(part[part > 0].min(initial=np.inf)) for part in parts), default=np.inf)


def _children(level: Array, parents: Array) -> Array:
    return level.reshape(-1, _FAN_OUT).take(parents, axis=0)


def _cover(levels: list[Array], start: int, stop: int | None) -> Iterator[Array]:
    """The fewest runs of nodes that together stand for the leaves in [start, stop)."""
    stop = len(levels[0]) if stop is None else stop
    for level in levels:
        inner_start, inner_stop = -(-start >> _BITS), stop >> _BITS
        if level is levels[-1] or inner_start >= inner_stop:
            yield level[start:stop]
            return
        for low, high in (start, inner_start << _BITS), (inner_stop << _BITS, stop):
            if low < high:
                yield level[low:high]
        start, stop = inner_start, inner_stop
