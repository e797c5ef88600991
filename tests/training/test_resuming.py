"""A run survives signals, faults and kills, and is continued only as it can be."""

import errno
import json
import os
import signal
import subprocess

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from herl.cli.main import main
from herl.replay import ReplayBuffer
from herl.runs.folder import CHECKPOINT_FILE, RunFolder, read_record
from herl.runs.progress import read_progress
from herl.training.collector import Collector


def saved(folder):
    return RunFolder(folder).read_checkpoint()


def steps_reported(folder):
    in_file = [row["env_steps"] for row in read_progress(folder)]
    assert [event.step for event in EventAccumulator(str(folder)).Reload().Scalars("eval/return")] == in_file
    return in_file


def at_step(monkeypatch, steps, act):
    finish_step = Collector.finish_step

    def finish_and_act(self):
        finish_step(self)
        if self.clock.env_steps == steps:
            act()
        return True

    monkeypatch.setattr(Collector, "finish_step", finish_and_act)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_resume(train, toy, number, tmp_path, monkeypatch, capsys):
    folder = tmp_path / "run"
    at_step(monkeypatch, 260, lambda: os.kill(os.getpid(), number))
    with pytest.raises(SystemExit, match=str(128 + number)):
        train(*toy)
    assert f"herl train resume={folder}" in capsys.readouterr().out
    assert (read_record(folder)["status"], saved(folder)["clock"]["env_steps"]) == ("interrupted", 260)
    assert steps_reported(train(f"resume={folder}")) == [200, 400]


