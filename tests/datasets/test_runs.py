"""Whole runs on a dataset."""

import csv
import json
import shutil

import numpy as np
import pytest
import torch

import herl
from herl.api.plan import make_plan
from herl.cli.main import main
from herl.config.compose import Composer
from herl.config.stored import read_config
from herl.errors import InputError
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from tests.datasets.logs import ENV, SMALL, rows, save
from tests.saved import weights
from tests.toy_envs import Plane


@pytest.mark.parametrize(("choice", "agent"), [((), "IQL"), (("agent=gcbc",), "GCBC")])
def test_random_logs_teach_a_policy_without_any_simulator(choice, agent, tmp_path, capsys):
    result = herl.train(
        dataset=save(tmp_path, rows(200, 20)),
        total_updates=1200,
        run_dir=tmp_path / "run",
        overrides=[*SMALL, "learning.batch_size=128", "agent.hidden=[32,32]", *choice],
    )
    assert (result.env_steps, result.updates) == (0, 1200)
    assert np.isnan(result.success_rate)
    assert read_config(result.run_dir)["agent"]["_target_"] == f"herl.agents.{agent}"
    assert "a goal is a whole observation" in capsys.readouterr().out
    policy, (position, goal) = (
        herl.load_policy(result.run_dir),
        np.random.default_rng(0).uniform(-0.6, 0.6, (2, 50, 2)),
    )
    for _ in range(30):
        position = position + 0.15 * policy({"observation": position, "desired_goal": goal})
    assert (np.linalg.norm(position - goal, axis=1) < 0.12).mean() > 0.8
    assert torch.equal(weights(result.run_dir, "best_policy.pt"), weights(result.run_dir))
    with pytest.raises(InputError, match="trained on a dataset alone"):
        herl.evaluate(result.run_dir)


def test_a_resumed_run_is_the_same_and_its_checkpoint_holds_no_dataset(train, tmp_path, capsys):
    dataset = save(tmp_path, rows())
    common = (f"dataset={dataset}", *SMALL, "evaluation.every=20", "sampler=prioritized")
    whole, halves = train(*common, "total_updates=45", name="whole"), train(*common, "total_updates=20")
    assert isinstance(RunFolder(halves).read_checkpoint()["buffer"]["store"], int)
    moved = shutil.move(dataset, tmp_path / "moved.npz")
    assert main(["train", f"resume={halves}", f"dataset={save(tmp_path, rows(7))}", "total_updates=45"]) == 1
    assert "not the one that this run began with" in capsys.readouterr().err
    train(f"resume={halves}", f"dataset={moved}", "total_updates=45")
    assert torch.equal(weights(halves), weights(whole))
    assert [(row["env_steps"], row["updates"]) for row in read_progress(halves)] == [
        (0, 20),
        (0, 40),
        (0, 45),
    ]


def test_an_environment_scores_the_run_and_carries_it_on_with_its_waypoints(train, tmp_path):
    first = train(
        *ENV, *SMALL, f"dataset={save(tmp_path, rows())}", "total_updates=5", "waypoints=9", name="a"
    )
    assert read_progress(first)[-1]["eval_episodes"] == 4
    second = train(*ENV, *SMALL, f"start_from={first}", "total_steps=8", "env.num_envs=1")
    assert json.loads((second / "run.json").read_text())["env_steps"] == 8
    assert torch.equal(weights(second), weights(first))
    points = herl.load_policy(first).parts["waypoints"].points
    shutil.rmtree(first)
    train(f"resume={second}", "total_steps=9")
    assert torch.equal(herl.load_policy(second).parts["waypoints"].points, points)


@pytest.fixture
def corridor(tmp_path):
    """A run on a slow walk along a U, whose ends are far apart for the walker."""
    path = np.concatenate(
        [np.linspace(a, b, 200) for a, b in [((0, 0), (9, 0)), ((9, 0), (9, 3)), ((9, 3), (0, 3))]]
    )
    arrays = {"observations": path, "actions": 20 * np.diff(path, axis=0), "episode_ends": [599]}
    overrides = [*SMALL, "agent=gcbc", "task.tolerance=0.1"]
    return herl.train(
        dataset=save(tmp_path, arrays), total_updates=1, run_dir=tmp_path / "a", overrides=overrides
    )


