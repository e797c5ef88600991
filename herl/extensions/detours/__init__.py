"""Exploring with the goals of other episodes, which `exploration.detour_rate` switches on."""

from dataclasses import dataclass

import numpy as np

from herl.building import Extension
from herl.core import Array
from herl.training.exploration import Aim, Context, Explorer


class DetourExtension(Extension):
    def explorers(self) -> dict[str, Explorer]:
        return {"detours": Detours(self.plan.config.exploration.detour_rate)}


@dataclass
class Detours(Explorer):
    """At each step, every second environment turns to another one's goal with probability `rate`.

    It keeps that goal until its next detour or the end of its episode. A policy that is stuck then makes
    purposeful moves, where noise would only make it tremble.
    """

    rate: float
    goals: Array | None = None
    """[N // 2, G], and NaN where an environment follows its own goal."""
    saved = ("goals",)

    def pursue(self, aim: Aim, context: Context) -> Aim:
        goals = aim.state.desired_goal.copy()
        own = goals[1::2]
        turning = context.random.random((len(own), 1)) < self.rate
        kept = np.nan if self.goals is None else self.goals
        self.goals = np.where(turning, context.random.choice(goals, len(own)), kept)
        goals[1::2] = np.where(np.isnan(self.goals), own, self.goals)
        return aim.towards(goals)

    def end_episodes(self, ended: Array) -> None:
        if self.goals is not None:
            self.goals[ended[1::2]] = np.nan
