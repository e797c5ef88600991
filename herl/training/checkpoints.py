"""When a run is saved."""

from collections.abc import Mapping
from time import perf_counter
from typing import Protocol

from herl.core.types import StateDict
from herl.errors import require
from herl.runs.folder import RunFolder

MOST_TIME_SHARE = 0.02
"""The clock's checkpoints are spaced so that they take at most this share of a run."""


class Stateful(Protocol):
    def state_dict(self) -> StateDict: ...

    def load_state_dict(self, state: StateDict) -> None: ...


class Checkpoints:
    """Saves all parts of a run into one file, and restores them in the order given.

    Args:
        every_seconds: The least time between checkpoints. Slow saves are spaced further apart.
    """

    def __init__(self, folder: RunFolder, parts: Mapping[str, Stateful], every_seconds: float = 60.0) -> None:
        self.folder, self.parts, self.every_seconds = folder, parts, every_seconds
        self._next: float | None = None

    @staticmethod
    def check(every_seconds: float) -> None:
        require(every_seconds >= 0, "checkpoints.every_seconds must be 0 or more.")

    def is_due(self, evaluated: bool) -> bool:
        """The first comes with the first evaluation, later ones by the clock."""
        return evaluated if self._next is None else perf_counter() >= self._next

    def save(self) -> None:
        begun = perf_counter()
        self.folder.write_checkpoint({name: part.state_dict() for name, part in self.parts.items()})
        ended = perf_counter()
        self._next = ended + max(self.every_seconds, (ended - begun) / MOST_TIME_SHARE)

    def restore(self) -> None:
        """Continue from the folder's checkpoint. A run that has none yet begins again."""
        if state := self.folder.read_checkpoint():
            for name, part in self.parts.items():
                part.load_state_dict(state[name])
