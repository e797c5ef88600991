"""An easier task learned alongside the real one (after Relay HER, Luo et al. 2023)."""

from collections.abc import Sequence

import numpy as np

from herl.core import Array, Episode, require
from herl.geometry import effector_position
from herl.replay.batches import Subtask
from herl.replay.goals import future_states
from herl.replay.store import Rows


class Relay(Subtask):
    """A `share` of each batch gets the goal "bring the effector within `tolerance` of this point".

    `effector` says where the observation holds its position, and `effector_offset` how (see `TaskStructure`).
    With probability `future`, the point is a later position of the effector. Otherwise it is the transition's
    achieved goal, which is where the object is.
    """

    def __init__(
        self,
        effector: Sequence[int],
        share: float = 0.25,
        tolerance: float = 0.03,
        future: float = 0.8,
        effector_offset: int = 0,
    ) -> None:
        require(len(effector), "The relay needs the effector's place in the observation, and none is known.")
        require(0 <= share < 1, f"The relay's share must be in [0, 1), not {share}.")
        require(tolerance > 0 and 0 <= future <= 1, "The relay needs tolerance > 0 and future in [0, 1].")
        self.effector, self.share, self.tolerance, self.future = np.array(effector), share, tolerance, future
        self.effector_offset = effector_offset

    def check(self, episode: Episode) -> None:
        observation, goal, _ = episode.states
        is_observed = np.ndim(observation) == 2 and np.abs(self.effector).max() < observation.shape[1]
        require(
            is_observed and goal.shape[1] == len(self.effector) and goal.dtype.kind == "f",
            f"The relay needs a flat observation with entries {self.effector.tolist()}, and goals that are "
            "points of as many floats. Check `effector`, or switch the relay off for this task.",
        )

    def count(self, size: int) -> int:
        return min(round(self.share * size), size - 1)

    def goals(self, rows: Rows, random: np.random.Generator) -> Array:
        """[R, G] points for the effector."""
        later = random.random((len(rows.ids), 1)) < self.future
        return np.where(later, self._position(future_states(rows, random)), self.store.achieved(rows.state))

    def reward(self, states: Array, goals: Array) -> Array:
        """[R] the task's greatest reward where the effector is at its goal, and else its least."""
        least, greatest = self.task.reward_range or (-1.0, 0.0)
        gap = self._position(states) - goals
        return np.where(np.einsum("ij,ij->i", gap, gap) <= self.tolerance**2, greatest, least)

    def _position(self, states: Array) -> Array:
        entries = self.store.state_ring.take("observation", states)[:, self.effector]
        return effector_position(entries, self.store.achieved(states), self.effector_offset)
