"""Keeping the policy's waypoints up with the ground that training has covered."""

from dataclasses import dataclass

from herl.agents.policy.waypoints import Waypoints, map_waypoints
from herl.core.types import StateDict
from herl.replay import ReplayBuffer

GROWTH = 1.05
"""A map is made whenever the transitions have grown by this factor. So all maps cost 20 of the last."""


@dataclass
class Mapping:
    """Maps the stored episodes into at most `count` `waypoints`, which exploration and the policy share."""

    waypoints: Waypoints
    count: int
    buffer: ReplayBuffer
    mapped: int = 0
    """How many transitions had been stored when the last map was made."""

    def update(self) -> None:
        """This changes the policy, so it must not come between an evaluation and a save."""
        if self.buffer.ids.stop <= GROWTH * self.mapped:
            return
        paths = [episode.states.achieved_goal for episode in self.buffer.episodes()]
        self.waypoints.load_state_dict(map_waypoints(paths, self.count).state_dict())
        self.mapped = self.buffer.ids.stop

    def state_dict(self) -> StateDict:
        return {"mapped": self.mapped}

    def load_state_dict(self, state: StateDict) -> None:
        self.mapped = state["mapped"]
