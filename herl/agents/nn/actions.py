"""From the policy's actions to the environment's. Both lie in [-1, 1]."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from herl.core.types import Array
from herl.errors import require
from herl.structure import Servos


class Greedy(nn.Module):
    """Makes the choices of a discrete action, whose number d has `choices[d]` scores in a row."""

    places: Tensor
    owners: Tensor
    levels: Tensor

    def __init__(self, choices: Sequence[int]) -> None:
        super().__init__()
        counts = np.array(choices, int)
        firsts, owners = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
        # A number with fewer choices than another repeats its last, which argmax then passes over.
        places = firsts[:, None] + np.minimum(np.arange(counts.max(initial=0)), counts[:, None] - 1)
        tables = {"places": places, "owners": owners, "levels": np.arange(len(owners)) - firsts[owners]}
        for name, table in tables.items():
            self.register_buffer(name, torch.from_numpy(table), persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        """[B, A] 1 at each number's highest score, and 0 elsewhere."""
        return (scores[:, self.places].argmax(-1)[:, self.owners] == self.levels).float()


class Actions(nn.Module):
    """Passes actions on, or makes them relative: target = joint position + relative * action.

    A relative action of 0 holds still in any posture. So the actor need not reproduce its inputs in order to
    be precise, and `agent.action_penalty` damps chatter instead of pulling towards the middle of the range.

    Args:
        servos: The fields of a `Servos`, if actions are joint targets.
        relative: The longest move, where a joint's whole range is 2. None keeps actions absolute.
        scale: The share of the range that absolute actions use, about its middle. It tames motors that are so
            strong that exploration throws the robot over.
    """

    slope: Tensor
    middle: Tensor

    def __init__(
        self, servos: Mapping[str, Any] | None, relative: float | None = None, scale: float = 1.0
    ) -> None:
        super().__init__()
        require(relative is None or 0 < relative <= 2, "actions.relative must be above 0 and at most 2.")
        require(0 < scale <= 1, "actions.scale must be above 0 and at most 1.")
        require(scale == 1 or relative is None, "actions.relative has its own scale. Set actions.scale=1.")
        require(
            servos or relative is None,
            "actions.relative needs actions that are joint targets. Give task.structure its servos, "
            "or set it to null.",
        )
        self.arguments = {"servos": servos, "relative": relative, "scale": scale}
        self.relative, self.scale = relative, scale
        if servos and relative:
            given = Servos(**servos)
            low, high, self._joints = torch.tensor(given.low), torch.tensor(given.high), list(given.joints)
            self.register_buffer("slope", 2 / (high - low), persistent=False)
            self.register_buffer("middle", (high + low) / 2, persistent=False)

    def forward(self, observation: Tensor, choice: Tensor) -> Tensor:
        """[..., A] the environment's actions."""
        if not self.relative:
            return self.scale * choice
        return (self._still(observation) + self.relative * choice).clamp(-1, 1)

    def choice(self, observation: Tensor, action: Tensor) -> Tensor:
        """[..., A] the inverse of `forward`. Actions that it cannot give have values beyond [-1, 1]."""
        return (action - self._still(observation)) / self.relative if self.relative else action / self.scale

    def to_env(self, observation: Array, action: Array) -> Array:
        """`forward` on arrays."""
        if not self.relative:
            return self.scale * action
        return self(*self._tensors(observation, action)).cpu().numpy()

    def from_env(self, observation: Array, action: Array) -> Array:
        """`choice` on arrays."""
        if not self.relative:
            return action / self.scale
        return self.choice(*self._tensors(observation, action)).cpu().numpy()

    def _tensors(self, *arrays: Array) -> list[Tensor]:
        return [torch.from_numpy(np.asarray(array, np.float32)).to(self.slope.device) for array in arrays]

    def _still(self, observation: Tensor) -> Tensor:
        return (observation[..., self._joints] - self.middle) * self.slope
