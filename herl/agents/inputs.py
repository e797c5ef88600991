"""From a state and its goal to the standardized numbers that the networks see."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from herl.errors import require


class Inputs(nn.Module):
    """Joins observation and goal, then standardizes each number by its running mean and deviation.

    Args:
        effector: Where the observation holds the effector. If given, relay goals get slots of their own.
        goal: Give the goal as it is, as its offset from the achieved goal, or both.
        achieved_goal: Whether to give the achieved goal too. None: unless the observation holds it.
        clip: Standardized numbers are kept within this bound.
        min_deviation: Numbers that vary less than this are not magnified further.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    scale: Tensor
    shift: Tensor

    def __init__(
        self,
        observation_size: int,
        goal_size: int,
        effector: Sequence[int],
        goal: Literal["absolute", "relative", "both"] = "both",
        achieved_goal: bool | None = None,
        clip: float = 5.0,
        min_deviation: float = 1e-6,
    ) -> None:
        super().__init__()
        require(clip > 0 and min_deviation > 0, "inputs.clip and inputs.min_deviation must be above 0.")
        self.effector, self.goal, self.achieved_goal = list(effector), goal, bool(achieved_goal)
        self.clip, self.min_deviation = clip, min_deviation
        self.observation_size, self.goal_size = observation_size, goal_size
        self.state_size = observation_size + goal_size * self.achieved_goal
        """The first so many inputs do not depend on the goal."""
        self.size = self.state_size + goal_size * (1 + (goal == "both")) + len(effector) + bool(effector)
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(self.size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(self.size, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(self.size))
        self.register_buffer("shift", torch.zeros(self.size))

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs to build these inputs again."""
        names = (
            "observation_size",
            "goal_size",
            "effector",
            "goal",
            "achieved_goal",
            "clip",
            "min_deviation",
        )
        return {name: getattr(self, name) for name in names}

    def join(
        self, observation: Tensor, achieved: Tensor, goal: Tensor, relay: Tensor | None = None
    ) -> Tensor:
        """Raw inputs [..., size]. Where `relay` [...] is 1, the goal is a point for the effector."""
        goals = [goal] if self.goal != "relative" else []
        if self.goal != "absolute":
            goals.append(goal - achieved)
        if self.effector:
            flag = torch.zeros_like(goal[..., :1]) if relay is None else relay[..., None]
            goals = [part * (1 - flag) for part in goals]
            goals += [(goal - observation[..., self.effector]) * flag, flag]
        return torch.cat([observation, *([achieved] if self.achieved_goal else []), *goals], dim=-1)

    def forward(
        self, observation: Tensor, achieved: Tensor, goal: Tensor, relay: Tensor | None = None
    ) -> Tensor:
        raw = self.join(observation, achieved, goal, relay)
        return ((raw - self.shift) * self.scale).clamp(-self.clip, self.clip)

    def observe(self, raw: Tensor) -> None:
        """Merge joined inputs [..., size] into the running statistics (Chan et al. 1979)."""
        raw = raw.reshape(-1, self.size).double()
        self.count += len(raw)
        share, gap = len(raw) / self.count, raw.mean(0) - self.mean
        self.variance += share * (raw.var(0, correction=0) - self.variance + (1 - share) * gap**2)
        self.mean += share * gap
        self.shift.copy_(self.mean)
        self.scale.copy_(self.variance.sqrt().clamp(min=self.min_deviation).reciprocal())
