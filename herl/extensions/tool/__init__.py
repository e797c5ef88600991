"""Control of an arm's tool, which `tool.speed` switches on. `herl/tool.py` has the kinematics.

The agent learns in the tool's own actions, and the deployed policy converts them to joint targets.
"""

from typing import Any

import torch
from torch import Tensor

from herl.agents.policy import PastActions, Policy, PolicyPart, Tensors
from herl.core import EnvSpec
from herl.structure import Arm, Chain, Servos
from herl.tool import Tool

MOST_LEAD = 0.5
"""A joint that is this many radians from its target is blocked or misread, unless an episode has begun."""


def restore(policy: Policy, content: dict[str, Any]) -> None:
    """Give a loaded policy the part that its file describes."""
    if "tool" in content:
        ToolControl(content["tool"], content["network_spec"]).attach(policy)


class ToolControl(PolicyPart):
    """Runs a `Tool` in torch, from its arguments as plain values. `network_spec` is what the network sees."""

    needs_its_state = True

    def __init__(self, arguments: dict[str, Any], network_spec: dict[str, Any]) -> None:
        super().__init__()
        arm = Arm(**arguments["arm"] | {"chain": Chain(**arguments["arm"]["chain"])})
        built: dict[str, Any] = {"arm": arm, "servos": Servos(**arguments["servos"]), "xp": torch}
        self.tool = Tool(**arguments | built)
        self._entries = {"tool": arguments, "network_spec": network_spec}
        self._sizes = [self.tool.memory_size, EnvSpec.from_dict(network_spec).goal_size]
        self.size = sum(self._sizes)

    def attach(self, policy: Policy) -> None:
        """Become the outermost part, so that the others see the tool's actions and features."""
        if isinstance(past := policy.parts.get("past_actions"), PastActions):
            policy.parts["past_actions"] = PastActions(past.count, self.tool.action_size)
        policy.parts = {"tool": self} | policy.parts

    def before(self, state: Tensors, kept: Tensor) -> Tensors:
        memory, _ = self._recall(state, kept)
        return self.tool.observe(state[0].cpu(), memory).to(kept.device), state[1], state[2]

    def after(self, action: Tensor, state: Tensors, kept: Tensor) -> tuple[Tensor, Tensor]:
        memory, must_wait = self._recall(state, kept)
        targets, memory = self.tool.command(action.cpu() * ~must_wait, state[0].cpu(), memory)
        return targets.to(kept.device), torch.cat([memory.to(kept.device), state[2]], 1)

    def _recall(self, state: Tensors, kept: Tensor) -> tuple[Tensor, Tensor]:
        """The tool's memory, and whether its targets must wait for the arm [B, 1]. A new goal starts anew."""
        (memory, goal), joints = kept.cpu().split(self._sizes, 1), state[0].cpu()[:, self.tool.joints]
        lead = (memory[:, :-1] - joints)[:, : self.tool.hinges].abs().amax(1, keepdim=True) * memory[:, -1:]
        is_far, is_new = lead > MOST_LEAD, (goal != state[2].cpu()).any(1, keepdim=True)
        return memory * ~(is_far & is_new), is_far & ~is_new

    def entries(self) -> dict[str, Any]:
        return self._entries
