"""Collecting in rounds. Ray itself is checked by experiments/two_nodes.py."""

import signal
import sys
from functools import partial

import numpy as np
import pytest
import torch

from herl.api import build_envs as acting
from herl.cli.main import main
from herl.core import serialization
from herl.runs.folder import CHECKPOINT, CHECKPOINT_FILE
from herl.runs.progress import read_progress
from tests.saved import weights


class PlayersAtHand:
    """Stands in for the cluster. If `forgetful`, every player is lost and replaced after every round."""

    def __init__(self, make_player, collectors, address, forgetful=False):
        self.make_player, self.forgetful = make_player, forgetful
        self.players = [make_player() for _ in range(collectors)]

    def __len__(self):
        return len(self.players)

    def send(self, order, seeds):
        self.round = order, seeds

    def receive(self):
        order, seeds = self.round
        if self.forgetful:
            self.players = [self.make_player() for _ in seeds]
        return [player.play(order, seed) for player, seed in zip(self.players, seeds, strict=True)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.mark.parametrize("agent", ["sac", "recurrent"])
def test_replacing_players_or_resuming_changes_nothing(train, toy, agent, monkeypatch):
    run = (
        *toy,
        f"agent={agent}",
        "ray.collectors=2",
        "exploration.correlation=0.5",
        "exploration.detour_rate=0.2",
        "task.max_episode_steps=20",
        "total_steps=640",
    )
    monkeypatch.setattr(acting, "RayPlayers", PlayersAtHand)
    whole = train(*run, name="whole")
    monkeypatch.setattr(acting, "RayPlayers", partial(PlayersAtHand, forgetful=True))
    parted = train(*run, "total_steps=320")
    train(f"resume={parted}", "total_steps=640")
    assert read_progress(whole)[-1]["updates"] == 48
    assert torch.equal(weights(whole), weights(parted))


def test_every_step_is_stored_once_even_if_episodes_vary_in_length(train, toy, monkeypatch):
    monkeypatch.setattr(acting, "RayPlayers", PlayersAtHand)
    stored = []
    monkeypatch.setattr(
        acting.ReplayBuffer, "add_episodes", _noting(acting.ReplayBuffer.add_episodes, stored)
    )
    run = train(*toy, "env.id=tests.toy_envs:VaryingLength-v0", "ray.collectors=3")
    steps = serialization.read(run / CHECKPOINT_FILE, CHECKPOINT)["collector"]["steps"]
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


def test_a_signal_saves_a_run_whose_players_never_answer(train, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(acting, "RayPlayers", PlayersAtHand)
    monkeypatch.setattr(PlayersAtHand, "receive", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        train(*toy, "ray.collectors=1")
    assert serialization.read(tmp_path / "run" / CHECKPOINT_FILE, CHECKPOINT)["collector"]["steps"] == 0


def test_a_round_of_held_actions_counts_every_step_and_holds_whole_episodes(train, toy, monkeypatch):
    monkeypatch.setattr(acting, "RayPlayers", PlayersAtHand)
    stored = []
    monkeypatch.setattr(
        acting.ReplayBuffer, "add_episodes", _noting(acting.ReplayBuffer.add_episodes, stored)
    )
    hand = ("env.id=HandReach-v3", "env.num_envs=2", "env.action_repeat=4", "task.max_episode_steps=10")
    run = train(*toy, *hand, "ray.collectors=1", "total_steps=48")
    assert [len(episode.action) for episode in stored] == [3] * 4
    assert read_progress(run)[-1]["env_steps"] == 48
