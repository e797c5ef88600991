"""Data augmentation by the symmetries of a task (Lin et al. 2020)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from herl.core.types import Array, Batch, Episode, State
from herl.errors import require
from herl.replay.stage import Stage, below
from herl.structure import Reflection, Symmetry


class _Compositions:
    """Every subset of some reflections, applied in order. Bit s of a code says whether s is in the subset."""

    def __init__(self, reflections: Sequence[Reflection]) -> None:
        self.size = len(reflections[0].order)
        require(all(len(each.order) == self.size for each in reflections), "The symmetries differ in size.")
        order, sign, offset = np.arange(self.size)[None], np.ones((1, self.size)), np.zeros((1, self.size))
        for reflection in reflections:
            order = np.concatenate([order, order[:, reflection.order]])
            sign = np.concatenate([sign, sign[:, reflection.order] * reflection.sign])
            offset = np.concatenate([offset, reflection(offset)])
        self._sign, self._offset = (np.array(table, np.float32, order="C") for table in (sign, offset))
        self._swaps = [(to, order[:, to] - to) for to in range(self.size) if (order[:, to] != to).any()]

    def __call__(self, codes: Array, *arrays: Array) -> list[Array]:
        """Reflect arrays [..., size] by codes [...]."""
        sign, offset = self._sign.take(codes, axis=0), self._offset.take(codes, axis=0)
        results = [values * sign for values in arrays]
        for to, shift in self._swaps:
            source = np.arange(to, sign.size, self.size).reshape(codes.shape) + shift.take(codes)
            for values, result in zip(arrays, results, strict=True):
                result[..., to] = values.take(source) * sign[..., to]
        return [np.add(result, offset, out=result) for result in results]


class Mirrors(Stage):
    """Applies each symmetry, independently, to a random half of the transitions."""

    def __init__(self, symmetries: Sequence[Symmetry]) -> None:
        require(len(symmetries) <= 12, "Give at most 12 symmetries: their products are formed for you.")
        self._count = len(symmetries)
        self._observation = _Compositions([symmetry.observation for symmetry in symmetries])
        self._goal = _Compositions([symmetry.goal for symmetry in symmetries])
        self._action = _Compositions([symmetry.action for symmetry in symmetries])

    def check(self, episode: Episode) -> None:
        given = (episode.states.observation, episode.states.achieved_goal, episode.action)
        shapes = [np.shape(values)[1:] for values in given]
        needed = [(part.size,) for part in (self._observation, self._goal, self._action)]
        require(
            shapes == needed,
            f"The symmetries are for an observation, goal and action of shapes {needed}, not {shapes}.",
        )

    def codes(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        return below(1 << self._count, shape, random)

    def reflect(self, batch: Batch, codes: Array) -> Batch:
        """A sequence has one code for all its transitions."""
        if codes.ndim < batch.reward.ndim:
            codes = np.broadcast_to(codes[..., None], batch.reward.shape)
        observations = self._observation(codes, batch.state.observation, batch.next_state.observation)
        goals = self._goal(codes, *batch.state[1:], *batch.next_state[1:])
        return replace(
            batch,
            state=State(observations[0], *goals[:2]),
            action=self._action(codes, batch.action)[0],
            next_state=State(observations[1], *goals[2:]),
            second=batch.second and self.reflect(batch.second, codes),
        )
