"""Curriculum-guided selection among relabelled transitions (CHER, Fang et al. 2019)."""

import math
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval
from numpy.random import Generator

from herl.core import Array, PositiveOrInfinite, Weight, checks_ranges, require
from herl.replay.store import Rows, Stage, below


class Selector(Stage):
    """Keeps the best of more transitions than are needed. Subclasses override `candidates` and `select`."""

    needs_task = True

    def candidates(self, size: int) -> int:
        """How many transitions C to draw in order to keep `size`."""
        raise NotImplementedError

    def select(self, rows: Rows, goals: Array, size: int, updates: Array, random: Generator) -> Array:
        """[K, size] positions among the candidates [K, C] with goals [K, C, G], for these updates [K]."""
        raise NotImplementedError

    def keep(
        self, rows: Rows, goals: Array, candidates: int, size: int, updates: Array, random: Generator
    ) -> Array:
        """Flat indices into K batches: the best `size` of each one's first `candidates`, and the rest."""
        places = np.arange(len(goals)).reshape(len(updates), -1)
        offered, rest = places[:, :candidates], places[:, candidates:]
        chosen = self.select(rows.select(offered), goals.take(offered, axis=0), size, updates, random)
        return np.concatenate([chosen + places[:, :1], rest], axis=1).ravel()


class CurriculumSelector(Selector):
    """Prefers diverse goals at first and close ones later, by choosing the set A that maximizes

        weight * sum_{i in A} proximity(i) + sum_j max_{i in A} similarity(i, j).

    Args:
        ratio: Candidates drawn per transition kept.
        group_size: The batch is chosen in independent groups of this many transitions. Time grows with it.
        trials: Each pick is the best of this many random candidates.
        weight: The weight of proximity at first.
        growth: The fraction by which that weight grows with each batch.
        max_weight: The weight stops growing here.
        proximity: Closeness to the stored `desired` goal, as in the paper, or to the `achieved` goal, as in
            the authors' code. It is 1 at no distance and 0 for the farthest candidate of the group.
        rotation_only: Measure distances between the goals' rotations alone.
        bandwidth: The width of the Gaussian similarity, in distances between neighbouring candidates.
    """

    @checks_ranges
    def __init__(
        self,
        ratio: Annotated[float, Interval(ge=1, le=100)] = 2.0,
        group_size: Annotated[int, Interval(ge=1, le=4096)] = 16,
        trials: Annotated[int, Interval(ge=1, le=1000)] = 3,
        weight: float = 1.0,
        growth: Weight = 1e-4,
        max_weight: float = 100.0,
        proximity: Literal["desired", "achieved"] = "desired",
        rotation_only: bool = False,
        bandwidth: PositiveOrInfinite = 2.0,
    ) -> None:
        require(0 <= weight <= max_weight < math.inf, "The selector needs 0 <= weight <= max_weight < inf.")
        require(proximity in ("desired", "achieved"), f"proximity is desired or achieved, not {proximity}.")
        self.ratio, self.group_size, self.trials = ratio, group_size, trials
        self.weight, self.growth, self.max_weight = weight, growth, max_weight
        self.proximity, self.rotation_only, self.bandwidth = proximity, rotation_only, bandwidth

    def weights(self, updates: Array) -> Array:
        """min(weight * (1 + growth)^updates, max_weight), without overflow."""
        limit = math.log(self.max_weight / self.weight) if self.weight else 0.0
        return self.weight * np.exp(np.minimum(updates * math.log1p(self.growth), limit))

    def _groups(self, size: int) -> tuple[int, int, int]:
        """The groups in a batch, and the picks and candidates in a group."""
        groups = math.ceil(size / self.group_size)
        picks = math.ceil(size / groups)
        return groups, picks, math.ceil(picks * self.ratio)

    def candidates(self, size: int) -> int:
        groups, _, width = self._groups(size)
        return groups * width

    def select(self, rows: Rows, goals: Array, size: int, updates: Array, random: Generator) -> Array:
        groups, picks, width = self._groups(size)
        targets = (self.store.desired if self.proximity == "desired" else self.store.achieved)(rows.state)
        points, targets = (self._embed(values, width) for values in (goals, targets))
        distance = np.sqrt(np.square(points - targets).sum(axis=1))
        proximity = 1 - distance / np.maximum(distance.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)
        weights = self.weights(updates)
        bonus = proximity * weights.repeat(groups)[:, None].astype(np.float32)
        chosen, covered = greedy(similarity(points, self.bandwidth), bonus, picks, self.trials, random)
        self.averages.record("curriculum/weight", weights[-1])
        self.averages.record("curriculum/proximity", np.take_along_axis(proximity, chosen, axis=1).mean())
        self.averages.record("curriculum/diversity", covered.mean())
        # The groups' picks are interleaved, so that cutting to `size` drops only last picks.
        chosen = chosen.reshape(-1, groups, picks) + width * np.arange(groups)[:, None]
        return chosen.transpose(0, 2, 1).reshape(len(updates), -1)[:, :size]

    def _embed(self, goals: Array, width: int) -> Array:
        """Goals [K, C, G] as points [groups, E, width]: NumPy is slow along a short last axis."""
        points = self.task.embed(goals, self.rotation_only)
        return np.array(points.reshape(-1, width, points.shape[-1]).transpose(0, 2, 1), np.float32, order="C")


