"""Where a sweep's job runs: on this machine, or on a Ray cluster."""

import platform
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from herl.cli.main import main
from herl.cli.sweep.jobs import Job
from herl.errors import HerlError, require
from herl.runs.folder import has_ended
from herl.training.ray.connection import RETRIES


class LocalJob(subprocess.Popen):
    def __init__(self, job: Job) -> None:
        with job.log.open("ab") as log:
            command = [sys.executable, "-u", "-m", "herl", *job.command()]
            super().__init__(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


class RayJob:
    """Waits for its cores on any node. If that node is lost, it continues on another."""

    def __init__(self, job: Job) -> None:
        import ray

        task = ray.remote(num_cpus=job.cores, max_calls=1, max_retries=RETRIES)(_run_on_node)
        self._ray, self._job, self._result = ray, job, task.remote(job, Path.cwd())

    def poll(self) -> int | None:
        if not self._ray.wait([self._result], timeout=0)[0]:
            return None
        try:
            return int(self._ray.get(self._result))
        except self._ray.exceptions.RayError as error:
            with self._job.log.open("a") as log:
                cause = getattr(error, "cause", None)
                print(cause if isinstance(cause, HerlError) else error, file=log)
            return 1

    def terminate(self) -> None:
        self._ray.cancel(self._result)


def _run_on_node(job: Job, working_folder: Path) -> int:
    require(
        (working_folder / job.log).exists(),
        f"The node {platform.node()} does not see {job.folder}. Start the sweep in a folder that all share.",
    )
    with chdir(working_folder), job.log.open("a", 1) as log, redirect_stdout(log), redirect_stderr(log):
        try:
            return 0 if has_ended(job.folder) else main(job.command())
        except SystemExit as stopped:
            return int(stopped.code or 0)
