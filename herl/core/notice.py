"""Warnings, and notices that explain a long wait."""

import logging
import sys
from collections.abc import Collection, Iterable
from time import perf_counter
from typing import Any

QUIET_SECONDS = 1.5


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # Imported here so that `herl --help` stays quick.

        tqdm.write(f"Warning: {record.getMessage()}", file=sys.stderr)


_logger = logging.getLogger("herl")
_logger.addHandler(_AboveProgressBar())
# Hydra and many programs give the root logger a handler, which would print each warning again.
_logger.propagate = False
if not _logger.level:
    _logger.setLevel(logging.WARNING)


def warn(message: str) -> None:
    """Every warning goes through the logger `herl`, where a caller can filter or redirect it."""
    _logger.warning(message)


class Notice:
    """A line that is printed once, and only if the work takes longer than `QUIET_SECONDS`."""

    def __init__(self, text: str) -> None:
        self._text, self._due = text, perf_counter() + QUIET_SECONDS

    def print_if_due(self) -> None:
        if self._text and perf_counter() > self._due:
            print(self._text, flush=True)
            self._text = ""


def with_progress(items: Collection[Any], text: str) -> Iterable[Any]:
    """The items, with a progress bar once they have taken `QUIET_SECONDS`."""
    from tqdm import tqdm

    return tqdm(items, text, delay=QUIET_SECONDS, mininterval=1, leave=False)
