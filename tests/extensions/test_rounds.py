"""Collecting in rounds. Ray itself is tested in tests/test_real_ray.py."""

import signal
import sys
from functools import partial
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from herl.cli.main import main
from herl.extensions.ray.workers import RayWorkers
from herl.replay import ReplayBuffer
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from tests.saved import weights


class WorkersAtHand:
    """Stands in for the cluster. If `forgetful`, every worker is lost and replaced after every round."""

    def __init__(self, make_worker, collectors, address, forgetful=False):
        self.make_worker, self.forgetful = make_worker, forgetful
        self.workers = [make_worker() for _ in range(collectors)]

    def send(self, request, seeds):
        self.round = request, seeds

    def receive(self):
        request, seeds = self.round
        if self.forgetful:
            self.workers = [self.make_worker() for _ in seeds]
        return [worker.play(request, seed) for worker, seed in zip(self.workers, seeds, strict=True)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.mark.parametrize("agent", ["sac", pytest.param("recurrent", marks=pytest.mark.slow)])
def test_replacing_workers_or_resuming_changes_nothing(train, toy, agent, monkeypatch):
    run = (
        *toy,
        f"agent={agent}",
        "ray.collectors=2",
        f"exploration.correlation={0 if agent == 'sac' else 0.5}",
        "exploration.detour_rate=0.2",
        "task.max_episode_steps=20",
        "total_steps=640",
    )
    monkeypatch.setattr("herl.extensions.ray.RayWorkers", WorkersAtHand)
    whole = train(*run, name="whole")
    monkeypatch.setattr("herl.extensions.ray.RayWorkers", partial(WorkersAtHand, forgetful=True))
    parted = train(*run, "total_steps=320")
    train(f"resume={parted}", "total_steps=640")
    assert read_progress(whole)[-1]["updates"] == 54
    assert torch.equal(weights(whole), weights(parted))


def test_every_step_is_stored_once_even_if_episodes_vary_in_length(train, toy, monkeypatch):
    monkeypatch.setattr("herl.extensions.ray.RayWorkers", WorkersAtHand)
    stored = []
    monkeypatch.setattr(ReplayBuffer, "add_episodes", _noting(ReplayBuffer.add_episodes, stored))
    run = train(*toy, "env.id=tests.toy_envs:VaryingLength-v0", "ray.collectors=3")
    steps = RunFolder(run).read_checkpoint()["clock"]["env_steps"]
    actions = np.concatenate([episode.action for episode in stored])
    starts = {episode.states.observation[0].tobytes() for episode in stored}
    assert len({len(episode.reward) for episode in stored}) > 1
    assert (len(actions), len(starts)) == (steps, len(stored))


def _noting(add_episodes, stored):
    def add(buffer, episodes):
        stored.extend(episodes)
        return add_episodes(buffer, episodes)

    return add


@pytest.mark.parametrize("words", [["ray.collectors=2"], ["-m", "--ray"]])
def test_without_ray_the_install_command_is_given(toy, words, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["train", *toy, *words, f"run_dir={tmp_path / 'run'}"]) == 1
    assert 'pip install ".[ray]"' in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_signal_saves_a_run_whose_workers_never_answer(train, toy, tmp_path, monkeypatch):
    monkeypatch.setattr("herl.extensions.ray.RayWorkers", WorkersAtHand)
    monkeypatch.setattr(WorkersAtHand, "receive", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        train(*toy, "ray.collectors=1")
    assert RunFolder(tmp_path / "run").read_checkpoint()["clock"]["env_steps"] == 0


def test_the_updates_of_an_interrupted_round_are_not_made_again(train, toy, tmp_path, monkeypatch):
    run, receive, rounds = (*toy, "ray.collectors=1"), WorkersAtHand.receive, []

    def hang_in_the_third(self):
        rounds.append(self)
        return signal.raise_signal(signal.SIGTERM) if len(rounds) == 3 else receive(self)

    monkeypatch.setattr("herl.extensions.ray.RayWorkers", WorkersAtHand)
    monkeypatch.setattr(WorkersAtHand, "receive", hang_in_the_third)
    with pytest.raises(SystemExit):
        train(*run)
    assert read_progress(train(f"resume={tmp_path / 'run'}"))[-1]["updates"] == (400 - 100) * 0.1


def test_a_round_of_held_actions_counts_every_step_and_holds_whole_episodes(train, toy, monkeypatch):
    monkeypatch.setattr("herl.extensions.ray.RayWorkers", WorkersAtHand)
    stored = []
    monkeypatch.setattr(ReplayBuffer, "add_episodes", _noting(ReplayBuffer.add_episodes, stored))
    hand = ("env.id=HandReach-v3", "env.num_envs=2", "env.action_repeat=4", "task.max_episode_steps=10")
    run = train(*toy, *hand, "ray.collectors=1", "total_steps=48")
    assert [len(episode.action) for episode in stored] == [3] * 4
    assert read_progress(run)[-1]["env_steps"] == 48


def test_a_stopping_run_does_not_wait_long_for_late_collectors(monkeypatch):
    ray = MagicMock(cluster_resources=lambda: {"CPU": 1})
    ray.wait.return_value = [], ["late"]
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr("herl.extensions.ray.workers.connect", lambda *_: None)
    monkeypatch.setattr("herl.extensions.ray.workers.is_overdue", lambda: ray.wait.call_count == 2)
    assert RayWorkers(lambda: None, 1, "auto").receive() is None
    assert sum(call.kwargs["timeout"] for call in ray.wait.call_args_list) == 2
