"""Several runs at a time, each in a process of its own."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from herl.errors import RunError
from herl.runs.folder import has_begun
from herl.training.signals import StopRequest


@dataclass(frozen=True)
class Job:
    folder: Path
    settings: list[str]
    cores: int

    @property
    def log(self) -> Path:
        return self.folder / "output.log"

    def command(self) -> list[str]:
        """The words after `herl` that begin the run, or continue it if it has begun."""
        words = [*self.settings, f"run_dir={self.folder}"]
        if has_begun(self.folder):
            words = [f"resume={self.folder}", *(each for each in words if each.startswith("ray.address="))]
        return ["train", *words, f"cores={self.cores}"]


class Launched(Protocol):
    def poll(self) -> int | None:
        """The exit status, or None while it runs."""

    def terminate(self) -> None:
        """Ask it to save and stop."""


def run_jobs(jobs: Sequence[Job], launch: Callable[[Job], Launched], at_once: int) -> None:
    """A failure stops no other job, and a signal stops all."""
    waiting, failures = list(jobs), []
    running: list[tuple[Job, Launched]] = []
    asked = False
    with StopRequest() as stop:
        while running or (waiting and not stop.signal):
            if waiting and len(running) < at_once and not stop.signal:
                job = waiting.pop(0)
                job.folder.mkdir(parents=True, exist_ok=True)
                job.log.touch()
                running.append((job, launch(job)))
                print(f"{job.folder} was launched, and writes to {job.log.name} there", flush=True)
            time.sleep(0.1)
            if stop.signal and not asked:
                asked = True
                for _, launched in running:
                    launched.terminate()
            for job, launched in list(running):
                if (status := launched.poll()) is not None:
                    running.remove((job, launched))
                    outcome = "stopped" if stop.signal else "failed" if status else "ended"
                    print(f"{job.folder} {outcome}", flush=True)
                    failures += [job.log] * (outcome == "failed")
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    if failures:
        ends = [f"{log}: {''.join(log.read_text(errors='replace').splitlines()[-1:])}" for log in failures]
        raise RunError("\n".join(["Some runs failed. Their logs end with:", *ends]))
