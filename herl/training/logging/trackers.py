"""Sends a run's settings and scalars to Weights & Biases or MLflow.

The server and the login are the clients' own business, so their environment variables apply.
"""

import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from herl.core.optional import require_extra
from herl.errors import RunError
from herl.training.callbacks import Run, Status
from herl.training.logging.console import warn


class Tracker:
    """One run of an experiment tracker. A tracker that fails in mid-run is given up, and training goes on.

    Args:
        project: The W&B project or the MLflow experiment.
        run_id: The tracker's run to continue, if there is one.
        settings: The config by its dotted keys.
    """

    name: str
    """The name of its config key, its extra and its package."""
    advice: str

    def __init__(self, project: str, run_id: str | None, run: Run, settings: Mapping[str, Any]) -> None:
        self._training, self._failed = run, False
        try:
            self.run_id = self._open(project, run_id, run.run_dir, settings)
        except Exception as error:
            raise RunError(
                f"Cannot start tracking.{self.name}: {error}\n"
                f"{self.advice}, or set tracking.{self.name}=null."
            ) from error

    @classmethod
    def require_installed(cls) -> None:
        require_extra(cls.name, f"tracking.{cls.name}", cls.name)

    def log(self, scalars: Mapping[str, float], step: int) -> None:
        try:
            if not self._failed:
                self._log(scalars, step)
        except Exception as error:
            self._failed = True
            warn(f"training goes on without tracking.{self.name}: {error}")

    def close(self) -> None:
        """A run that is still `running` has ended with an error."""
        try:
            self._close(self._training.status)
        except Exception as error:
            warn(f"tracking.{self.name} could not end its run: {error}")

    def _open(self, project: str, run_id: str | None, folder: Path, settings: Mapping[str, Any]) -> str:
        raise NotImplementedError

    def _log(self, scalars: Mapping[str, float], step: int) -> None:
        raise NotImplementedError

    def _close(self, status: Status) -> None:
        raise NotImplementedError


class WeightsAndBiases(Tracker):
    name, advice = "wandb", "Run `wandb login`, set WANDB_MODE=offline"

    def _open(self, project: str, run_id: str | None, folder: Path, settings: Mapping[str, Any]) -> str:
        import wandb

        # "create_new" leaves alone a run that the caller of `herl.train` has open.
        self._run = wandb.init(
            project=project, id=run_id, name=_label(folder), dir=folder, resume="allow", reinit="create_new"
        )
        self._run.config.update(dict(settings), allow_val_change=True)
        # W&B drops values whose own step goes back, as it would after resuming from an earlier checkpoint.
        self._run.define_metric("*", step_metric="env_steps")
        return str(self._run.id)

    def _log(self, scalars: Mapping[str, float], step: int) -> None:
        self._run.log({**scalars, "env_steps": step})

    def _close(self, status: Status) -> None:
        self._run.finish(exit_code=int(status == "running"))


class MLflow(Tracker):
    name, advice = "mlflow", "Check MLFLOW_TRACKING_URI"

    def _open(self, project: str, run_id: str | None, folder: Path, settings: Mapping[str, Any]) -> str:
        from mlflow import MlflowClient
        from mlflow.entities import Param, RunTag

        client = self._client = MlflowClient()
        experiment = client.get_experiment_by_name(project)
        experiment_id = experiment.experiment_id if experiment else self._create_experiment(project)
        known = run_id and client.search_runs([experiment_id], f"attributes.run_id = '{run_id}'")
        run = known[0] if known else client.create_run(experiment_id, run_name=_label(folder))
        texts, first = {_mlflow_key(key): str(value) for key, value in settings.items()}, run.data.params
        # A parameter cannot change, so one that a resumed run has changed becomes a tag.
        changed = [key for key in texts if texts[key] != run.data.tags.get(key, first.get(key, texts[key]))]
        params = [Param(key, text) for key, text in texts.items() if key not in first]
        client.log_batch(run.info.run_id, params=params, tags=[RunTag(key, texts[key]) for key in changed])
        client.update_run(run.info.run_id, status="RUNNING")
        return str(run.info.run_id)

    def _create_experiment(self, name: str) -> str:
        try:
            return str(self._client.create_experiment(name))
        except Exception:
            # Another job of the same sweep may have been quicker.
            if experiment := self._client.get_experiment_by_name(name):
                return str(experiment.experiment_id)
            raise

    def _log(self, scalars: Mapping[str, float], step: int) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        metrics = [Metric(_mlflow_key(tag), value, now, step) for tag, value in scalars.items()]
        self._client.log_batch(self.run_id, metrics)

    def _close(self, status: Status) -> None:
        ending = {"running": "FAILED", "interrupted": "KILLED"}.get(status, "FINISHED")
        self._client.set_terminated(self.run_id, ending)


def _label(folder: Path) -> str:
    """A sweep's jobs are numbered, so their names include the sweep's."""
    folder = folder.resolve()
    return f"{folder.parent.name}/{folder.name}" if folder.name.isdecimal() else folder.name


def _mlflow_key(key: str) -> str:
    return re.sub(r"[^\w./ -]", "_", key)


TRACKERS = (WeightsAndBiases, MLflow)
