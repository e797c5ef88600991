"""Holding each action for `env.action_repeat` steps, in the deployed policy as in training.

In training, the environments repeat the action themselves, and return the steps as one transition.
"""

from typing import Any

import torch
from torch import Tensor

from herl.agents import Agent
from herl.agents.policy import Policy, PolicyPart, Tensors
from herl.building import Extension
from herl.core import EnvSpec, InputError

NEW_GOAL = 0.1
"""A goal counts as new once it has moved by this share of the way that was left when the action was chosen.

So a goal that drifts, or that a sensor measures, does not end a hold."""


def restore(policy: Policy, content: dict[str, Any]) -> None:
    """Give a loaded policy the part that its file describes."""
    if content.get("action_repeat", 1) > 1:
        policy.parts["holding"] = Holding(content["action_repeat"], policy.spec)


class HeldActions(Extension):
    def wrap_agent(self, agent: Agent) -> Agent:
        config = self.plan.config
        is_delayed, is_shown = config.perturbations.longest_delay, config.demonstrations.are_given
        if not self.plan.dataset and (agent.traits.hidden_size or is_shown or is_delayed):
            cause = "A run with a hidden state, demonstrations or perturb.action_delay goes step by step"
            raise InputError(f"{cause}, so it needs env.action_repeat=1.")
        return agent

    def extend_policy(self, policy: Policy) -> None:
        if self.plan.config.env.policy_repeats:
            policy.parts["holding"] = Holding(self.plan.config.env.action_repeat, policy.spec)


class Holding(PolicyPart):
    """Sends each chosen action for `steps` steps, or until the goal is a new one.

    It keeps the action, the achieved and the desired goal for which that was chosen, and the number of steps
    left. Zeros mean that nothing is held.
    """

    def __init__(self, steps: int, spec: EnvSpec) -> None:
        super().__init__()
        self.steps, self.size = steps, spec.action_size + 2 * spec.goal_size + 1

    def after(self, action: Tensor, state: Tensors, kept: Tensor) -> tuple[Tensor, Tensor]:
        _, achieved, goal = state
        action_size, goal_size, steps_left = action.shape[1], goal.shape[1], kept[:, -1:]
        goes_on = steps_left > 0
        if goal_size:
            old_achieved, old_goal = kept[:, action_size:-1].split(goal_size, dim=1)
            goes_on = goes_on & (_distance(goal, old_goal) <= NEW_GOAL * _distance(old_achieved, old_goal))
        continued = torch.cat([kept[:, :-1], steps_left - 1], dim=1)
        begun = torch.cat([action, achieved, goal, torch.full_like(steps_left, self.steps - 1)], dim=1)
        kept = torch.where(goes_on, continued, begun)
        return kept[:, :action_size], kept

    def entries(self) -> dict[str, Any]:
        return {"action_repeat": self.steps}


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().sum(dim=1, keepdim=True)
