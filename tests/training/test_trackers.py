"""Weights & Biases and MLflow. The slow tests use the real clients, offline."""

import json
import os
import signal
import struct
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import herl
from herl.errors import HerlError
from herl.runs.folder import read_record
from herl.runs.progress import read_progress
from herl.training.logging import trackers
from herl.training.logging.trackers import Tracker
from tests.network import no_web_requests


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
    monkeypatch.setattr("herl.api.train.require_extra", lambda *_: None)

    class Recorder(Tracker):
        name, advice, events, scalars = "wandb", "Log in", [], {}

        def _track(self, *arguments):
            self.run_id = self._open(*arguments)
            for row in self._scalars():
                self._log(*row)
            self._close(self._training.status)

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


@pytest.fixture
def block(monkeypatch):
    """`block(kind, name)` makes a tracker's method hang until the event that it returns is set."""
    answer = threading.Event()

    def install(kind, name):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *given: answer.wait() and method(*given))
        return answer

    yield install
    answer.set()


@pytest.mark.parametrize("method", ["_open", "_log", "_close"])
def test_a_tracker_that_hangs_holds_up_nothing(recorder, block, method, train, toy, monkeypatch, capsys):
    monkeypatch.setattr(trackers, "SECONDS_TO_WAIT", 0.1)
    block(recorder, method)
    assert read_record(train(*toy, "tracking.wandb=study"))["status"] == "finished"
    assert capsys.readouterr().err.count("it did not answer in time") == 1


@pytest.mark.parametrize("method", ["_open", "_log", "_close"])
def test_a_signal_cuts_the_wait_for_a_tracker_short(recorder, block, method, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(trackers, "SECONDS_TO_WAIT", float("inf"))
    monkeypatch.setattr(trackers, "SECONDS_AFTER_SIGNAL", 0.1)
    block(recorder, method)
    hang = getattr(recorder, method)
    main = threading.main_thread().ident
    setattr(recorder, method, lambda *given: signal.pthread_kill(main, signal.SIGINT) or hang(*given))
    with pytest.raises(KeyboardInterrupt):
        herl.train(overrides=toy, run_dir=tmp_path / "run", tracking={"wandb": "study"})
    assert (tmp_path / "run" / "checkpoint").exists()


class Answering(herl.Callback):
    """Lets a blocked tracker go on once training is over, and be waited for."""

    def __init__(self, answer, monkeypatch):
        self.answer, self.monkeypatch = answer, monkeypatch
        monkeypatch.setattr(trackers, "SECONDS_TO_WAIT", 0.1)

    def on_step(self, run):
        run.log("step", run.env_steps)

    def on_end(self, run):
        self.monkeypatch.setattr(trackers, "SECONDS_TO_WAIT", 100)
        self.answer.set()


def test_a_tracker_that_starts_late_misses_nothing(recorder, block, toy, tmp_path, monkeypatch):
    late = Answering(block(recorder, "_open"), monkeypatch)
    herl.train(overrides=toy, run_dir=tmp_path / "run", tracking={"wandb": "study"}, callbacks=[late])
    assert [each["step"] for each in recorder.scalars.values()] == list(range(4, 401, 4))
    assert recorder.events[-1] == "finished"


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


@pytest.fixture
def offline(monkeypatch):
    """Switches off the clients' reports to their makers, and fails the test if one sends a request."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    with no_web_requests() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield


@pytest.fixture
def client(offline, tmp_path, monkeypatch):
    # A busy machine may need longer to start a client than herl waits for it.
    monkeypatch.setattr(trackers, "SECONDS_TO_WAIT", 100)
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "store").as_uri())
    return pytest.importorskip("mlflow").MlflowClient()


@pytest.mark.slow
def test_mlflow_finds_a_run_again_that_started_late(client, block, toy, tmp_path, monkeypatch):
    late = Answering(block(trackers.MLflow, "_track"), monkeypatch)
    herl.train(overrides=toy, run_dir=tmp_path / "run", tracking={"mlflow": "study"}, callbacks=[late])
    herl.train(resume=tmp_path / "run", total_steps=600)
    (run,) = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    assert len(client.get_metric_history(run.info.run_id, "step")) == 100
    assert read_record(tmp_path / "run")["tracker_ids"] == {"mlflow": run.info.run_id}
    assert run.data.tags.keys() == {"herl_id", "mlflow.runName", "total_steps"}
    assert not client.list_artifacts(run.info.run_id)


@pytest.mark.slow
def test_mlflow_stores_both_stages_in_one_run(client, two_stages):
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


@pytest.mark.slow
def test_the_command_fills_mlflows_default_database(offline, toy, tmp_path, monkeypatch):
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    # This creates the tables, which on a busy machine can take longer than herl waits for a tracker.
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    assert client.get_experiment_by_name("study") is None
    done = subprocess.run(
        [sys.executable, "-m", "herl", "train", *toy, "tracking.mlflow=study", "run_dir=run"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (run,) = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    assert run.info.status == "FINISHED"
    assert [each.step for each in client.get_metric_history(run.info.run_id, "eval/return")] == [200, 400]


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


def test_wandb_without_a_login_stops_the_run_and_asks_nothing(toy, tmp_path, monkeypatch):
    wandb = MagicMock(run=None, __spec__=True, login=lambda prompt, verify: prompt)
    wandb.setup().settings.mode = "online"
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    with pytest.raises(HerlError, match=r"It has no login\.\nRun `wandb login`"):
        herl.train(overrides=toy, run_dir=tmp_path / "run", tracking={"wandb": "study"})


@pytest.mark.slow
def test_wandb_stores_both_stages_under_one_id(offline, two_stages, tmp_path, monkeypatch, request):
    monkeypatch.setattr(trackers, "SECONDS_TO_WAIT", 100)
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
    kinds = {each.WhichOneof("record_type") for each in records}
    assert kinds <= {"header", "run", "config", "metric", "history", "summary", "telemetry", "exit", "footer"}
    assert {each.run.host for each in records if each.HasField("run")} == {"herl"}
    assert not any(each.run.git.commit or each.run.git.remote_url for each in records)
    assert not list(tmp_path.glob("run/wandb/offline-run-*/files/*"))
