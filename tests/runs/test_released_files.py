"""Files that earlier releases wrote still open, and their runs continue. Never regenerate `tests/stored`.

Each run's `expected.json` holds the first observations of an episode, the actions of its policy, and what
the release that made the run reached when it resumed it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import herl
from herl.cli.main import main
from herl.demonstrations import load_episodes
from herl.envs import describe
from herl.replay import PrioritizedSampler, ReplayBuffer
from herl.runs.progress import read_progress

STORED = Path(__file__).parents[1] / "stored"
RUNS = sorted(str(file.parent.relative_to(STORED)) for file in STORED.glob("*/*/run.json"))


def read_expected(folder):
    expected = json.loads((folder / "expected.json").read_text())
    if "observation" in expected:
        expected |= {"observations": [expected["observation"]], "actions": [expected["action"]]}
    return expected


@pytest.fixture(params=RUNS)
def stored(request, tmp_path):
    folder = shutil.copytree(STORED / request.param, tmp_path / "run")
    return folder, read_expected(folder)


def test_a_stored_policy_acts_as_it_did(stored):
    folder, expected = stored
    policy = herl.load_policy(folder)
    actions = [policy(observation) for observation in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


def test_a_stored_run_continues_as_its_release_would(stored, train):
    folder, expected = stored
    resumed, before = expected["resumed"], read_progress(folder)
    if (folder / "logs.npz").exists():
        train(
            "--trust",
            f"resume={folder}",
            f"dataset={folder / 'logs.npz'}",
            f"total_updates={resumed['updates']}",
        )
    else:
        train("--trust", f"resume={folder}", f"total_steps={resumed['env_steps']}")
    *kept, last = read_progress(folder)
    assert [row["env_steps"] for row in kept] == [row["env_steps"] for row in before]
    assert (last["env_steps"], last["updates"]) == (resumed["env_steps"], resumed["updates"])
    action = herl.load_policy(folder)(expected["observations"][0])
    learned = np.abs(np.subtract(resumed["action"], expected["actions"][0])).max()
    assert action.tolist() == pytest.approx(resumed["action"], abs=0.02 * learned)


def test_a_stored_block_is_finished_with_its_own_networks_although_the_preset_has_changed(train):
    first = STORED / "format_1" / "block"
    idle = ("env.num_envs=1", "total_steps=2", "task.max_episode_steps=2", "evaluation.final_episodes=1")
    second = train("env=hand_block", "env.policy_repeats=false", f"start_from={first}", *idle)
    expected = json.loads((first / "expected.json").read_text())
    action = herl.load_policy(second)(expected["observation"])
    assert action.tolist() == pytest.approx(expected["action"], abs=1e-5)


def test_a_run_starts_from_a_stored_one_whose_config_lacks_a_section(train, toy):
    first = STORED / "format_1" / "sac"
    alike = ("agent=sac", "agent.hidden=[4]", "inputs.min_deviation=1e-6")
    second = train(*toy, *alike, f"start_from={first}", "total_steps=4")
    expected = read_expected(first)
    action = herl.load_policy(second)(expected["observations"][0])
    assert action.tolist() == pytest.approx(expected["actions"][0], abs=1e-5)


def test_a_stored_run_can_be_scored(stored, capsys):
    assert main(["eval", str(stored[0]), "--episodes=1", "--json", "--trust"]) == 0
    assert json.loads(capsys.readouterr().out)["mean_final_distance"] > 0


def test_stored_episodes_open():
    episodes = load_episodes(STORED / "format_1" / "puck_episodes.npz")
    assert [episode.states.observation.shape for episode in episodes] == [(41, 6)] * 2


@pytest.mark.parametrize(
    ("version", "ids", "rewards"),
    [(1, [46, 77, 61, 22, 39, 65], [0, -1.98, 0, 0, -1, 0]), (2, [35, 9, 53, 0, 73, 40], [0] * 6)],
)
def test_a_stored_buffer_draws_the_batch_that_it_would_have(version, ids, rewards):
    task = describe("examples.puck:Puck-v0").task
    buffer = ReplayBuffer(100, task, sampler=PrioritizedSampler(), n_step=2)
    buffer.load(STORED / f"format_{version}" / "puck_buffer.npz")
    batch = buffer.sample(6)
    assert batch.ids.tolist() == ids
    assert batch.reward.tolist() == pytest.approx(rewards)
