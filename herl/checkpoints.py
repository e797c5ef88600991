"""When a run is saved, and the signals that ask for it."""

import signal
import threading
from collections.abc import Mapping
from time import perf_counter
from typing import Any, Protocol, Self

from herl.errors import require
from herl.run_folder import RunFolder
from herl.types import StateDict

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
        require(every_seconds >= 0, "checkpoints.every_seconds must be 0 or more.")
        self.folder, self.parts, self.every_seconds = folder, parts, every_seconds
        self._next: float | None = None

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


class StopRequest:
    """Inside `with`, Ctrl-C and SIGTERM are noted in `signal`, for the loop to save and stop.

    A second Ctrl-C stops at once.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self._previous: dict[int, Any] = {}
        self._noted = 0.0

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {
                number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _: object) -> None:
        # Launchers such as `timeout` send one request twice, to the process and to its group.
        if self.signal == number == signal.SIGINT and perf_counter() > self._noted + 0.5:
            raise KeyboardInterrupt
        self.signal, self._noted = number, perf_counter()
