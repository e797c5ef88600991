"""A line that tells the user what is taking so long."""

from time import perf_counter

QUIET_SECONDS = 1.5


class Notice:
    """Stays silent during quick work, and is printed once during slow work."""

    def __init__(self, text: str) -> None:
        self._text, self._due = text, perf_counter() + QUIET_SECONDS

    def print_if_due(self) -> None:
        if self._text and perf_counter() > self._due:
            print(self._text, flush=True)
            self._text = ""