def test_the_training_curves_do_not_depend_on_a_stop(train, tmp_path, monkeypatch):
    run = ("cores=1", "task.max_episode_steps=5", "evaluation.final_episodes=1", "total_steps=160")
    whole = train(*run, name="whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        at_step(patch, 136, lambda: os.kill(os.getpid(), signal.SIGTERM))
        train(*run)
    boards = [EventAccumulator(str(each)).Reload() for each in (whole, train(f"resume={tmp_path / 'run'}"))]
    for tag in ("train/return", "train/ever_success_rate", "train/goal_moved_share"):
        assert len({board.Scalars(tag)[-1].value for board in boards}) == 1


def test_an_open_episode_is_closed_at_the_stop_and_never_joined_to_the_next(train, toy):
    folder = train(*toy, "env.num_envs=1", "total_steps=27")
    train(f"resume={folder}", "total_steps=47")
    state = saved(folder)["buffer"]
    buffer = ReplayBuffer(1_000_000)
    buffer._store.load_state_dict(state["store"])
    assert [len(episode.reward) for episode in buffer.episodes()] == [20, 7, 20]


def test_after_a_crash_the_curves_go_on_without_gaps_or_repeats(train, toy, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        at_step(patch, 700, lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            train(*toy, "total_steps=800")
    folder = tmp_path / "run"
    assert (steps_reported(folder), saved(folder)["clock"]["env_steps"]) == ([200, 400, 600], 200)
    assert steps_reported(train(f"resume={folder}")) == [200, 400, 600, 800]
    seconds = [row["wall_seconds"] for row in read_progress(folder)]
    assert seconds == sorted(seconds)


@pytest.mark.parametrize(
    ("fault", "workers", "words"),
    [
        ("exception", 0, ["toy_envs.py", "ZeroDivisionError: the gearbox broke"]),
        pytest.param(
            "exception", 1, ["toy_envs.py", "ZeroDivisionError: the gearbox broke"], marks=pytest.mark.slow
        ),
        ("nan", 0, ["NaN or infinity in its observation"]),
        pytest.param("exit", 1, ["worker"], marks=pytest.mark.slow),
    ],
)
def test_a_fault_in_the_environment_stops_the_run_with_its_cause(
    toy, fault, workers, words, tmp_path, monkeypatch, capsys
):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    faulty = ("env.id=tests.toy_envs:Faulty-v0", f"env.kwargs.fault='{fault}'", "env.kwargs.after=3000")
    run = (
        *faulty,
        "env.num_envs=1",
        "total_steps=5000",
        "evaluation.every=2000",
        "learning.warmup_steps=5000",
    )
    assert main(["train", *toy, *run, f"env.workers={workers}", f"run_dir={tmp_path}"]) == 1
    message = capsys.readouterr().err
    assert all(each in message for each in [*words, "last checkpoint is kept"])
    assert (read_record(tmp_path)["status"], saved(tmp_path)["clock"]["env_steps"]) == ("failed", 2000)
    assert len(started) >= workers
    assert all(process.poll() is not None for process in started)


def test_a_diverged_loss_keeps_the_last_good_checkpoint(train, toy, capsys):
    folder = train(*toy)
    assert main(["train", f"resume={folder}", "total_steps=800", "agent.learning_rate=1e18"]) == 1
    assert "has diverged" in capsys.readouterr().err
    assert all(np.isfinite(each).all() for each in saved(folder)["learner"]["agent"]["tensors"].values())


def test_a_full_disk_keeps_the_last_checkpoint(train, toy, monkeypatch, capsys):
    def fill_up(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    folder = train(*toy)
    monkeypatch.setattr(np.lib.format, "write_array", fill_up)
    assert main(["train", f"resume={folder}", "total_steps=800"]) == 1
    assert "No space left" in capsys.readouterr().err
    assert saved(folder)["clock"]["env_steps"] == 400


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("agent.hidden=[8]", "agent.hidden cannot change"),
        ("total_steps=20", "has 40 steps already"),
        ("seed=4", "seed cannot change"),
        ("agent=sac", "agent"),
    ],
)
def test_a_change_of_shape_is_refused(train, toy, change, words, capsys):
    folder = train(*toy, "total_steps=40")
    config = (folder / "config.yaml").read_text()
    assert main(["train", f"resume={folder}", "total_steps=80", change]) == 1
    assert words in capsys.readouterr().err
    assert (folder / "config.yaml").read_text() == config


def test_two_processes_cannot_write_one_run(train, toy, capsys):
    folder = train(*toy, "total_steps=40")
    with RunFolder(folder):
        assert main(["train", f"resume={folder}", "total_steps=80"]) == 1
    assert "Another process" in capsys.readouterr().err


def test_changed_versions_warn_and_damaged_or_newer_files_are_refused(train, toy, capsys):
    folder = train(*toy, "total_steps=40")
    resume, record = ["train", f"resume={folder}", "total_steps=80"], read_record(folder)
    (folder / "run.json").write_text(json.dumps(record | {"versions": {"mujoco": "3.0.0"}}))
    assert main(resume) == 0
    assert "made with mujoco 3.0.0" in capsys.readouterr().err
    (folder / CHECKPOINT_FILE).write_bytes((folder / CHECKPOINT_FILE).read_bytes()[:-100])
    assert main(resume) == 1
    assert "cut off or damaged" in capsys.readouterr().err
    (folder / "run.json").write_text(json.dumps(record | {"format_version": 99}))
    assert main(resume) == 1
    assert "newer herl" in capsys.readouterr().err


def test_resuming_removes_a_half_written_checkpoint(train, toy):
    folder = train(*toy, "total_steps=40")
    (folder / "checkpoint" / ".state.123.tmp.npz").write_bytes(b"PK")
    train(f"resume={folder}", "total_steps=80")
    assert [file.name for file in (folder / "checkpoint").iterdir()] == ["state.npz"]


def test_a_start_killed_before_its_record_can_start_again_but_a_strangers_config_is_safe(toy, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert main(["train", *toy, f"run_dir={tmp_path}"]) == 1
    assert (tmp_path / "config.yaml").read_text() == "mine"
    (tmp_path / ".lock").touch()
    assert main(["train", *toy, f"run_dir={tmp_path}"]) == 0


def test_a_half_written_policy_is_removed_too_and_other_files_stay(tmp_path):
    for name in (".policy.123.tmp.pt", ".film.123.tmp.gif"):
        (tmp_path / name).touch()
    with RunFolder(tmp_path):
        assert [file.name for file in tmp_path.glob(".*.tmp.*")] == [".film.123.tmp.gif"]
