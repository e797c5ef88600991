"""The signals that ask a run to save and stop."""

import signal
import threading
from time import perf_counter
from typing import Any, Self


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
