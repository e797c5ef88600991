"""Samplers whose weights are fixed when an episode is stored."""

import math
from array import array
from bisect import bisect_left
from typing import Annotated

import numpy as np
from annotated_types import Interval

from herl.core import Array, Episode, StateDict
from herl.core.ranges import PositiveOrInfinite, Share, Steps, checks_ranges
from herl.replay.samplers import Request, Sampler, sorted_fractions
from herl.replay.store import below


class _WeightedSampler(Sampler):
    """Draws a share of the transitions by each of some fixed weightings, and the rest uniformly."""

    _shares: tuple[float, ...]

    def _weights(self, episode: Episode) -> list[Array]:
        """For each share, the weights [T] of the episode's transitions."""
        raise NotImplementedError

    def clear(self) -> None:
        self._masses = [CumulativeMass() for _ in self._shares]

    def added(self, ids: Array, episode: Episode) -> None:
        for mass, weights in zip(self._masses, self._weights(episode), strict=True):
            mass.append(ids, weights, self.store.start)

    def draw(self, request: Request) -> tuple[Array, Array | None]:
        random = request.random
        *counts, rest = random.multinomial(request.size, [*self._shares, 0]).tolist()
        fractions = [sorted_fractions(len(request.starts), count, random) for count in counts]
        parts = [mass.draw(request.starts, each) for mass, each in zip(self._masses, fractions, strict=True)]
        parts.append(super().draw(request._replace(size=rest))[0])
        return np.concatenate(parts, axis=1).take(random.permutation(request.size), axis=1), None

    def state_dict(self) -> StateDict:
        return {"masses": [mass.state_dict() for mass in self._masses]}

    def load_state_dict(self, state: StateDict) -> None:
        for mass, saved in zip(self._masses, state["masses"], strict=True):
            mass.load_state_dict(saved)


class EnergySampler(_WeightedSampler):
    """Episodes in proportion to how far their achieved goal travelled (after Zhao and Tresp 2018).

    Travel counts up to `max_travel`. A `uniform` share of the transitions ignores it.
    """

    needs_task = True

    @checks_ranges
    def __init__(self, max_travel: PositiveOrInfinite | None = None, uniform: Share = 0.1) -> None:
        self.max_travel, self._shares = max_travel, (1 - uniform,)

    def _weights(self, episode: Episode) -> list[Array]:
        return [_travel(self.task.embed(episode.states.achieved_goal), self.max_travel)]


class MovingSampler(_WeightedSampler):
    """Favours the moments when something happens to the achieved goal.

    A `share` of the transitions are those after which it moves more than `threshold` in `horizon` steps.
    Of the rest, `travel_share` come from episodes weighted by its travel, up to `max_travel`.
    """

    needs_task = True

    @checks_ranges
    def __init__(
        self,
        share: Share = 0.5,
        threshold: Annotated[float, Interval(ge=0, le=math.inf)] = 0.005,
        horizon: Steps = 5,
        travel_share: Share = 0.7,
        max_travel: PositiveOrInfinite | None = 0.3,
    ) -> None:
        self.threshold, self.horizon, self.max_travel = threshold, horizon, max_travel
        self._shares = (share, (1 - share) * travel_share)

    def _weights(self, episode: Episode) -> list[Array]:
        points = np.asarray(self.task.embed(episode.states.achieved_goal), np.float64)
        return [self._favoured(points), _travel(points, self.max_travel)]

    def _favoured(self, points: Array) -> Array:
        """[T] whether each transition is favoured, given the achieved goals as points [T + 1, E]."""
        later = points.take(np.arange(len(points) - 1) + self.horizon, axis=0, mode="clip")
        return np.linalg.norm(later - points[:-1], axis=1) > self.threshold


