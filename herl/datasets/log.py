"""Recorded episodes, whatever file they came from."""

from dataclasses import dataclass, field
from typing import Any

from herl.core.types import Array, Extras


@dataclass(frozen=True)
class Recording:
    """One episode of T steps, unchecked."""

    observations: dict[str, Any]
    """[T + 1, ...] each, under the keys of a goal environment. A plain one is under "observation"."""
    actions: Any
    """[T, ...] in the robot's own units."""
    rewards: Array | None = None
    terminated: bool = False
    extras: Extras = field(default_factory=dict)


@dataclass
class Log:
    name: str
    episodes: dict[int, Recording]
    """By their number in the file, counted from 0."""
    action_bounds: tuple[Array, Array] | None = None
    """The least and the greatest action, if the file says."""
    notes: list[str] = field(default_factory=list)
    """What was assumed where the file leaves a doubt."""

    def blame(self, number: int) -> str:
        return f"{self.name}, episode {number}"
