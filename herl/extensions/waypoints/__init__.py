"""Waypoints, which `waypoints=N` switches on: the policy is sent to a distant goal in short trips."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

from herl.agents import Agent, Policy
from herl.agents.state import from_arrays, to_arrays
from herl.building import Extension
from herl.core import Episode, StateDict, Stateful, require
from herl.extensions.waypoints.search import Waypoints, map_waypoints
from herl.runs.folder import has_checkpoint
from herl.training.exploration import Aim, Context, Explorer

if TYPE_CHECKING:
    from herl.building.plan import Plan
    from herl.replay import ReplayBuffer
    from herl.training.collector import Sink

GROWTH = 1.05
"""A map is made whenever the transitions have grown by this factor. All maps then cost 20 times the last."""


def restore(policy: Policy, content: dict[str, Any]) -> None:
    """Give a loaded policy the map that its file holds."""
    if "waypoints" in content:
        policy.parts["waypoints"] = Waypoints(**content["waypoints"])


class WaypointExtension(Extension):
    """Keeps the map, which exploration and the policy share, up to date with the stored episodes."""

    def __init__(self, plan: "Plan") -> None:
        super().__init__(plan)
        require(
            plan.description.goals_are_points and not plan.description.spec.has_training_only,
            "waypoints need goals that are points, and no task.training_only, which keeps the achieved goal "
            "from the policy. Set waypoints=0.",
        )
        self.waypoints = Waypoints(torch.zeros(1, plan.description.spec.goal_size), torch.zeros(1, 1))
        """On this first map, every goal is within reach."""
        self._mapped = 0
        """How many transitions had been stored when the last map was made."""

    def start_from(self, checkpoint: StateDict) -> None:
        if self.plan.dataset:
            return
        require("waypoints" in checkpoint, "start_from has no waypoints. Set waypoints=0.")
        self.load_state_dict(checkpoint["waypoints"])
        count = len(self.waypoints.points)
        require(count <= self.plan.config.waypoints, f"start_from has waypoints={count}. Set that, or 0.")

    def add_episodes(self, sink: "Sink", buffer: "ReplayBuffer", agent: Agent) -> None:
        self._buffer = buffer
        # A run's own checkpoint holds the map.
        if self.plan.dataset and not has_checkpoint(self.plan.config.resume):
            self._map(self.plan.dataset)

    def extend_policy(self, policy: Policy) -> None:
        policy.parts["waypoints"] = self.waypoints

    def explorers(self) -> dict[str, Explorer]:
        return {"waypoints": NextWaypoint(self.waypoints)}

    def add_saved(self, saved: dict[str, Stateful]) -> None:
        saved["waypoints"] = self

    def after_step(self) -> None:
        # The buffer of a run with start_from begins empty, so a new map would know less than the old.
        is_fixed = self.plan.dataset or self.plan.config.start_from
        if not is_fixed and self._buffer.ids.stop > GROWTH * self._mapped:
            self._map(list(self._buffer.episodes()))
            self._mapped = self._buffer.ids.stop

    def _map(self, episodes: list[Episode]) -> None:
        paths = [episode.states.achieved_goal for episode in episodes]
        self.waypoints.load_state_dict(map_waypoints(paths, self.plan.config.waypoints).state_dict())

    def state_dict(self) -> StateDict:
        return {"map": to_arrays(dict(self.waypoints.state_dict())), "mapped": self._mapped}

    def load_state_dict(self, state: StateDict) -> None:
        self.waypoints.load_state_dict(from_arrays(state["map"]))
        self._mapped = state["mapped"]


@dataclass
class NextWaypoint(Explorer):
    """Aims at the next waypoint on the way to a distant goal, as the policy does."""

    waypoints: Waypoints

    def pursue(self, aim: Aim, context: Context) -> Aim:
        device, goal = self.waypoints.points.device, aim.state.desired_goal
        ends = (torch.tensor(each, dtype=torch.float32, device=device) for each in aim.state[1:])
        return aim.towards(self.waypoints(*ends).cpu().numpy().astype(goal.dtype))
