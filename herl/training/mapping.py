"""Keeping the policy's waypoints up with the ground that training has covered."""

from dataclasses import dataclass

from herl.agents.policy.waypoints import Waypoints, map_waypoints
from herl.core.types import StateDict
from herl.replay import ReplayBuffer
from herl.training.callbacks import Callback, Run

GROWTH = 1.05
"""A map is made whenever the transitions have grown by this factor. So all maps cost 20 of the last."""


@dataclass
class Mapping(Callback):
    """Maps the stored episodes into `waypoints`, which exploration and the policy share."""

    waypoints: Waypoints
    buffer: ReplayBuffer
    mapped: int = 0
    """How many transitions had been stored when the last map was made."""

    def on_step(self, run: Run) -> None:
        if self.buffer.ids.stop <= GROWTH * self.mapped:
            return
        paths = [episode.states.achieved_goal for episode in self.buffer.episodes()]
        self.waypoints.load_state_dict(map_waypoints(paths, len(self.waypoints.points)).state_dict())
        self.mapped = self.buffer.ids.stop

    def state_dict(self) -> StateDict:
        return {"mapped": self.mapped}

    def load_state_dict(self, state: StateDict) -> None:
        self.mapped = state["mapped"]