def similarity(points: Array, bandwidth: float) -> Array:
    """exp(-distance^2 / (2 sigma^2)) [groups, C, C] within each group of points [groups, E, C].

    Sigma is `bandwidth` times the root mean square distance from the first few points to their nearest
    neighbours. Duplicates would make that zero, so it counts as at least a tenth of the group's spread.
    """
    points = points - points[..., :1]
    points -= points.mean(axis=2, keepdims=True)
    halves = np.square(points).sum(axis=1, keepdims=True) / 2
    # left_i . right_j = -|x_i - x_j|^2 / 2
    left = np.concatenate([points, -halves, np.ones_like(halves)], axis=1).transpose(0, 2, 1)
    right = np.concatenate([points, np.ones_like(halves), -halves], axis=1)
    probes = np.arange(min(8, points.shape[2]))
    near = left[:, : len(probes)] @ right
    near[:, probes, probes] = -np.inf
    spacing = np.maximum(-near.max(axis=2).mean(axis=1), halves.mean(axis=(1, 2)) / 100)
    exponent = left @ (right / (2 * bandwidth**2 * spacing + np.finfo(np.float32).tiny)[:, None, None])
    return np.exp(exponent, out=exponent)


def greedy(kernel: Array, bonus: Array, picks: int, trials: int, random: Generator) -> tuple[Array, Array]:
    """Stochastic greedy facility location, in all groups at once.

    Takes similarities [groups, C, C] and a bonus for choosing each candidate [groups, C]. Returns the chosen
    [groups, picks], and each candidate's similarity to the nearest of them [groups, C].
    """
    groups, width = bonus.shape
    kernel, group, ones = kernel.reshape(-1, width), np.arange(groups), np.ones(width, kernel.dtype)
    # As in a shuffle, each group's chosen gather at the front of `order` and the rest stay behind them.
    order, offsets = np.arange(groups * width), group * width
    done = np.arange(picks)[:, None, None]
    if trials < width:
        places = offsets + done + below(width - done, (picks, trials, groups), random)
    else:
        places = offsets + np.maximum(done, np.arange(width)[:, None])
    covered = np.zeros((groups, width), kernel.dtype)
    for pick, place in enumerate(places):
        tried = order.take(place.ravel())
        cover = kernel.take(tried, axis=0).reshape(-1, groups, width)
        cover = np.maximum(cover, covered, out=cover).reshape(-1, width)
        best = (cover.dot(ones) + bonus.take(tried)).reshape(-1, groups).argmax(axis=0) * groups + group
        covered = cover.take(best, axis=0)
        order[place.take(best)] = order[pick::width].copy()
        order[pick::width] = tried.take(best)
    return order.reshape(groups, width)[:, :picks] - offsets[:, None], covered
