"""Sum and minimum trees over priorities, worked on many leaves at a time."""

from collections.abc import Iterator

import numpy as np

from herl.core.types import Array

_BITS = 4
_FAN_OUT = 1 << _BITS
_TOP_SIZE = 4096


class PriorityTree:
    """Leaves hold positive priorities, or 0 where there is no transition.

    NumPy's cost is per call, so the tree is wide and has no single root: a million leaves need three levels.
    The least priority seldom changes, so the minimum tree is brought up to date only when it is needed.
    """

    def __init__(self, size: int) -> None:
        depth = 1
        while size > _TOP_SIZE << (_BITS * depth):
            depth += 1
        top = -(-size >> (_BITS * depth))
        self.sums = [np.zeros(top << (_BITS * level)) for level in range(depth, -1, -1)]
        self._minima = [self.sums[0], *(np.full(len(level), np.inf) for level in self.sums[1:])]
        self._stale = np.zeros(len(self.sums[1]), bool)
        self._least: float | None = None
        # Row i of this matrix adds up the first i children, many times faster than `sum` or `cumsum`.
        self._adders = np.tri(_FAN_OUT + 1, _FAN_OUT, -1)

    def get(self, slots: Array) -> Array:
        return self.sums[0].take(slots)

    def set(self, slots: Array, priorities: Array | float) -> None:
        """Parents are summed afresh, so rounding errors never pile up."""
        if self._least is not None and np.count_nonzero(self.get(slots) == self._least):
            self._least = None
        self.sums[0][slots] = priorities
        if self._least is not None:
            self._least = min(self._least, _least_positive(self.get(slots)))
        for level in range(1, len(self.sums)):
            slots = slots >> _BITS
            self.sums[level][slots] = _children(self.sums[level - 1], slots).dot(self._adders[-1])
            if level == 1:
                self._stale[slots] = True

    def find(self, mass: Array) -> Array:
        """[n] the slots at which the running sum of priorities passes `mass` [n]."""
        running = self.sums[-1].cumsum()
        slots = running[:-1].searchsorted(mass, side="right")
        mass = mass - running.take(slots) + self.sums[-1].take(slots)
        columns = np.arange(len(mass))
        for level in reversed(self.sums[:-1]):
            running = self._adders[:-1].dot(_children(level, slots).T)
            child = np.add.reduce((running[1:] <= mass).view(np.uint8), axis=0, dtype=np.uint8).astype(
                np.int64
            )
            mass -= running.take(child * len(mass) + columns)
            slots = (slots << _BITS) + child
        return slots

    def sum(self, start: int = 0, stop: int | None = None) -> float:
        """The sum over the slots in [start, stop)."""
        return float(sum(part.sum() for part in _cover(self.sums, start, stop)))

    def min(self, start: int = 0, stop: int | None = None) -> float:
        """The least positive priority in [start, stop), or infinity."""
        everything = start == 0 and stop is None
        if everything and self._least is not None:
            return self._least
        if len(nodes := self._stale.nonzero()[0]):
            self._stale[nodes] = False
            for level in range(1, len(self._minima)):
                children = _children(self._minima[level - 1], nodes).T.copy()
                children[children == 0] = np.inf
                self._minima[level][nodes] = children.min(axis=0)
                nodes >>= _BITS
        least = min(map(_least_positive, _cover(self._minima, start, stop)))
        if everything:
            self._least = least
        return least


def _children(level: Array, parents: Array) -> Array:
    return level.reshape(-1, _FAN_OUT).take(parents, axis=0)


def _least_positive(values: Array) -> float:
    return float(values.min(initial=np.inf) or values[values > 0].min(initial=np.inf))


def _cover(levels: list[Array], start: int, stop: int | None) -> Iterator[Array]:
    """The fewest runs of nodes that together stand for the leaves in [start, stop)."""
    stop = len(levels[0]) if stop is None else stop
    for level in levels:
        inner_start, inner_stop = -(-start >> _BITS), stop >> _BITS
        if level is levels[-1] or inner_start >= inner_stop:
            yield level[start:stop]
            return
        if start % _FAN_OUT:
            yield level[start : inner_start << _BITS]
        if stop % _FAN_OUT:
            yield level[inner_stop << _BITS : stop]
        start, stop = inner_start, inner_stop
