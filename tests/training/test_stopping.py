"""A signal saves and ends a run, whatever the run is waiting for."""

import json
import os
import signal
import threading
import time

import pytest
import torch

import herl
from herl.cli.main import main
from herl.core import stopping
from herl.core.stopping import Abandoned
from herl.envs import worker
from herl.errors import RunError
from herl.evaluation.evaluator import Evaluator
from herl.replay import ReplayBuffer
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from tests.saved import weights
from tests.troubled_envs import OVERRIDES as TROUBLED
from tests.troubled_envs import Troubled


@pytest.fixture
def troubled(toy, tmp_path, monkeypatch):
    """`troubled("[SIGTERM,hang]", phase="evaluation")` gives overrides for a run in `tmp_path / "run"`."""
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr(worker, "SECONDS_TO_CLOSE", 0.1)

    def overrides(events, **kwargs):
        kwargs |= {"events": events, "pid": os.getpid(), "once": tmp_path / "once"}
        given = [f"env.kwargs.{key}={value}" for key, value in kwargs.items()]
        return [*toy, *TROUBLED, *given, f"run_dir={tmp_path / 'run'}"]

    return overrides


def saved(folder):
    return RunFolder(folder).read_checkpoint()


def stop(overrides, number=signal.SIGTERM):
    with pytest.raises(SystemExit, match=str(128 + number)):
        main(["train", *overrides])


@pytest.mark.parametrize(("name", "workers"), [("SIGHUP", 0), ("SIGTERM", 1)])
def test_a_hung_environment_is_given_up(troubled, name, workers, tmp_path, capsys):
    stop([*troubled(f"[{name},hang]", after=30), f"env.workers={workers}"], signal.Signals[name])
    assert "Gave up waiting for a" in capsys.readouterr().err
    assert json.loads((tmp_path / "run/run.json").read_text())["status"] == "interrupted"
    assert saved(tmp_path / "run")["clock"]["env_steps"] == 116
    assert main(["train", f"resume={tmp_path / 'run'}", "env.workers=0"]) == 0


@pytest.mark.parametrize("budget", [200, 400])
def test_an_evaluation_is_cut_short_and_played_on_resuming(troubled, budget, tmp_path):
    stop([*troubled("[SIGTERM,hang]", phase="evaluation", after=5), f"total_steps={budget}"])
    assert saved(tmp_path / "run")["clock"]["env_steps"] == 200
    assert read_progress(tmp_path / "run") == []
    assert main(["train", f"resume={tmp_path / 'run'}"]) == 0
    assert [row["env_steps"] for row in read_progress(tmp_path / "run")] == list(range(200, budget + 1, 200))


@pytest.mark.parametrize("long", ["evaluation.final_episodes=100000", "learning.updates_per_step=1000"])
def test_long_work_that_never_blocks_is_cut_short(toy, long, tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "GRACE_SECONDS", 0.1)

    class Stop(herl.Callback):
        def on_step(self, run):
            if run.env_steps == 300:
                threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()

    words = [*toy, "env.id=FetchReach-v4", "task.max_episode_steps=5", "env.num_envs=50", "total_steps=350"]
    words += ["learning.warmup_steps=300", "evaluation.every=1000"]
    with pytest.raises(KeyboardInterrupt):
        herl.train(overrides=[*words, long], callbacks=[Stop()], run_dir=tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["status"] == "interrupted"


def test_an_abandoned_evaluation_leaves_no_trace_in_the_policy(train, toy, tmp_path, monkeypatch):
    def abandon(*_, **__):
        signal.raise_signal(signal.SIGTERM)
        raise Abandoned

    words = [*toy, "env.id=FetchReach-v4", "task.max_episode_steps=5"]
    alone = train(*words, name="alone")
    with monkeypatch.context() as patch:
        patch.setattr(Evaluator, "evaluate", abandon)
        stop([*words, f"run_dir={tmp_path / 'run'}"])
    resumed = train(f"resume={tmp_path / 'run'}")
    assert torch.equal(weights(alone), weights(resumed))
    assert len({tuple(row["eval_return"] for row in read_progress(run)) for run in (alone, resumed)}) == 1


def test_a_hang_before_training_leaves_nothing(troubled, tmp_path):
    stop(troubled("[SIGTERM,hang]", phase="scoring"))
    assert not (tmp_path / "run").exists()


def test_a_signal_in_another_command_is_not_blamed_on_the_environment():
    events = ["env.kwargs.events=[SIGTERM]", "env.kwargs.phase=scoring", "task.max_episode_steps=20"]
    with pytest.raises(SystemExit, match="143"):
        main(["check", f"{Troubled.__module__}:Troubled", *events])


def test_a_slow_step_is_reported_and_nohup_is_respected(troubled, monkeypatch, capsys):
    monkeypatch.setattr(stopping, "SLOW_SECONDS", 0.2)
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert main(["train", *troubled("[SIGHUP,slow]")]) == 0
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert "for a step of tests.troubled_envs:Troubled" in capsys.readouterr().err


@pytest.mark.parametrize("allocate", [lambda: bytes(2**62), lambda: torch.empty(2**60)])
def test_a_failed_allocation_names_the_keys_to_lower(toy, allocate, tmp_path, monkeypatch):
    monkeypatch.setattr(ReplayBuffer, "sample", lambda *_: allocate())
    with pytest.raises(RunError, match=r"out of memory\. Lower replay\.capacity"):
        herl.train(overrides=toy, run_dir=tmp_path)


@pytest.mark.parametrize("budget", [40, 100])
def test_a_run_too_short_for_an_update_says_so(train, toy, budget, capsys):
    train(*toy, f"total_steps={budget}")
    assert "no update" in capsys.readouterr().err


def test_a_second_ctrl_c_stops_at_once_unless_it_is_the_same_request_sent_twice():
    with stopping.StopRequest() as request:
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        assert request.signal == signal.SIGINT
        time.sleep(0.6)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
