"""Whole runs on images, with and without a teacher."""

import subprocess
import sys
from ctypes.util import find_library

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import herl
from herl.cli.main import main
from herl.errors import InputError
from tests.image_envs import frame
from tests.saved import weights
from tests.toy_envs import PointReach

TAUGHT = "task.training_only=[state] student.hidden=[16] student.batch_size=8"


@pytest.fixture
def spot(toy):
    def overrides(name="Spot", steps=120):
        small = (
            "images.features=8",
            "learning.warmup_steps=40",
        )
        return (
            *toy,
            f"env.id=tests.image_envs:{name}",
            "task.max_episode_steps=20",
            f"total_steps={steps}",
            *small,
        )

    return overrides


def test_the_number_of_cores_does_not_change_an_encoder(train, spot, monkeypatch):
    monkeypatch.setattr("herl.building.plan.PRODUCTS_PER_THREAD", 1)
    runs = [train(*spot(), f"cores={cores}", "env.workers=0", name=str(cores)) for cores in (1, 8)]
    assert torch.equal(*map(encoder_weights, runs))


def test_loading_the_camera_tasks_prints_nothing():
    command = [sys.executable, "-c", "import herl.envs.camera.fetch"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""


def encoder_weights(folder):
    return next(herl.load_policy(folder).network.inputs.encoders.parameters())


@pytest.mark.slow
def test_a_student_learns_to_steer_by_the_frame_alone_and_so_does_its_export(spot, train):
    quick = ("learning.updates_per_step=0.5", "agent.learning_rate=0.003", "student.learning_rate=0.003")
    run = train(
        *spot(steps=2000),
        *TAUGHT.split(),
        *quick,
        "student.batch_size=32",
        "evaluation.every=2000",
        "inputs.goal=relative",
    )
    assert herl.evaluate(run, episodes=20).success_rate > 0.7
    policy, seen = herl.load_policy(run), {"image": frame(np.zeros(2))[..., None], "desired_goal": [0.5, 0]}
    action = policy(seen)
    np.testing.assert_array_equal(policy(seen | {"state": [1, 1], "achieved_goal": [1, 1]}), action)
    for image, words in [
        (seen["image"] / 255, "Give it as uint8"),
        (seen["image"].astype(int) * 2, "from 0 to 255"),
        (seen["image"][:8], r"Expected \(16, 16, 1\)"),
    ]:
        with pytest.raises(InputError, match=words):
            policy(seen | {"image": image})
    session = pytest.importorskip("onnxruntime").InferenceSession
    assert main(["export", str(run)]) == 0
    inputs = {"image": seen["image"][None], "desired_goal": np.float32([[0.5, 0]])}
    np.testing.assert_allclose(session(str(run / "policy.onnx")).run(None, inputs)[0][0], action, atol=1e-4)


@pytest.mark.parametrize("options", [(), TAUGHT.split()])
def test_a_resumed_run_is_the_same(options, spot, train):
    whole, halves = train(*spot(steps=160), *options, name="whole"), train(*spot(steps=80), *options)
    train(f"resume={halves}", "total_steps=160")
    assert torch.equal(weights(halves), weights(whole))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Spot", "agent=sac sampler=prioritized replay.n_step=3 second_goals=future"),
        ("Spot", "agent=iql perturb.action_delay=[0,1] perturb.observation_noise=0.01 curriculum=frontier"),
        ("Spot", "agent=gcbc env.kwargs.shape=[2,16,16]"),
        ("Spot", "agent=recurrent"),
        ("Spot", f"{TAUGHT} perturb.action_delay=[0,1] perturb.observation_noise=0.01 selector=cher"),
        ("SpotWithGoalImage", "agent=ddpg"),
        ("SpotOnGrid", "agent=dqn"),
        ("SpotOnGrid", f"agent=dqn {TAUGHT}"),
    ],
)
def test_the_encoder_is_trained_with(name, options, spot, train):
    run = train(*spot(name, steps=80), *options.split())
    before = encoder_weights(run)
    train(f"resume={run}", "total_steps=160")
    assert not torch.equal(encoder_weights(run), before)


@pytest.mark.parametrize("options", [(), TAUGHT.split()])
def test_recorded_frames_are_a_dataset(options, spot, train, tmp_path):
    assert main(["record", str(train(*spot(steps=4))), "-o", str(tmp_path / "a.npz"), "--episodes=2"]) == 0
    online = ("total_steps", "env.num_envs", "learning.warmup_steps", "learning.updates_per_step")
    words = [each for each in spot() if not each.startswith(online)]
    run = train(*words, *options, f"dataset={tmp_path / 'a.npz'}", "total_updates=2", name="offline")
    before = encoder_weights(run)
    train(f"resume={run}", "total_updates=6", name="offline")
    assert not torch.equal(encoder_weights(run), before)


def flat_encoder(channels, height, width):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * height * width, 5))


def test_an_encoder_of_ones_own_is_saved_with_the_run(spot, train):
    run = train(*spot(), f"images.encoder={{_target_:{__name__}.flat_encoder,_partial_:true}}")
    assert (5, 256) in [
        each.shape for each in torch.load(run / "policy.pt", weights_only=True)["weights"].values()
    ]
    assert main(["eval", str(run), "--episodes=1"]) == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("replay.capacity=2000000000", "or shrink the images"),
        ("task.training_only=[stat]", "Did you mean 'state'"),
        ("task.training_only=[image]", "a teacher learns from vectors alone"),
        (f"{TAUGHT} agent=recurrent", "stack frames"),
        ("agent=dqn", "Set agent=ddpg"),
    ],
)
def test_a_mistake_leaves_no_folder(options, words, spot, tmp_path, capsys):
    assert main(["train", f"run_dir={tmp_path / 'run'}", *spot(), *options.split()]) == 1
    assert words in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_check_finds_a_goal_that_is_drawn_into_the_frame(capsys):
    assert main(["check", "tests.image_envs:SpotThatShowsItsGoal", "task.max_episode_steps=20"]) == 1
    assert "shows the desired goal" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")
def test_the_push_policy_follows_the_frame_and_not_the_objects_true_position(train):
    tiny = (
        "total_steps=100",
        "env.num_envs=1",
        "learning.warmup_steps=50",
        "evaluation.final_episodes=1",
        "cores=1",
    )
    policy = herl.load_policy(train("env=fetch_push_camera", "replay.capacity=1000", *tiny))
    env = gymnasium.make("FetchPushCamera-v0")
    first, second = env.reset(seed=0)[0], env.reset(seed=1)[0]
    assert np.abs(first["achieved_goal"] - second["achieved_goal"]).max() > 0.02
    misled = first | {key: second[key] for key in ("state", "achieved_goal")}
    np.testing.assert_array_equal(policy(misled), policy(first))
    assert (policy(first | {"image": second["image"]}) != policy(first)).any()


def test_a_student_needs_no_images(train, toy):
    policy = herl.load_policy(train(*toy, "total_steps=200", "task.training_only=[achieved_goal]"))
    seen = PointReach().reset(seed=0)[0]
    np.testing.assert_array_equal(policy(seen), policy(seen | {"achieved_goal": seen["achieved_goal"] + 1}))
