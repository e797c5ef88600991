"""Which transitions a batch is made of: the window limits their age, and the sampler draws within it."""

from typing import NamedTuple

import numpy as np

from herl.core import Array, Episode, InputError, StateDict
from herl.core.ranges import Count, Positive, Rate, Share, Steps, Weight, checks_ranges
from herl.replay.store import Stage, below

_GREATEST_P = 1e280
"""With alpha above 1, a priority p could otherwise overflow, or the sum of all could."""
_BITS = 4
_FAN_OUT = 1 << _BITS
"""The number of children of each node of a `PriorityTree`."""
_TOP_SIZE = 4096


class Window(Stage):
    """Lets a batch reach every stored transition. Subclasses override `starts`."""

    def starts(self, updates: Array) -> Array:
        """[K] the oldest id that each of the batches with these running numbers [K] may use."""
        return np.array([self.store.start] * len(updates))


class RecentWindow(Window):
    """Emphasizing recent experience (Wang and Ross 2019).

    Batch k of each `period` draws from the newest max(N * eta^(1000 k / period), min_rows) of N transitions.
    If `adaptive`, eta holds while returns rise as steeply as they ever have and tends to 1 as they stall.
    The rise is the gap between running means over `horizon` episodes and over twice as many.
    """

    @checks_ranges
    def __init__(
        self,
        eta: Rate = 0.996,
        min_rows: Count = 5000,
        period: Steps = 50,
        adaptive: bool = False,
        horizon: Steps = 100,
    ) -> None:
        self.eta, self.min_rows, self.period = eta, min_rows, period
        self.adaptive, self.horizon = adaptive, horizon

    def clear(self) -> None:
        self._episodes = 0
        self._recent = self._earlier = self._steepest = 0.0

    def added(self, ids: Array, episode: Episode) -> None:
        total = float(episode.reward.sum())
        self._episodes += 1
        self._recent += (total - self._recent) / min(self._episodes, self.horizon)
        self._earlier += (total - self._earlier) / min(self._episodes, 2 * self.horizon)
        self._steepest = max(self._steepest, self._recent - self._earlier)

    def starts(self, updates: Array) -> Array:
        eta = self.eta
        if self.adaptive and self._episodes > self.horizon:
            rise = self._recent - self._earlier
            eta = 1 - (1 - eta) * rise / self._steepest if rise > 0 else 1.0
        self.averages.record("replay/eta", eta)
        sizes = len(self.store) * eta ** (1000 * (updates % self.period + 1) / self.period)
        return self.store.stop - np.maximum(sizes.astype(np.int64), min(self.min_rows, len(self.store)))

    def state_dict(self) -> StateDict:
        return {"trend": [self._episodes, self._recent, self._earlier, self._steepest]}

    def load_state_dict(self, state: StateDict) -> None:
        self._episodes, self._recent, self._earlier, self._steepest = state["trend"]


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

        Later stages split a batch by position, so return the ids in a random order.
        """
        stop, starts = self.store.stop, request.starts.tolist()
        # NumPy is quicker with one bound than with an array of them.
        sizes = stop - starts[0] if len(set(starts)) == 1 else stop - request.starts[:, None]
        return stop - 1 - below(sizes, (len(starts), request.size), request.random), None

    def checked_draw(self, request: Request) -> tuple[Array, Array]:
        """The ids of `draw`, which must be stored ones, and its weights as float32 [K, size]."""
        (ids, weight), shape, store = self.draw(request), (len(request.starts), request.size), self.store
        if ids.shape != shape or not store.holds(ids):
            raise InputError(
                f"{type(self).__name__}.draw must return integer ids of shape {shape} within "
                f"{range(store.start, store.stop)}, not {ids.dtype} ones of shape {ids.shape}: {ids!s:.100}"
            )
        return ids, np.ones(shape, np.float32) if weight is None else weight.astype(np.float32, copy=False)

    def update(self, ids: Array, errors: Array) -> None:
        """The stored transitions [n] had these absolute TD errors [n]. Called only if `wants_errors`."""

    def rejected(self, ids: Array) -> None:
        """The selector passed over these ids [n], so they get no error. Called only if `wants_errors`."""


def sorted_fractions(count: int, size: int, random: np.random.Generator) -> Array:
    """[count, size] uniform in [0, 1). Sorted values are faster to search for. Shuffle what they find."""
    fractions = random.random((count, size))
    fractions.sort()
    return fractions


class PrioritizedSampler(Sampler):
    """Prioritized experience replay (Schaul et al. 2016).

    It samples in proportion to p = (|TD error| + epsilon)^alpha, with weight (least p in window / p)^beta.
    Beta goes linearly to `final_beta` over `beta_updates` batches. New transitions get the greatest p so far,
    or that of the TD error `initial_priority`. A transition with p = 0 is drawn only if all have that.
    """

    wants_errors = True

    @checks_ranges
    def __init__(
        self,
        alpha: Weight = 0.6,
        beta: Share = 0.4,
        final_beta: Share = 1.0,
        beta_updates: Count = 100_000,
        epsilon: Weight = 1e-3,
        initial_priority: Positive | None = None,
    ) -> None:
        self.alpha, self.epsilon, self.initial_priority = alpha, epsilon, initial_priority
        self.beta, self.final_beta, self.beta_updates = beta, final_beta, beta_updates

    @property
    def max_priority(self) -> float:
        """The |TD error| whose p is the greatest so far. That p starts at 1."""
        return max(float(self._greatest ** (1 / (self.alpha or 1))) - self.epsilon, 0.0)

    def clear(self) -> None:
        self._tree = PriorityTree(self.store.capacity)
        self._scored = np.zeros(self.store.capacity, bool)
        self._oldest = self.store.start
        self._greatest = self._typical = 1.0

    def added(self, ids: Array, episode: Episode) -> None:
        if self._oldest < self.store.start:
            self._tree.set(self._slots(np.arange(self._oldest, self.store.start)), 0.0)
            self._oldest = self.store.start
        slots = self._slots(ids)
        initial = self.initial_priority
        self._tree.set(slots, self._greatest if initial is None else self._p(np.array(initial, float)))
        self._scored[slots] = False

    def draw(self, request: Request) -> tuple[Array, Array | None]:
        store, total, starts = self.store, self._tree.sum(), request.starts.tolist()
        windows = {start: self._window(start, total) for start in set(starts)}
        before, mass, least = np.array([windows[start] for start in starts]).T[..., None]
        if not mass.all():
            return super().draw(request)
        points = before + mass * sorted_fractions(len(starts), request.size, request.random)
        points[points >= total] -= total
        first_of_lap = store.start - store.start % store.capacity
        ids = first_of_lap + self._tree.find(points.ravel()).reshape(points.shape)
        ids[ids < store.start] += store.capacity
        # Rounding can step just outside the window.
        ids = np.minimum(np.maximum(ids, request.starts[:, None]), store.stop - 1)
        # It can also land on a transition with p = 0.
        weight = (least / np.maximum(self._tree.get(self._slots(ids)), least)).astype(np.float32)
        progress = np.minimum(request.updates[:, None] / self.beta_updates, 1, dtype=np.float32)
        scheduled = self.beta + (self.final_beta - self.beta) * progress
        weight **= scheduled if request.beta is None else request.beta
        order = request.random.permutation(request.size)
        return ids.take(order, axis=1), weight.take(order, axis=1)

    def update(self, ids: Array, errors: Array) -> None:
        priorities, slots = self._p(errors), self._slots(ids)
        self._tree.set(slots, priorities)
        self._scored[slots] = True
        self._greatest = max(self._greatest, float(priorities.max()))
        self._typical = float(priorities.sum()) / len(priorities) or self._typical

    def _p(self, errors: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.minimum((errors + self.epsilon) ** self.alpha, _GREATEST_P)

    def rejected(self, ids: Array) -> None:
        """Those that never had an error drop to the latest mean p, or they would be drawn for ever."""
        slots = self._slots(ids)
        self._tree.set(slots[~self._scored.take(slots)], self._typical)

    def _slots(self, ids: Array) -> Array:
        return ids % self.store.capacity

    def _window(self, start: int, total: float) -> tuple[float, float, float]:
        """The sum of p before the slot of `start`, and the sum and the least p of the ids from it on."""
        tree, capacity = self._tree, self.store.capacity
        if start == self.store.start:
            return 0.0, total, tree.min()
        low = start % capacity
        high = low + self.store.stop - start
        runs = [(low, high)] if high <= capacity else [(low, capacity), (0, high - capacity)]
        mass = sum(tree.sum(last) - tree.sum(first) for first, last in runs)
        return tree.sum(low), mass, min(tree.min(*run) for run in runs)

    def state_dict(self) -> StateDict:
        slots = self._slots(np.arange(self.store.start, self.store.stop))
        return {
            "priorities": self._tree.get(slots),
            "scored": self._scored[slots],
            # Summed again in another order, these could differ in the last bit.
            "sums": [level.copy() for level in self._tree.sums[1:]],
            "greatest": self._greatest,
            "typical": self._typical,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.clear()
        slots = self._slots(np.arange(self.store.start, self.store.stop))
        for at in range(0, len(slots), 1 << 16):  # In parts, as `set` needs far more room than its input.
            self._tree.set(slots[at : at + (1 << 16)], state["priorities"][at : at + (1 << 16)])
        self._tree.sums[1:] = [level.copy() for level in state["sums"]]
        self._scored[slots] = state["scored"]
        self._greatest, self._typical = state["greatest"], state["typical"]


class PriorityTree:
    """A sum tree. Its leaves hold priorities, or 0 where there is no transition.

    NumPy's cost is per call, so the tree is wide and has no single root: a million leaves need three levels.
    The least priority seldom changes, so it is kept until its leaf is overwritten.
    """

    def __init__(self, size: int) -> None:
        depth = 1
        while size > _TOP_SIZE << (_BITS * depth):
            depth += 1
        top = -(-size >> (_BITS * depth))
        self.sums = [np.zeros(top << (_BITS * level)) for level in range(depth, -1, -1)]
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

    def find(self, mass: Array) -> Array:
        """[n] the slots at which the running sum of priorities passes `mass` [n]."""
        running = self.sums[-1].cumsum()
        slots = running[:-1].searchsorted(mass, side="right")
        mass = mass - running.take(slots) + self.sums[-1].take(slots)
        columns = np.arange(len(mass))
        for level in reversed(self.sums[:-1]):
            running = self._adders[:-1].dot(_children(level, slots).T)
            is_passed = (running[1:] <= mass).view(np.uint8)
            child = np.add.reduce(is_passed, axis=0, dtype=np.uint8).astype(np.int64)
            mass -= running.take(child * len(mass) + columns)
            slots = (slots << _BITS) + child
        return slots

    def sum(self, stop: int | None = None) -> float:
        """The sum over the slots below `stop`, or over all."""
        if stop is None:
            return float(self.sums[-1].sum())
        return float(self.sums[1][: stop >> _BITS].sum() + self.sums[0][stop - stop % _FAN_OUT : stop].sum())

    def min(self, start: int = 0, stop: int | None = None) -> float:
        """The least positive priority in [start, stop), or infinity."""
        if stop is not None:
            return _least_positive(self.sums[0][start:stop])
        self._least = self._least or _least_positive(self.sums[0])
        return self._least


def _children(level: Array, parents: Array) -> Array:
    return level.reshape(-1, _FAN_OUT).take(parents, axis=0)


def _least_positive(values: Array) -> float:
    return float(values.min(initial=np.inf) or values[values > 0].min(initial=np.inf))
