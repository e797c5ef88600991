"""The signals that ask a run to save and stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter
from typing import Self


@contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Only the main thread can handle signals. Elsewhere they stay as they are."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def exiting_on_signals() -> AbstractContextManager[None]:
    """For a command: a signal unwinds it, and it exits with the shell's status for that signal."""
    return _handling(lambda number, _: sys.exit(128 + number))


class StopRequest:
    """Inside `with`, Ctrl-C and SIGTERM are noted in `signal`, for the loop to save and stop.

    A second Ctrl-C stops at once.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self._handling, self._noted = _handling(self._note), 0.0

    def __enter__(self) -> Self:
        self._handling.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._handling.__exit__(None, None, None)

    def _note(self, number: int, _: object) -> None:
        # Launchers such as `timeout` send one request twice, to the process and to its group.
        if self.signal == number == signal.SIGINT and perf_counter() > self._noted + 0.5:
            raise KeyboardInterrupt
        self.signal, self._noted = number, perf_counter()
