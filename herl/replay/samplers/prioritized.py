"""Prioritized experience replay (Schaul et al. 2016)."""

import numpy as np

from herl.core.types import Array, Episode, StateDict
from herl.errors import require
from herl.replay.samplers import Request, Sampler
from herl.replay.samplers.sum_tree import PriorityTree
from herl.replay.stage import sorted_fractions

GREATEST_P = 1e280
"""With alpha above 1, p could otherwise overflow, or its sum could."""


class PrioritizedSampler(Sampler):
    """Samples in proportion to p = (|TD error| + epsilon)^alpha, with weight (least p in window / p)^beta.

    Beta goes linearly to `final_beta` over `beta_updates` batches. New transitions get the greatest p so far,
    or that of the TD error `initial_priority`. A transition with p = 0 is drawn only if all have that.
    """

    wants_errors = True

    def __init__(
        self,
        alpha: float = 0.6,
        beta: float = 0.4,
        final_beta: float = 1.0,
        beta_updates: int = 100_000,
        epsilon: float = 1e-3,
        initial_priority: float | None = None,
    ) -> None:
        require(0 <= alpha < np.inf, f"The sampler's alpha must be finite and 0 or more, not {alpha}.")
        require(0 <= beta <= 1 and 0 <= final_beta <= 1, "beta and final_beta must be in [0, 1].")
        require(beta_updates >= 1, f"The sampler's beta_updates must be at least 1, not {beta_updates}.")
        require(0 <= epsilon < np.inf, f"The sampler's epsilon must be finite and 0 or more, not {epsilon}.")
        require(
            initial_priority is None or 0 < initial_priority < np.inf,
            f"The sampler's initial_priority must be finite and above 0, or null, not {initial_priority}.",
        )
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
        ids = self._tree.find(points.ravel()).reshape(points.shape) + self._lap()
        ids[ids < store.start] += store.capacity
        # Rounding can step just outside the window.
        ids = np.minimum(np.maximum(ids, request.starts[:, None]), store.stop - 1)
        # It can also land on a transition with p = 0.
        weight = (least / np.maximum(self._tree.get(self._slots(ids)), least)).astype(np.float32)
        progress = np.minimum(request.updates[:, None] / self.beta_updates, 1, dtype=np.float32)
        weight **= (
            self.beta + (self.final_beta - self.beta) * progress if request.beta is None else request.beta
        )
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
            return np.minimum((errors + self.epsilon) ** self.alpha, GREATEST_P)

    def rejected(self, ids: Array) -> None:
        """Those without an error yet drop to the latest mean, or they would always crowd the candidates."""
        slots = self._slots(ids)
        self._tree.set(slots[~self._scored.take(slots)], self._typical)

    def _lap(self) -> int:
        """The id that slot 0 had in the oldest transition's lap of the ring."""
        return self.store.start - self.store.start % self.store.capacity

    def _slots(self, ids: Array) -> Array:
        return ids % self.store.capacity

    def _window(self, start: int, total: float) -> tuple[float, float, float]:
        """The mass before the slot of `start`, and the mass and least priority of the ids from it on."""
        tree, capacity = self._tree, self.store.capacity
        if start == self.store.start:
            return 0.0, total, tree.min()
        low = start % capacity
        high = low + self.store.stop - start
        runs = [(low, high)] if high <= capacity else [(low, capacity), (0, high - capacity)]
        return tree.sum(0, low), sum(tree.sum(*run) for run in runs), min(tree.min(*run) for run in runs)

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
