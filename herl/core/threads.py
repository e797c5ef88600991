"""One pool of background threads for all work that releases the GIL: simulating, and learning.

Separate pools would keep more threads busy than there are cores, which slows the longest job most.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

Job = Callable[[], object]

_offers: deque[Job] = deque()
_tickets: SimpleQueue[None] = SimpleQueue()
"""One for each offer. A thread picks its offer only once it has a ticket, so a later offer can go first."""
_threads: list[threading.Thread] = []
_lock = threading.Lock()


def offer(job: Job, threads: int, first: bool = False) -> None:
    """Queue a job for the next free thread of a pool of at least `threads`. It may start late."""
    # Waiting for the lock could keep `end_pool` from joining this thread, and no job needs the pool to grow.
    if pool_size() < threads and _lock.acquire(blocking=False):
        try:
            # A fork inherits this list, but not its threads.
            _threads[:] = filter(threading.Thread.is_alive, _threads)
            while len(_threads) < threads:
                _threads.append(threading.Thread(target=_serve, name="herl", daemon=True))
                _threads[-1].start()
        finally:
            _lock.release()
    _put(job, first)


def _put(job: Job, first: bool = False) -> None:
    (_offers.appendleft if first else _offers.append)(job)
    _tickets.put(None)


def _get(wait: bool) -> Job:
    _tickets.get(wait)
    return _offers.popleft()


def pool_size() -> int:
    return sum(thread.is_alive() for thread in _threads)


def end_pool() -> None:
    """Let the threads finish what was offered, and end them. The next offer starts new ones."""
    with _lock:
        for _ in range(pool_size()):
            _put(_end)
        while _threads:
            _threads.pop().join()


def _end() -> None:
    """The offer that ends a thread."""


def _serve() -> None:
    while (job := _get(wait=True)) is not _end:
        job()


class SharedWork:
    """Jobs for up to `threads` of the pool. In `finish`, the caller runs those that no thread has begun.

    With `first` they go ahead of other offers. That suits a long job, as short ones then fill the gaps.
    """

    def __init__(self, threads: int, first: bool = False) -> None:
        self._threads, self._first, self._open = threads, first, 0
        self._jobs: deque[Job] = deque()
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def start(self, jobs: Iterable[Job]) -> None:
        jobs = list(jobs)
        self._open += len(jobs)
        self._jobs.extend(jobs)
        for _ in jobs[: self._threads]:
            offer(self._work, self._threads, self._first)

    def finish(self) -> None:
        """Return once every job has run, raising the first error among them."""
        self._work()
        while self._threads and self._outcomes.qsize() < self._open and _take_an_offer():
            pass
        outcomes = []
        while self._open:
            outcomes.append(self._outcomes.get())
            self._open -= 1
        for error in filter(None, outcomes):
            raise error

    def _work(self) -> None:
        with suppress(IndexError):
            while True:
                job = self._jobs.popleft()
                try:
                    job()
                    self._outcomes.put(None)
                except BaseException as error:
                    self._outcomes.put(error)


def _take_an_offer() -> bool:
    """Run one of the pool's jobs instead of waiting idly. Returns False if there was none."""
    try:
        job = _get(wait=False)
    except Empty:
        return False
    if job is _end:
        _put(job)
        return False
    job()
    return True