class ImpactSampler(MovingSampler):
    """Favours the moments when the achieved goal is set in motion, and not those in which it coasts on.

    An impact is a step in which it moves more than `threshold` further than in the step before. The `share`
    goes to the `horizon` transitions that end with an impact, and to the transition after.
    """

    def _favoured(self, points: Array) -> Array:
        impacts = np.diff(np.linalg.norm(np.diff(points, axis=0), axis=1), prepend=0) > self.threshold
        return np.convolve(impacts, np.ones(self.horizon + 1))[self.horizon - 1 : -1] > 0


class EpisodeSampler(_WeightedSampler):
    """Equally likely episodes, with `rows` random transitions of each.

    With `rows=None` whole episodes follow one another in time order, and the last is cut to fit.
    """

    _shares = (1.0,)

    @checks_ranges
    def __init__(self, rows: Steps | None = 4) -> None:
        self.rows = rows

    def _weights(self, episode: Episode) -> list[Array]:
        return [np.full(len(episode.reward), 1 / len(episode.reward))]

    def draw(self, request: Request) -> tuple[Array, Array | None]:
        starts, size, random = request.starts, request.size, request.random
        episodes = -(-size // (self.rows or 1))
        rows = self.store.rows(self._masses[0].draw(starts, random.random((len(starts), episodes))))
        first = np.maximum(rows.ids - (rows.state - rows.first), starts[:, None])
        lengths = rows.ids + (rows.final - rows.state) - first
        if self.rows is None:
            ends = lengths.cumsum(axis=1)
            taken = np.diff(np.minimum(ends, size), axis=1, prepend=0)
            offsets = (first - (ends - lengths)).ravel().repeat(taken.ravel())
            return offsets.reshape(-1, size) + np.arange(size), None
        ids = first[:, None] + below(lengths[:, None], (len(starts), self.rows, episodes), random)
        return ids.reshape(len(starts), -1)[:, :size], None


def _travel(points: Array, limit: float | None) -> Array:
    """The length of the path through points [T + 1, E], spread evenly over its T transitions."""
    steps = np.linalg.norm(np.diff(np.asarray(points, np.float64), axis=0), axis=1)
    return np.full(len(steps), min(steps.sum(), limit or np.inf) / len(steps))


class CumulativeMass:
    """The running sum of transition weights as a piecewise linear function of the transition id.

    A window is an interval of mass, and a draw is the inverse function at a random point of it.
    Only the corners are kept, so an episode whose transitions weigh the same takes one entry.
    """

    def __init__(self) -> None:
        self._ids, self._mass = array("d"), array("d")  # The corners, and the mass below each.

    def append(self, ids: Array, weights: Array, oldest: int) -> None:
        """Add the next transitions [T] with their weights [T]. Ids below `oldest` may be forgotten."""
        if not self._ids:
            self._ids, self._mass = array("d", ids[:1]), array("d", [0])
        ends = np.append(weights[1:] != weights[:-1], True)
        self._ids.extend(ids[ends] + 1)
        self._mass.extend(self._mass[-1] + weights.cumsum(dtype=np.float64)[ends])
        if (dead := bisect_left(self._ids, oldest) - 1) > len(self._ids) // 2:
            del self._ids[:dead], self._mass[:dead]

    def draw(self, starts: Array, fractions: Array) -> Array:
        """Ids at `fractions` [K, n] of the mass from `starts` [K] on. Without any mass, they are uniform."""
        ids, mass = np.asarray(self._ids), np.asarray(self._mass)
        low, starts = np.interp(starts, ids, mass)[:, None], starts[:, None]
        drawn = np.interp(low + fractions * (mass[-1] - low), mass, ids)
        if np.count_nonzero(weightless := low >= mass[-1]):
            drawn = np.where(weightless, starts + fractions * (ids[-1] - starts), drawn)
        return np.minimum(np.maximum(drawn, starts), ids[-1] - 1).astype(np.int64)

    def state_dict(self) -> StateDict:
        return {"corners": np.array([self._ids, self._mass])}

    def load_state_dict(self, state: StateDict) -> None:
        self._ids, self._mass = (array("d", row) for row in state["corners"])
