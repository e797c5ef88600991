"""The jobs of a sweep, and the loop that keeps some of them running at a time."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from herl.api.train import train
from herl.config.settings import Config
from herl.errors import RunError
from herl.runs.folder import has_begun, has_ended
from herl.training.clock import Clock
from herl.training.signals import StopRequest


@dataclass(frozen=True)
class Job:
    folder: Path
    config: Config
    typed: Collection[str] = ()

    @property
    def log(self) -> Path:
        return self.folder / "output.log"

    def run(self) -> None:
        """Begin the run in this process, or continue it if it has begun."""
        if not has_ended(self.folder):
            resume = str(self.folder) if has_begun(self.folder) else None
            with chdir(Path.cwd()):
                train(self.config | {"run_dir": str(self.folder), "resume": resume}, Clock(), (), self.typed)


class Launched(Protocol):
    def poll(self) -> str | None:
        """None while it runs. Then why it failed, which is empty if it did not."""

    def stop(self) -> None:
        """Ask it to save and stop."""


def in_one_line(error: BaseException) -> str:
    """Without the traceback that an error of the user's code has between its first and its last line."""
    first, *rest = str(error).splitlines() or [repr(error)]
    return " ".join([first, *rest[-1:]])[:1000]


def raise_failures(failures: Sequence[tuple[Job, str]]) -> None:
    if failures:
        raise RunError("\n".join(["Some runs failed:", *(f"{job.folder}: {why}" for job, why in failures)]))


def run_jobs(jobs: Sequence[Job], launch: Callable[[Job], Launched], at_once: int) -> None:
    """A failure stops no other job, and a signal stops all."""
    waiting, failures = list(jobs), []
    running: list[tuple[Job, Launched]] = []
    asked = False
    with StopRequest() as stop:
        while running or (waiting and not stop.signal):
            if waiting and len(running) < at_once and not stop.signal:
                job = waiting.pop(0)
                running.append((job, launch(job)))
            time.sleep(0.05)
            if stop.signal and not asked:
                asked = True
                for _, launched in running:
                    launched.stop()
            for job, launched in list(running):
                if (why := launched.poll()) is not None:
                    running.remove((job, launched))
                    outcome = "stopped" if stop.signal else "failed" if why else "ended"
                    print(f"{job.folder} {outcome}", flush=True)
                    failures += [(job, why)] * (outcome == "failed")
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    raise_failures(failures)
