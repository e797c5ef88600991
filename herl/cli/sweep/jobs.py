"""Running a sweep's jobs: on this machine, on a Ray cluster, or where a Hydra launcher puts them."""

import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, cast

import numpy as np
import torch
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig

from herl.api.train import StoppedAtStartError, train
from herl.cli.sweep.planning import job_config
from herl.config import Config
from herl.config.merging import short_errors
from herl.config.overrides import escaped, quote
from herl.core import HerlError, InputError, RunError, find_modules_here
from herl.core.stopping import StopRequest, exiting_on_signals, signal_main_thread, stopping_before
from herl.extensions.ray.cluster import RETRIES
from herl.runs.folder import has_ended

GPUS = "CUDA_VISIBLE_DEVICES"
WITHOUT_FILES = ("hydra.sweep.subdir=.", "hydra.output_subdir=null", "hydra/job_logging=none")
"""Overrides that keep Hydra's launcher from making folders and files of its own."""


@dataclass(frozen=True)
class Job:
    folder: Path
    config: Config
    typed: Collection[str] = ()

    @property
    def log(self) -> Path:
        return self.folder / "output.log"

    def open_log(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log.touch()
        print(f"{self.folder} was launched, and writes to {self.log.name} there", flush=True)

    def run(self) -> None:
        """Begin the run in this process, or continue it if it has begun."""
        if not has_ended(self.folder):
            with chdir(Path.cwd()):
                train(job_config(self.folder, self.config), perf_counter(), (), self.typed)


def in_one_line(error: BaseException) -> str:
    """The first and the last line of the message, without a traceback that may lie between them."""
    first, *rest = str(error).splitlines() or [repr(error)]
    return " ".join([first, *rest[-1:]])[:1000]


def raise_failures(failures: Sequence[tuple[Job, str]]) -> None:
    if failures:
        raise RunError("\n".join(["Some runs failed:", *(f"{job.folder}: {why}" for job, why in failures)]))


def run_jobs(jobs: Sequence[Job], launch: Callable[[Job], "LocalJob | RayJob"], at_once: int) -> None:
    """Keep `at_once` jobs running. A failure stops no other job, and a signal stops all."""
    waiting, failures = list(jobs), []
    running: dict[LocalJob | RayJob, Job] = {}
    has_told_jobs = False
    with StopRequest() as stop:
        while running or (waiting and not stop.signal):
            if waiting and len(running) < at_once and not stop.signal:
                job = waiting.pop(0)
                running[launch(job)] = job
            time.sleep(0.05)
            if stop.signal and not has_told_jobs:
                has_told_jobs = True
                for launched in running:
                    launched.stop()
            for launched in list(running):
                if (why := launched.poll()) is not None:
                    job = running.pop(launched)
                    outcome = "stopped" if stop.signal else "failed" if why else "ended"
                    print(f"{job.folder} {outcome}", flush=True)
                    if outcome == "failed":
                        failures.append((job, why))
    if stop.signal:
        raise SystemExit(128 + stop.signal)
    raise_failures(failures)


class LocalJob:
    """A job in a process of its own, so that a crash ends no other. Unless `logged`, it uses the terminal."""

    _gpus: ClassVar[dict["LocalJob", str]] = {}
    """The GPU of each running job that may use one."""

    def __init__(self, job: Job, logged: bool) -> None:
        # A fork server imports torch once for all jobs. Only on Linux is that library safe to fork.
        context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        context.set_forkserver_preload([__name__])
        if logged:
            job.open_log()
        variables = dict(os.environ)
        if job.config.device != "cpu" and (count := torch.cuda.device_count()) > 1:
            names = variables.get(GPUS, ",".join(map(str, range(count)))).split(",")[:count]
            variables[GPUS] = self._gpus[self] = min(names, key=list(self._gpus.values()).count)
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_run_here, args=(job, logged, theirs, variables))
        self._process.start()
        theirs.close()
        self._why = ""

    def poll(self) -> str | None:
        """None while the job runs. Afterwards, the reason why it failed, or "" if it did not."""
        # The pipe closes when the job ends, also if a signal has killed the fork server that reports on it.
        with suppress(EOFError, OSError):
            while self._pipe.poll():
                self._why = self._pipe.recv()
            if self._process.exitcode in (None, 255):
                return None
        self._process.join()
        self._gpus.pop(self, None)
        status = self._process.exitcode or 0
        if status < 0:
            return f"It crashed, or was killed for want of memory ({signal.Signals(-status).name})."
        return self._why or (f"Its process exited with status {status}." if status else "")

    def stop(self) -> None:
        """Ask the job to save and stop. Windows has no signal for that, so this uses the pipe."""
        with suppress(OSError):
            self._pipe.send("stop")