def test_long_trips_get_waypoints_inside_the_saved_policy(corridor):
    policy, here = herl.load_policy(corridor.run_dir), {"observation": [0, 0], "desired_goal": [0, 3]}
    action, subgoal = policy(here), policy.parts["waypoints"](torch.zeros(1, 2), torch.tensor([[0.0, 3]]))[0]
    assert subgoal.tolist() == pytest.approx([0.9, 0], abs=0.1)
    del policy.parts["waypoints"]
    np.testing.assert_array_equal(action, policy(here | {"desired_goal": subgoal}))


@pytest.mark.slow
def test_the_exported_policy_has_them_too(corridor):
    session = pytest.importorskip("onnxruntime").InferenceSession
    assert main(["export", str(corridor.run_dir)]) == 0
    inputs = {"observation": np.float32([[0, 0], [9, 1]]), "desired_goal": np.float32([[0, 3], [1, 3]])}
    (action,) = session(str(corridor.run_dir / "policy.onnx")).run(None, inputs)
    np.testing.assert_allclose(action, corridor.policy(inputs), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    "option",
    [
        *("agent=gcbc", "agent=sac", "agent=recurrent", "goals=none", "selector=cher", "window=ere"),
        *("second_goals=future", "actor_goals=future", "perturb.action_delay=[0,2]", "replay.n_step=3"),
    ],
)
def test_it_combines_with(option, tmp_path):
    arrays = rows() | {"achieved_goals": rows()["observations"]}
    result = herl.train(
        dataset=save(tmp_path, arrays), total_updates=8, run_dir=tmp_path / "run", overrides=[*SMALL, option]
    )
    assert herl.evaluate(result.run_dir, env=Plane, episodes=1).episodes == 1


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("dataset=a.npz total_steps=5", "Give total_updates instead"),
        ("dataset=a.npz curriculum=frontier ray.collectors=1", "Set curriculum=none ray.collectors=0"),
        ("total_updates=5", "Give dataset=FILE"),
        ("dataset=a.npz", "no dataset file at"),
    ],
)
def test_a_mistake_leaves_no_folder(overrides, words, tmp_path, capsys):
    assert main(["train", f"run_dir={tmp_path / 'run'}", *overrides.split()]) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_without_goals_the_reward_of_a_termination_is_learned_from(tmp_path):
    arrays = rows()
    ends = arrays.pop("episode_ends")
    arrays |= {"actions": arrays["actions"][:, :1], "rewards": 1.0 * ends, "terminations": ends}
    words = ["env.id=MountainCarContinuous-v0", "goals=none", f"dataset={save(tmp_path, arrays)}"]
    with Composer() as composer:
        episodes = make_plan(composer.compose(words)).dataset
    assert [(each.reward.tolist(), each.terminated) for each in episodes] == [([0] * 9 + [1], True)] * 6


def test_a_table_of_runs_on_a_dataset_counts_updates(tmp_path, capsys):
    words = [*ENV, *SMALL, f"dataset={save(tmp_path, rows())}", "total_updates=6"]
    assert main(["train", *words, f"run_dir={tmp_path / 'run'}"]) == 0
    capsys.readouterr()
    main(["plot", str(tmp_path / "run"), "--threshold=0", "--table=csv", f"-o{tmp_path / 'curves.png'}"])
    [row] = csv.DictReader(capsys.readouterr().out.splitlines())
    assert row["median updates"] == "6"


def test_bounds_that_a_dataset_only_suggested_are_named_when_they_do_not_fit(tmp_path):
    arrays = rows()
    arrays |= {"actions": 3 * arrays["actions"], "achieved_goals": arrays["observations"]}
    result = herl.train(
        dataset=save(tmp_path, arrays), total_updates=2, run_dir=tmp_path / "run", overrides=SMALL
    )
    with pytest.raises(InputError, match=r"bound of the actions.*action_low"):
        herl.evaluate(result.policy, "tests.toy_envs:Plane-v0")
