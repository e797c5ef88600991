"""Adapters for tasks that are given as plain functions or have flat observations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from herl.core.types import Array, Extras, State
from herl.errors import require
from herl.replay.store.columns import as_array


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


class FlatObservations:
    """Converts between states and flat observations [..., F] that hold the desired goal at `goal_entries`.

    `to_goal` maps the rest of the observation [..., O] to the goal that it achieves [..., G].
    """

    def __init__(self, to_goal: Callable[[Array], Array], goal_entries: Sequence[int] = ()) -> None:
        self._to_goal, self._entries = to_goal, np.array(goal_entries, np.int64)

    def split(self, flat: Any, goal: Any = None) -> State:
        """Give `goal` [..., G] if the observation does not hold it."""
        flat = as_array("observation", flat)
        require((goal is None) == bool(len(self._entries)), "Give either goal_entries or a goal to split.")
        observation = np.delete(flat, self._entries, axis=-1)
        desired = flat[..., self._entries] if goal is None else as_array("goal", goal)
        return State(observation, np.asarray(self._to_goal(observation)), desired)

    def merge(self, state: State) -> Array:
        """The flat observation, with the state's goal at `goal_entries`, or else at the end."""
        joined = np.concatenate([state.observation, state.desired_goal], axis=-1)
        if not len(self._entries):
            return joined
        places = np.concatenate([np.delete(np.arange(joined.shape[-1]), self._entries), self._entries])
        return joined[..., np.argsort(places % joined.shape[-1])]
