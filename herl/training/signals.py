"""The signals that ask a run to save and stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from time import perf_counter
from typing import Self

STOPPING = ("SIGINT", "SIGTERM")


@contextmanager
def _handling(handler: Callable[[int, object], None], names: Sequence[str] = STOPPING) -> Iterator[None]:
    """Only the main thread can handle signals. Elsewhere they stay as they are."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [each for each in signal.Signals if is_main and each.name in names]
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def exiting_on_signals() -> AbstractContextManager[None]:
    """For a command: a signal unwinds it, and it exits with the shell's status for that signal."""
    return _handling(lambda number, _: sys.exit(128 + number))


def signal_main_thread(number: int) -> None:
    """Where the system can, this also wakes the main thread from a call that blocks."""
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, number)


@contextmanager
def stopping_before(*names: str) -> Iterator[None]:
    """These signals first act as SIGTERM does, and reach their own handlers after `with`."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        received.append(number)
        signal.raise_signal(signal.SIGTERM)

    with _handling(note, names):
        yield
    for number in received:
        signal.raise_signal(number)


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
