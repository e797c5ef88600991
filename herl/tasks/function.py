"""A task that is given as plain functions."""

from collections.abc import Callable

import numpy as np

from herl.core.types import Array, Extras
from herl.errors import require


class FunctionTask:
    """A `GoalTask` made of functions of (achieved [B, G], goal [B, G], extras).

    By default no goal ends an episode, and the distance between goals is Euclidean.
    """

    def __init__(
        self,
        reward: Callable[[Array, Array, Extras], Array],
        terminated: Callable[[Array, Array, Extras], Array] | None = None,
        reward_range: tuple[float, float] | None = None,
        embed: Callable[[Array], Array] | None = None,
    ) -> None:
        self._reward, self._terminated, self._embed = reward, terminated, embed
        self.reward_range = reward_range

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self._reward(achieved, goal, extras)

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self._terminated(achieved, goal, extras) if self._terminated else np.zeros(len(goal), bool)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        require(
            not rotation_only, "A FunctionTask knows no rotations. Give it an `embed` that keeps only them."
        )
        return self._embed(goals) if self._embed else goals
