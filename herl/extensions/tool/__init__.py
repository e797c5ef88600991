"""Control of an arm's tool, which `tool.speed` switches on. `herl/tool.py` has the kinematics.

The agent learns in the tool's own actions, and the deployed policy converts them to joint targets.
"""

from typing import Any

import torch
from torch import Tensor

from herl.agents.policy import PastActions, Policy, PolicyPart, Tensors
from herl.structure import Arm, Chain, Servos
from herl.tool import Tool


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
        self.size, self._entries = self.tool.memory_size, {"tool": arguments, "network_spec": network_spec}

    def attach(self, policy: Policy) -> None:
        """Become the outermost part, so that the others see the tool's actions and features."""
        if isinstance(past := policy.parts.get("past_actions"), PastActions):
            policy.parts["past_actions"] = PastActions(past.count, self.tool.action_size)
        policy.parts = {"tool": self} | policy.parts

    def before(self, state: Tensors, kept: Tensor) -> Tensors:
        return self.tool.observe(state[0].cpu(), kept.cpu()).to(kept.device), state[1], state[2]

    def after(self, action: Tensor, state: Tensors, kept: Tensor) -> tuple[Tensor, Tensor]:
        targets, memory = self.tool.command(action.cpu(), state[0].cpu(), kept.cpu())
        return targets.to(kept.device), memory.to(kept.device)

    def entries(self) -> dict[str, Any]:
        return self._entries
