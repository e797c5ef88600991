"""Weights & Biases and MLflow. The tests with a real client run offline, and only where it is installed."""

import json
import struct
import sys

import pytest

import herl
from herl.errors import HerlError
from herl.runs.folder import read_record
from herl.runs.progress import read_progress
from herl.training.logging.trackers import Tracker


class Custom(herl.Callback):
    def on_evaluation(self, run, score):
        run.log("mine/steps (k)", run.env_steps / 1000)


class Broken(herl.Callback):
    def on_step(self, run):
        raise ZeroDivisionError


@pytest.fixture
def two_stages(toy, tmp_path, monkeypatch):
    """Trains with a tracker, then resumes with another budget. Returns the evaluations' returns by step."""
    monkeypatch.chdir(tmp_path)

    def run(tracker):
        herl.train(overrides=toy, run_dir="run", tracking={tracker: "study"}, callbacks=[Custom()])
        herl.train(resume="run", total_steps=600, callbacks=[Custom()])
        return {row["env_steps"]: row["eval_return"] for row in read_progress(tmp_path / "run")}

    return run


@pytest.fixture
def recorder(monkeypatch):
    """A tracker in place of W&B, whose class keeps what it was told."""

    class Recorder(Tracker):
        name, advice, events, scalars = "wandb", "Log in", [], {}
        require_installed = staticmethod(lambda: None)

        def _open(self, project, run_id, folder, settings):
            self.events.append((project, run_id, settings["total_steps"], settings["agent"]))
            return run_id or "first"

        def _log(self, scalars, step):
            self.scalars.setdefault(step, {}).update(scalars)

        def _close(self, status):
            self.events.append(status)

    monkeypatch.setattr("herl.api.train.TRACKERS", [Recorder])
    return Recorder


def test_a_tracker_gets_settings_and_scalars_and_a_resumed_run_continues_it(recorder, two_stages):
    returns = two_stages("wandb")
    assert recorder.events == [
        *(("study", None, 400, "ddpg"), "finished"),
        *(("study", "first", 600, "ddpg"), "finished"),
    ]
    assert {step: each["eval/return"] for step, each in recorder.scalars.items()} == pytest.approx(returns)
    assert [each["mine/steps (k)"] for each in recorder.scalars.values()] == [0.2, 0.4, 0.6]


def test_a_tracker_that_fails_in_mid_run_costs_one_warning(recorder, train, toy, capsys):
    recorder._log = lambda *_: 1 / 0
    assert read_record(train(*toy, "tracking.wandb=study"))["status"] == "finished"
    assert capsys.readouterr().err.count("goes on without tracking.wandb") == 1


def test_a_tracker_that_cannot_start_leaves_the_folder_free(recorder, train, toy, tmp_path):
    recorder._open = lambda *_: 1 / 0
    with pytest.raises(HerlError, match=r"Log in, or set tracking\.wandb=null"):
        herl.train(overrides=toy, run_dir=tmp_path / "run", tracking={"wandb": "study"})
    train(*toy)


@pytest.mark.parametrize("name", ["wandb", "mlflow"])
def test_a_missing_client_is_named_before_the_run_has_a_folder(name, toy, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(HerlError, match=rf'tracking.{name} needs {name}.*pip install ".\[{name}\]"'):
        herl.train(overrides=toy, run_dir=tmp_path / "run", tracking={name: "study"})
    assert not (tmp_path / "run").exists()


def test_mlflow_stores_both_stages_in_one_run(two_stages, toy, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    client = pytest.importorskip("mlflow").MlflowClient()
    returns = two_stages("mlflow")
    (run,) = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    history = client.get_metric_history(run.info.run_id, "eval/return")
    assert {each.step: each.value for each in history} == pytest.approx(returns)
    assert (run.info.run_name, run.info.status) == ("run", "FINISHED")
    assert (run.data.params["total_steps"], run.data.tags["total_steps"]) == ("400", "600")
    assert run.data.metrics["mine/steps _k_"] == 0.6
    with pytest.raises(ZeroDivisionError):
        herl.train(resume="run", total_steps=800, callbacks=[Broken()])
    assert client.get_run(run.info.run_id).info.status == "FAILED"


def wandb_records(file):
    """The messages of an offline run. They lie in a LevelDB log: chunks in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, message = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        _, length, kind = struct.unpack_from("<IHB", data, at)
        message, at = message + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(message)
            message = b""
        if -at % 2**15 < 7:
            at += -at % 2**15


def wandb_values(items):
    return {each.key or ".".join(each.nested_key): json.loads(each.value_json) for each in items}


def test_wandb_stores_both_stages_under_one_id(two_stages, tmp_path, monkeypatch, request):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in "CACHE", "CONFIG", "DATA":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    wandb = pytest.importorskip("wandb")
    request.addfinalizer(wandb.teardown)
    returns = two_stages("wandb")
    wandb.teardown()
    files = sorted(tmp_path.glob("run/wandb/offline-run-*/*.wandb"))
    records = [record for file in files for record in wandb_records(file)]
    runs = {(each.run.project, each.run.run_id) for each in records if each.HasField("run")}
    assert runs == {("study", read_record(tmp_path / "run")["tracker_ids"]["wandb"])}
    history = [wandb_values(each.history.item) for each in records]
    stored = {row["env_steps"]: row["eval/return"] for row in history if "eval/return" in row}
    assert stored == pytest.approx(returns)
    configs = [wandb_values(each.config.update) for each in records]
    assert [each["total_steps"] for each in configs if "total_steps" in each] == [400, 600]
