"""Explorers that pursue other goals than the episode's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from herl.agents.policy.waypoints import Waypoints
from herl.core.types import Array, StateDict
from herl.structure import effector_position
from herl.training.exploration import Aim, Context, Explorer


@dataclass
class Detours(Explorer):
    """At each step, every second environment turns to another one's goal with probability `rate`.

    It keeps that goal until its next detour or the end of its episode. A policy that is stuck then makes
    purposeful moves, where noise would only make it tremble.
    """

    rate: float
    _goals: Array | None = None
    """[N // 2, G], and NaN where an environment follows its own goal."""

    def pursue(self, aim: Aim, context: Context) -> Aim:
        goals = aim.state.desired_goal.copy()
        own = goals[1::2]
        turning = context.random.random((len(own), 1)) < self.rate
        kept = np.nan if self._goals is None else self._goals
        self._goals = np.where(turning, context.random.choice(goals, len(own)), kept)
        goals[1::2] = np.where(np.isnan(self._goals), own, self._goals)
        return aim._replace(state=aim.state._replace(desired_goal=goals))

    def end_episodes(self, ended: Array) -> None:
        if self._goals is not None:
            self._goals[ended[1::2]] = np.nan

    def state_dict(self) -> StateDict:
        return {"goals": self._goals}

    def load_state_dict(self, state: StateDict) -> None:
        self._goals = state.get("goals")


@dataclass
class NextWaypoint(Explorer):
    """Aims at the next waypoint on the way to a distant goal, as the policy does."""

    waypoints: Waypoints

    def pursue(self, aim: Aim, context: Context) -> Aim:
        device, goal = self.waypoints.points.device, aim.state.desired_goal
        ends = (torch.tensor(each, dtype=torch.float32, device=device) for each in aim.state[1:])
        near = self.waypoints(*ends).cpu().numpy().astype(goal.dtype)
        return aim._replace(state=aim.state._replace(desired_goal=near))


@dataclass
class RelayApproach(Explorer):
    """Gives an effector that is further than `tolerance` from the object the subgoal of reaching it.

    The probability falls linearly from `share` to 0 over `updates` updates. Once the policy finds the object
    by itself, the subgoal only spoils its episodes.
    """

    effector: Sequence[int]
    tolerance: float
    share: float
    updates: int
    effector_offset: int = 0

    def pursue(self, aim: Aim, context: Context) -> Aim:
        observation, achieved, goal = aim.state
        position = effector_position(observation[:, list(self.effector)], achieved, self.effector_offset)
        gap = np.linalg.norm(position - achieved, axis=-1)
        chance = self.share * (1 - context.updates / self.updates)
        subgoal = (gap > self.tolerance) & (context.random.random(len(gap)) < chance)
        return Aim(aim.state._replace(desired_goal=np.where(subgoal[:, None], achieved, goal)), subgoal)
