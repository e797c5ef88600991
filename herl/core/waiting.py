"""Calls that may never return, such as an environment's step, and that a stopping run can give up."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple


class Abandoned(BaseException):
    """Unwinds a call that a stopping run has given up. It is no `Exception`, so user code lets it through."""


class SignalExit(SystemExit):
    """The exit of a command that got a signal, as opposed to an environment's own `sys.exit`."""


class Wait(NamedTuple):
    subject: str
    since: float


@dataclass
class Patience:
    """What a run is waiting for, whether it was asked to stop, and whether so long ago that it gives up."""

    wait: Wait | None = None
    is_asked: bool = False
    is_over: bool = False


patience: ContextVar[Patience | None] = ContextVar("patience", default=None)


def is_overdue() -> bool:
    return (state := patience.get()) is not None and state.is_over


def is_asked_to_stop() -> bool:
    return (state := patience.get()) is not None and state.is_asked


def abandon_if_overdue() -> None:
    if is_overdue():
        raise Abandoned


def abandon_if_asked() -> None:
    """For work of which nothing would be saved, so that there is no reason to finish it."""
    if is_asked_to_stop():
        raise Abandoned


@contextmanager
def waiting_for(subject: str) -> Iterator[None]:
    """A signal's handler may raise `Abandoned` at any point inside, so change no saved state there."""
    state = patience.get() or Patience()
    outer, state.wait = state.wait, Wait(subject, perf_counter())
    try:
        yield
    finally:
        state.wait = outer
