"""Sends a run's settings and scalars to Weights & Biases or MLflow, whose own environment variables apply."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from uuid import uuid4

from herl.core import RunError, require, warn
from herl.core.stopping import is_asked_to_stop
from herl.training.callbacks import Run

SECONDS_TO_WAIT = 15.0
"""How long a tracker may take to start, and again to accept the last scalars."""
SECONDS_AFTER_SIGNAL = 3.0
WANDB_PRIVACY: dict[str, Any] = {
    **{"console": "off", "host": "herl", "program": "herl", "save_code": False, "x_save_requirements": False},
    **dict.fromkeys(("disable_code", "disable_git"), True),
    **dict.fromkeys(("x_disable_meta", "x_disable_stats", "x_disable_machine_info"), True),
}
"""Without these, W&B's client sends much more than it is given."""


class Tracker:
    """One run of an experiment tracker: a new one in `project`, or the one with `run_id`.

    Only a thread of its own calls the client, which may block for long. So a slow tracker gets its scalars
    late, and training goes on without one that fails.
    """

    name: str
    """The name of its config key, its extra and its package."""
    advice: str

    def __init__(self, project: str, run_id: str | None, run: Run, settings: Mapping[str, Any]) -> None:
        self.run_id = run_id or uuid4().hex
        """Resuming finds the tracker's run by this id, even if the tracker never reported one of its own."""
        self._training, self._fault, self._is_given_up = run, "", False
        self._unsent: SimpleQueue[tuple[Mapping[str, float], int] | None] = SimpleQueue()
        self._started, self._ended = threading.Event(), threading.Event()
        arguments = project, run_id, run.run_dir.resolve(), settings
        threading.Thread(target=self._serve, args=arguments, name=f"herl {self.name}", daemon=True).start()
        if not _wait_for(self._started):
            warn(f"tracking.{self.name} has not answered yet. Its scalars wait, and training does not.")
        elif self._fault:
            advice = f"{self.advice}, or set tracking.{self.name}=null."
            raise RunError(f"Cannot start tracking.{self.name}: {self._fault}\n{advice}")

    def log(self, scalars: Mapping[str, float], step: int) -> None:
        if self._fault:
            self._give_up(self._fault)
        else:
            self._unsent.put((dict(scalars), step))

    def close(self) -> None:
        self._unsent.put(None)
        if not _wait_for(self._ended) or self._fault:
            self._give_up(self._fault or "it did not answer in time")

    def _give_up(self, cause: str) -> None:
        if not self._is_given_up:
            self._is_given_up = True
            warn(f"the run goes on without tracking.{self.name}, and TensorBoard has all scalars: {cause}")

    def _serve(self, *arguments: Any) -> None:
        try:
            self._track(*arguments)
        except Exception as error:
            self._fault = str(error) or repr(error)
        finally:
            self._started.set()
            self._ended.set()

    def _track(self, project: str, run_id: str | None, folder: Path, settings: Mapping[str, Any]) -> None:
        """Open the tracker's run, send it `_scalars()` and close it. By then, "running" means failed."""
        raise NotImplementedError

    def _scalars(self) -> Iterator[tuple[Mapping[str, float], int]]:
        """Report that the tracker has started, and wait for the arguments of each `log` until `close`."""
        self._started.set()
        while row := self._unsent.get():
            yield row


class WeightsAndBiases(Tracker):
    name, advice = "wandb", "Run `wandb login`, set WANDB_MODE=offline"

    def _track(self, project: str, run_id: str | None, folder: Path, settings: Mapping[str, Any]) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        # The client would otherwise ask for a key on the terminal, with nobody waiting for the answer.
        if wandb.setup().settings.mode == "online" and not wandb.run:
            require(wandb.login(prompt=False, verify=False), "It has no login.")
        limits = wandb.Settings(finish_timeout=SECONDS_TO_WAIT, finish_timeout_raises=True, **WANDB_PRIVACY)
        identity: dict[str, Any] = {"project": project, "id": self.run_id, "name": _label(folder)}
        # "create_new" leaves alone a run that the caller of `herl.train` has open.
        run = wandb.init(**identity, dir=folder, resume="allow", reinit="create_new", settings=limits)
        run.config.update(dict(settings), allow_val_change=True)
        # W&B drops values whose own step goes back, as it would after resuming from an earlier checkpoint.
        run.define_metric("*", step_metric="env_steps")
        for scalars, step in self._scalars():
            run.log({**scalars, "env_steps": step})
        run.finish(exit_code=int(self._training.status == "running"))

    def close(self) -> None:
        super().close()
        if not self._started.is_set():
            # The client's exit hook would wait for a start that hangs, and has no public switch.
            with suppress(AttributeError, KeyError):
                sys.modules["wandb"].sdk.wandb_setup._singleton._connection._cleanup()


class MLflow(Tracker):
    name, advice = "mlflow", "Check MLFLOW_TRACKING_URI"

    def _track(self, project: str, run_id: str | None, folder: Path, settings: Mapping[str, Any]) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient
        from mlflow.entities import Metric, Param, RunTag

        client = MlflowClient()
        experiment = _find_or_create_experiment(client, project)
        fields = ("attributes.run_id", "tags.herl_id") if run_id else ()
        known = [run for each in fields for run in client.search_runs([experiment], f"{each} = '{run_id}'")]
        tags = {"herl_id": self.run_id}
        run = known[0] if known else client.create_run(experiment, tags=tags, run_name=_label(folder))
        texts, first = {_mlflow_key(key): str(value) for key, value in settings.items()}, run.data.params
        # A parameter cannot change, so one that a resumed run has changed becomes a tag.
        changed = [key for key in texts if texts[key] != run.data.tags.get(key, first.get(key, texts[key]))]
        params = [Param(key, text) for key, text in texts.items() if key not in first]
        client.log_batch(run.info.run_id, params=params, tags=[RunTag(key, texts[key]) for key in changed])
        client.update_run(run.info.run_id, status="RUNNING")
        self.run_id, metrics = run.info.run_id, []

        for scalars, step in self._scalars():
            now = int(1000 * time.time())
            metrics += [Metric(_mlflow_key(tag), value, now, step) for tag, value in scalars.items()]
            # What has piled up goes in one request, or a distant server would fall ever further behind.
            if self._unsent.empty() or len(metrics) >= 1000:
                client.log_batch(self.run_id, metrics)
                metrics = []
        client.log_batch(self.run_id, metrics)
        ending = {"running": "FAILED", "interrupted": "KILLED"}.get(self._training.status, "FINISHED")
        client.set_terminated(self.run_id, ending)


def _find_or_create_experiment(client: Any, name: str) -> str:
    try:
        found = client.get_experiment_by_name(name)
        return str(found.experiment_id if found else client.create_experiment(name))
    except Exception:
        # Another job of the same sweep may have created it meanwhile.
        if found := client.get_experiment_by_name(name):
            return str(found.experiment_id)
        raise


def _wait_for(event: threading.Event) -> bool:
    """Whether the event was set in time. A stop signal shortens the wait."""
    begun = time.monotonic()
    while not event.wait(0.05):
        if time.monotonic() > begun + (SECONDS_AFTER_SIGNAL if is_asked_to_stop() else SECONDS_TO_WAIT):
            return False
    return True


def _label(folder: Path) -> str:
    """A sweep's jobs are numbered, so their names include the sweep's."""
    return f"{folder.parent.name}/{folder.name}" if folder.name.isdecimal() else folder.name


def _mlflow_key(key: str) -> str:
    return re.sub(r"[^\w./ -]", "_", key)


TRACKERS = (WeightsAndBiases, MLflow)
