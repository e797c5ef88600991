"""How herl tells its user of trouble, and of what is taking so long."""

import logging
import sys
from time import perf_counter

from tqdm import tqdm

QUIET_SECONDS = 1.5


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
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
    """Stays silent during quick work, and is printed once during slow work."""

    def __init__(self, text: str) -> None:
        self._text, self._due = text, perf_counter() + QUIET_SECONDS

    def print_if_due(self) -> None:
        if self._text and perf_counter() > self._due:
            print(self._text, flush=True)
            self._text = ""
