"""Errors that herl reports to its user as a short message."""

import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class HerlError(Exception):
    """An error whose message names the cause and the fix. The command line prints it without a traceback."""


class InputError(HerlError, ValueError):
    """A bad setting, argument, environment or file."""


class RunError(HerlError, RuntimeError):
    """A run cannot go on."""


class UserCodeError(RunError):
    """The user's own code raised an exception. The message includes its traceback."""


class SignalExit(SystemExit):
    """The exit of a command that got a signal, as opposed to an environment's own call of `sys.exit`."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or else lists all known words."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}."


@contextmanager
def user_code(doing: str) -> Iterator[None]:
    """Report an exception or a call of `sys.exit` as a failure of the user's code, with its traceback."""
    try:
        yield
    except (HerlError, SignalExit):
        raise
    except (Exception, SystemExit) as error:
        frames = user_frames(error) or traceback.extract_tb(error.__traceback__)[-2:]
        lines = traceback.format_list(frames) + traceback.format_exception_only(error)
        cause = f", because it called sys.exit({error.code!r})" if isinstance(error, SystemExit) else ""
        raise UserCodeError(f"{doing} failed{cause}:\n{''.join(lines).rstrip()}") from error


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The traceback from where it enters the user's code. It is empty if herl or Gymnasium raised."""
    for depth, (frame, _) in enumerate(traceback.walk_tb(error.__traceback__)):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in ("herl", "gymnasium", "contextlib"):
            return traceback.extract_tb(error.__traceback__)[depth:]
    return []
