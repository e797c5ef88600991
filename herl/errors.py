"""Errors that herl reports to its user as a short message."""

from collections.abc import Iterable
from difflib import get_close_matches


class HerlError(Exception):
    """A fault whose message names the cause and the fix. The command line prints it without a traceback."""


class InputError(HerlError, ValueError):
    """A bad setting, argument, environment or file."""


class RunError(HerlError, RuntimeError):
    """A run cannot go on."""


class UserCodeError(RunError):
    """The user's own code raised. The message includes their traceback."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or else all of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."