def _run_here(job: Job, logged: bool, parent: Connection, variables: Mapping[str, str]) -> None:
    # Forks would otherwise share the server's variables and its global random stream.
    os.environ.update(variables)
    np.random.seed()  # noqa: NPY002
    if logged:
        with job.log.open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    parent.send("Its process ended before its run did.")
    with exiting_on_signals():
        threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
        try:
            job.run()
        except (HerlError, OSError) as error:
            print(f"herl train: {error}", file=sys.stderr)
            parent.send(in_one_line(error))
        except KeyboardInterrupt:
            pass
        else:
            parent.send("")


def _stop_with(parent: Connection) -> None:
    """Save and stop when the sweep says so, or has died."""
    with suppress(EOFError, OSError):
        parent.recv()
    signal_main_thread(signal.SIGTERM)


class RayJob:
    """A job that waits for its cores on Ray. If its node is lost, it continues on another.

    With `device=cuda` it reserves a GPU, and otherwise it sees none.
    """

    def __init__(self, job: Job) -> None:
        import ray

        job.open_log()
        # Ray would wait for ever for a GPU that the cluster lacks. Without one, the job says what is wrong.
        gpus = int(job.config.device == "cuda" and ray.cluster_resources().get("GPU", 0) >= 1)
        remote = ray.remote(num_cpus=job.config.cores, num_gpus=gpus, max_calls=1, max_retries=RETRIES)
        self._ray, self._job, self._result = ray, job, remote(_run_on_node).remote(job, Path.cwd(), gpus)

    def poll(self) -> str | None:
        if not self._ray.wait([self._result], timeout=0)[0]:
            return None
        try:
            return str(self._ray.get(self._result))
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None)
            reported = cause if isinstance(cause, HerlError) else error
            with self._job.log.open("a") as log:
                print(reported, file=log)
            return in_one_line(reported)

    def stop(self) -> None:
        self._ray.cancel(self._result)


def _run_on_node(job: Job, working_folder: Path, gpus: int) -> str:
    if not (working_folder / job.log).exists():
        advice = "Start the sweep in a folder that all share."
        raise InputError(f"The node {platform.node()} does not see {job.folder}. {advice}")
    if not gpus:
        os.environ[GPUS] = ""
    with chdir(working_folder), job.log.open("a", 1) as log, redirect_stdout(log), redirect_stderr(log):
        find_modules_here()
        try:
            with exiting_on_signals():
                job.run()
        except SystemExit as stopped:
            return f"It was stopped with status {stopped.code}."
    return ""


def launch_with_plugin(jobs: Sequence[Job], tree: DictConfig, folder: Path) -> None:
    """Run the jobs through the launcher that `tree.hydra` names. The jobs bring their own configs."""
    hydra = tree.hydra
    hydra.sweep.dir, hydra.job.config_name, hydra.overrides.hydra = escaped(str(folder)), None, []
    # The base class of Hydra's callbacks does nothing, and so stands for having none.
    context = HydraContext(GlobalHydra.instance().config_loader(), cast(Any, Callback()))
    with short_errors():
        launcher = Plugins.instance().instantiate_launcher(context, partial(_run_until_requeued, jobs), tree)
    overrides = [[f"hydra.sweep.dir={quote(escaped(str(job.folder)))}", *WITHOUT_FILES] for job in jobs]
    try:
        results = launcher.launch(overrides, 0)
    except RuntimeError as error:
        raise RunError(f"The launcher failed, or lost a job. Jobs that it started go on. {error}") from error
    outcomes = zip(jobs, results, strict=True)
    raise_failures([(job, each.return_value) for job, each in outcomes if each.return_value])


def _run_until_requeued(jobs: Sequence[Job], _: DictConfig) -> str:
    """Run the job that the launcher has picked. Returns why it failed, or "" if it did not.

    Slurm pre-empts with SIGTERM and then SIGUSR2. submitit ignores the first, and requeues on the second.
    So a job saves on either, and goes on for as long as the launcher's own handlers let it live.
    """
    job = jobs[HydraConfig.get().job.num]
    find_modules_here()
    try:
        while not has_ended(job.folder):
            with stopping_before("SIGUSR1", "SIGUSR2"), suppress(StoppedAtStartError):
                job.run()
    except Exception as error:
        return in_one_line(error)
    return ""
