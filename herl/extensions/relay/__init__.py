"""The relay, which `replay.relay` switches on: the agent also learns to bring its effector to any point.

Exploration uses that skill to find the object. `herl.replay.Relay` is the stage that gives it such goals.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from herl.building import Extension
from herl.errors import require
from herl.geometry import effector_position
from herl.replay import Relay
from herl.structure import TaskStructure
from herl.training.exploration import Aim, Context, Explorer


class RelayExtension(Extension):
    def add_stages(self, stages: dict[str, Any]) -> None:
        structure, settings = self.plan.description.structure, dict(self.plan.config.relay)
        cause = "The relay needs the place of an effector's position in the observation, one for each axis"
        require(structure.effector, f"{cause}. Set task.effector=[INDICES], or replay.relay=false.")
        stages["relay"] = Relay(structure.effector, **settings, effector_offset=structure.effector_offset)

    def explorers(self) -> dict[str, Explorer]:
        config, structure = self.plan.config, self.plan.description.structure
        share, updates = config.exploration.relay_share, config.exploration.relay_updates
        return {"relay": RelayApproach(structure, config.relay.tolerance, share, updates)}


@dataclass
class RelayApproach(Explorer):
    """Gives an effector that is further than `tolerance` from the object the subgoal of reaching it.

    The probability falls linearly from `share` to 0 over `updates` updates. Once the policy finds the object
    by itself, the subgoal only spoils its episodes.
    """

    structure: TaskStructure
    tolerance: float
    share: float
    updates: int

    def pursue(self, aim: Aim, context: Context) -> Aim:
        observation, achieved, goal = aim.state
        entries = observation[:, list(self.structure.effector)]
        position = effector_position(entries, achieved, self.structure.effector_offset)
        gap = np.linalg.norm(position - achieved, axis=-1)
        chance = self.share * (1 - context.updates / self.updates)
        subgoal = (gap > self.tolerance) & (context.random.random(len(gap)) < chance)
        return aim.towards(np.where(subgoal[:, None], achieved, goal))._replace(subgoal=subgoal)
