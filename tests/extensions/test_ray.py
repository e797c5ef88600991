"""Environments on workers. Ray itself is tested in tests/test_real_ray.py."""

import signal
import sys
from functools import partial
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from herl.cli.main import main
from herl.core.stopping import Abandoned
from herl.extensions.ray.cluster import Actors
from herl.replay import ReplayBuffer
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from tests.saved import weights
from tests.toy_envs import PointReach


class ActorsAtHand:
    """Stands in for the cluster. A worker is lost, and replaced, before every `lifetime`-th request."""

    def __init__(self, make, collectors, address, lifetime=None):
        self.make, self.lifetime, self.requests = make, lifetime, 0
        self.hosts, self.replies = [make() for _ in range(collectors)], {}

    def request(self, worker, *arguments):
        self.requests += 1
        if self.lifetime and self.requests % self.lifetime == 0:
            self.hosts[worker] = self.make()
        self.replies[worker] = self.hosts[worker].play(*arguments)

    def reply(self, worker):
        return self.replies[worker]

    def close(self):
        pass


def use_actors_at_hand(monkeypatch, lifetime=None):
    monkeypatch.setattr("herl.extensions.ray.Actors", partial(ActorsAtHand, lifetime=lifetime))


@pytest.mark.parametrize("agent", ["sac", pytest.param("recurrent", marks=pytest.mark.slow)])
def test_replacing_workers_changes_nothing(train, toy, agent, monkeypatch):
    run = (*toy, f"agent={agent}", "ray.collectors=2", "task.max_episode_steps=20", "total_steps=640")
    use_actors_at_hand(monkeypatch)
    calm = train(*run, name="calm")
    use_actors_at_hand(monkeypatch, lifetime=13)
    assert torch.equal(weights(calm), weights(train(*run)))
    assert read_progress(calm)[-1]["updates"] == 54


def test_a_run_resumes_with_another_number_of_workers(train, toy, monkeypatch):
    use_actors_at_hand(monkeypatch)
    run = train(*toy, "ray.collectors=2", "exploration.correlation=0.5", "total_steps=200")
    train(f"resume={run}", "ray.collectors=1", "total_steps=404")
    assert (read_progress(run)[-1]["env_steps"], read_progress(run)[-1]["updates"]) == (404, 30)


def stored_by(monkeypatch):
    """The list of the buffers that will get steps."""
    buffers, add = [], ReplayBuffer.add_vector_step
    monkeypatch.setattr(
        ReplayBuffer, "add_vector_step", lambda *given: buffers.append(given[0]) or add(*given)
    )
    return buffers


def test_episodes_of_varying_length_stay_whole_and_distinct_across_rounds(train, toy, monkeypatch):
    use_actors_at_hand(monkeypatch)
    buffers = stored_by(monkeypatch)
    train(*toy, "env.id=tests.toy_envs:VaryingLength-v0", "ray.collectors=3", "total_steps=1200")
    rows = buffers[-1].export()
    steps = np.abs(rows.next_state.observation - rows.state.observation)
    assert steps.max() < PointReach.speed + 1e-6, "A stored step joins two episodes."
    assert len(np.unique(rows.action, axis=0)) == len(rows.action) > 900


@pytest.mark.parametrize("words", [["ray.collectors=2"], ["-m", "--ray"]])
def test_without_ray_the_install_command_is_given(toy, words, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert main(["train", *toy, *words, f"run_dir={tmp_path / 'run'}"]) == 1
    assert 'pip install ".[ray]"' in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_round_of_held_actions_counts_every_step_and_holds_whole_episodes(train, toy, monkeypatch):
    use_actors_at_hand(monkeypatch)
    buffers = stored_by(monkeypatch)
    hand = ("env.id=HandReach-v3", "env.num_envs=2", "env.action_repeat=4", "task.max_episode_steps=10")
    run = train(*toy, *hand, "ray.collectors=1", "total_steps=48")
    assert (len(buffers[-1].export().action), read_progress(run)[-1]["env_steps"]) == (4 * 3, 48)


def test_a_signal_saves_a_run_whose_workers_never_answer(train, toy, tmp_path, monkeypatch):
    def answer_ten_times(self, worker):
        if self.requests > 10:
            signal.raise_signal(signal.SIGTERM)
            raise Abandoned
        return self.replies[worker]

    use_actors_at_hand(monkeypatch)
    monkeypatch.setattr(ActorsAtHand, "reply", answer_ten_times)
    with pytest.raises(SystemExit, match="143"):
        train(*toy, "ray.collectors=1")
    assert RunFolder(tmp_path / "run").read_checkpoint()["clock"]["env_steps"] == 9 * 4


def test_a_stopping_run_does_not_wait_long_for_late_collectors(monkeypatch):
    ray = MagicMock()
    ray.wait.return_value = [], ["late"]
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr("herl.extensions.ray.cluster.connect", lambda *_: None)
    monkeypatch.setattr(
        "herl.extensions.ray.cluster.abandon_if_overdue", MagicMock(side_effect=[None, None, Abandoned])
    )
    actors = Actors(partial(dict), 1, "auto")
    actors.request(0)
    with pytest.raises(Abandoned):
        actors.reply(0)
    assert sum(call.kwargs["timeout"] for call in ray.wait.call_args_list) == 2
