"""Holding an action for several steps, as part of a policy's hidden state."""

from dataclasses import dataclass

import torch
from torch import Tensor

NEW_GOAL = 0.1
"""A goal counts as new once it has moved by this share of the way that was left when the action was chosen.

So a goal that drifts, or that a sensor measures, does not end a hold."""


@dataclass(frozen=True)
class Holding:
    """Keeps each chosen action for `steps` steps, or until the goal is a new one.

    Its state [B, size] holds the action, the achieved and the desired goal for which that was chosen, and the
    number of steps left. Zeros mean that nothing is held.
    """

    steps: int
    action_size: int
    goal_size: int

    @property
    def size(self) -> int:
        return 0 if self.steps == 1 else self.action_size + 2 * self.goal_size + 1

    def __call__(self, chosen: Tensor, achieved: Tensor, goal: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
        """The actions to send [B, A], which are those just `chosen` or the held ones, and the next state."""
        if self.steps == 1:
            return chosen, held
        steps_left = held[:, -1:]
        goes_on = steps_left > 0
        if self.goal_size:
            old_achieved, old_goal = held[:, self.action_size : -1].split(self.goal_size, dim=1)
            goes_on = goes_on & (_distance(goal, old_goal) <= NEW_GOAL * _distance(old_achieved, old_goal))
        continued = torch.cat([held[:, :-1], steps_left - 1], dim=1)
        begun = torch.cat([chosen, achieved, goal, torch.full_like(steps_left, self.steps - 1)], dim=1)
        held = torch.where(goes_on, continued, begun)
        return held[:, : self.action_size], held


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().sum(dim=1, keepdim=True)
