"""Stopping a run with Ctrl-C, SIGTERM or SIGHUP, so that it is saved whatever it was doing.

The signal sets a flag that the training loop reads after each step. After `GRACE_SECONDS` the stop is
overdue: long loops end early, and a call inside `waiting_for` is interrupted with `Abandoned`. If that call
blocks in native code, a background thread saves the run and ends the process.
"""

import math
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from time import perf_counter
from typing import NoReturn, Self

from herl.core.notice import warn
from herl.errors import SignalExit

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
GRACE_SECONDS = 2.0
"""Work that is under way gets this long to finish. Docker kills 10 seconds after its SIGTERM."""
STUCK_SECONDS = 5.0
"""A call that outlasts a signal by this long is taken to block in native code."""
SLOW_SECONDS = 20.0
"""A call that takes this long is reported, even without a signal."""


class Abandoned(BaseException):
    """Unwinds work that a stopping run has given up. It is no `Exception`, so user code lets it through."""


class StopRequest:
    """Inside `with`, the first stop signal is noted in `signal`. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.overdue_at = math.inf
        self.call: tuple[str, float] | None = None
        """The subject and the start time of the `waiting_for` that is under way."""
        self.last_resort: Callable[[], None] | None = None
        """Saves the run from the background thread, if the main thread is stuck."""
        self._signalled_at, self._closed, self._exiting = math.inf, threading.Event(), threading.Lock()

    def __enter__(self) -> Self:
        # The thread may end the process only for a signal that would have ended it anyway.
        fatal = [each for each in STOP_SIGNALS if signal.getsignal(each) in (signal.SIG_DFL, _exit)]
        with ExitStack() as stack:
            stack.enter_context(_handling(self._on_signal))
            stack.callback(_current.reset, _current.set(self))
            reader, writer = map(stack.enter_context, socket.socketpair())
            reader.setblocking(False)
            writer.setblocking(False)
            if threading.current_thread() is threading.main_thread():
                # Python writes each signal's number there, even while the main thread cannot run a handler.
                stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
            watcher = threading.Thread(target=self._watch, args=(reader, fatal), name="herl", daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._cleanup.close()

    def _on_signal(self, number: int, _: object) -> None:
        if self._exiting.locked():
            self._exiting.acquire()  # The thread is saving the run, so nothing may change any more.
        if signal.Signals(number).name == "SIGHUP":
            _discard_lost_output()
        now = perf_counter()
        # Launchers such as `timeout` send one request twice, to the process and to its group.
        if self.signal == number == signal.SIGINT and now > self._signalled_at + 0.5:
            raise KeyboardInterrupt
        if self.signal is None:
            self.signal, self._signalled_at, self.overdue_at = number, now, now + GRACE_SECONDS
        if now > self.overdue_at and self.call:
            raise Abandoned(self.call[0])

    def _watch(self, wakeups: socket.socket, fatal: Sequence[int]) -> None:
        number, received_at, reported = 0, math.inf, None
        while not self._closed.wait(0.2):
            now, call = perf_counter(), self.call
            with suppress(BlockingIOError):
                if (received := [each for each in wakeups.recv(4096) if each in STOP_SIGNALS]) and not number:
                    number, received_at = received[0], now
            if call is None:
                continue
            subject, begun = call
            if number in fatal and now > max(received_at, begun) + STUCK_SECONDS:
                self._save_and_exit(call, number)
            if now > max(self.overdue_at, begun + GRACE_SECONDS / 2):
                signal_main_thread(signal.SIGTERM)  # Its handler then raises `Abandoned`.
            if call is not reported and now > begun + SLOW_SECONDS:
                reported, waited = call, f"{SLOW_SECONDS:.0f} s for {subject}"
                with suppress(OSError):
                    warn(f"the run has waited {waited}. Ctrl-C or SIGTERM saves and stops it.")

    def _save_and_exit(self, call: tuple[str, float], number: int) -> NoReturn:
        self._exiting.acquire()
        try:
            signal_main_thread(signal.SIGTERM)  # Should the main thread wake, it halts in the handler.
            if self.last_resort and self.call is call:
                self.last_resort()
            print(f"\nGave up waiting for {call[0]}, which cannot be interrupted.", file=sys.stderr)
            sys.stdout.flush()
        finally:
            os._exit(128 + number)


_OUTSIDE_A_RUN = StopRequest()
_current = ContextVar("stop request", default=_OUTSIDE_A_RUN)


def is_asked_to_stop() -> bool:
    return _current.get().signal is not None


def is_overdue() -> bool:
    return perf_counter() > _current.get().overdue_at


def abandon_if_overdue() -> None:
    if is_overdue():
        raise Abandoned


@contextmanager
def waiting_for(subject: str) -> Iterator[None]:
    """Mark a call that may hang. `Abandoned` can be raised anywhere inside, so change no saved state."""
    stop = _current.get()
    outer, stop.call = stop.call, (subject, perf_counter())
    try:
        yield
    finally:
        stop.call = outer


def exiting_on_signals() -> AbstractContextManager[None]:
    """For a command: a stop signal unwinds it, and it exits with the shell's status for that signal."""
    return _handling(_exit)


@contextmanager
def stopping_before(*names: str) -> Iterator[None]:
    """The named signals first act as SIGTERM does, and reach their own handlers after `with`."""
    received: list[int] = []

    def postpone(number: int, _: object) -> None:
        received.append(number)
        signal.raise_signal(signal.SIGTERM)

    with _handling(postpone, [each for each in signal.Signals if each.name in names]):
        yield
    for number in received:
        signal.raise_signal(number)


def signal_main_thread(number: int) -> None:
    """Where the system can, this also wakes the main thread from a call that blocks."""
    if sys.platform == "win32":
        signal.raise_signal(number)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, number)


@contextmanager
def _handling(handler: Callable, signals: Sequence[signal.Signals] = STOP_SIGNALS) -> Iterator[None]:
    """Install the handler, which only the main thread can do. Under `nohup`, SIGHUP stays ignored."""
    with ExitStack() as restore:
        for each in signals if threading.current_thread() is threading.main_thread() else ():
            if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN:
                restore.callback(signal.signal, each, signal.signal(each, handler))
        yield


def _exit(number: int, _: object) -> None:
    raise SignalExit(128 + number)


def _discard_lost_output() -> None:
    """Printing to a terminal that has hung up would raise, and so keep the run from being saved."""
    outputs = select.poll()
    for descriptor in (1, 2):
        outputs.register(descriptor, select.POLLHUP)
    for descriptor, _ in outputs.poll(0):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
