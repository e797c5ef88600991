"""An adapter for observations that are flat arrays with the goal inside."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from herl.core.types import Array, State
from herl.errors import require
from herl.replay.store.columns import as_array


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
