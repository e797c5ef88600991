"""Background threads that share their jobs with the caller."""

import threading
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue

Job = Callable[[], object]


class SharedWork:
    """A thread pool whose caller, instead of waiting idly, runs the jobs that no thread has begun."""

    def __init__(self, threads: int) -> None:
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        self._open = 0
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def start(self, jobs: Sequence[Job]) -> None:
        self._open += len(jobs)
        for job in jobs:
            self._jobs.put(job)

    def finish(self) -> None:
        """Return once every job has run, raising the first error among them."""
        try:
            while job := self._jobs.get_nowait():
                self._run(job)
        except Empty:
            pass
        outcomes = [self._outcomes.get() for _ in range(self._open)]
        self._open = 0
        for error in filter(None, outcomes):
            raise error

    def close(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()

    def _serve(self) -> None:
        while job := self._jobs.get():
            self._run(job)

    def _run(self, job: Job) -> None:
        try:
            job()
            self._outcomes.put(None)
        except Exception as error:
            self._outcomes.put(error)
