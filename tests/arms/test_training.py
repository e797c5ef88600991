"""Runs on an arm, and what can be done with their policies."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch

import herl
from experiments.suite.arm import ArmPush
from herl.cli.main import main
from herl.config.stored import read_config
from herl.envs import TaskOverrides, describe
from herl.recipe import find_recipe
from herl.runs.folder import read_record
from tests.arms.files import edited, write_urdf

SHORT = (
    "env=arm",
    "cores=1",
    "env.num_envs=2",
    "learning.warmup_steps=180",
    "learning.batch_size=32",
    "total_steps=360",
    "evaluation.episodes=1",
    "evaluation.final_episodes=1",
)
LATE = ("perturb.action_delay=[0,2]", "perturb.observation_noise=0.002")


def play(act, seed, **keys):
    """The targets [T + 1, A] from the joints' first positions on, the joints [T, A], and the success."""
    env = gymnasium.make("herl.envs:Arm-v0", **keys)
    observation, size, is_over = env.reset(seed=seed)[0], env.action_space.shape[0], False
    targets, joints = [observation["observation"][:size]], []
    while not is_over:
        targets.append(act(observation))
        observation, _, _, is_over, info = env.step(targets[-1])
        joints.append(observation["observation"][:size])
    return np.array(targets), np.array(joints), info["is_success"]


def weights(run):
    return torch.nn.utils.parameters_to_vector(herl.load_policy(run).network.parameters())


def test_an_arm_learns_to_reach_and_comes_to_rest(tmp_path):
    settings = {"total_steps": 4000, "stop_at_success": None, "evaluation": {"final_episodes": 8}}
    result = herl.train(env="arm", arm={"task": "reach"}, cores=1, run_dir=tmp_path / "run", **settings)
    for seed in range(3):
        targets, joints, succeeded = play(result.policy.fresh(), seed, task="reach")
        assert succeeded
        assert np.degrees(np.abs(np.diff(targets, axis=0)).max()) < 6
        assert np.median(30 * np.abs(np.diff(joints[-15:], axis=0)).max(axis=1)) < 0.2


@pytest.mark.slow
def test_an_arm_learns_to_pick_from_its_urdf_alone(train, tmp_path):
    file = write_urdf(tmp_path)
    run = train("env=arm", f"arm.file={file}", "cores=1", "total_steps=22000", "stop_at_success=null")
    # Half of the goals are in the air.
    assert herl.evaluate(run, episodes=40).success_rate >= 0.8


@pytest.mark.parametrize("without", ["exploration.script_share=0", "agent.cloning=0"])
def test_the_script_both_plays_and_advises(without, train):
    assert not torch.equal(weights(train(*SHORT)), weights(train(*SHORT, without, name="other")))


def test_a_resumed_run_under_delay_ends_with_the_same_policy(train):
    whole, part = train(*SHORT, *LATE), train(*SHORT, *LATE, "total_steps=250", name="part")
    assert main(["train", f"resume={part}", "total_steps=360"]) == 0
    assert torch.equal(weights(whole), weights(part))


@pytest.mark.slow
@pytest.mark.parametrize("perturbations", [(), LATE])
def test_the_exported_policy_gives_the_same_joint_targets(perturbations, train):
    run = train(*SHORT, *perturbations)
    assert main(["export", str(run)]) == 0
    session, policy = onnxruntime.InferenceSession(run / "policy.onnx"), herl.load_policy(run)
    memory = np.zeros((1, policy.hidden_size), np.float32)

    def exported(observation):
        inputs = {name: value[None].astype(np.float32) for name, value in observation.items()}
        action, memory[:] = session.run(None, inputs | {"memory": memory})
        np.testing.assert_allclose(action[0], policy(observation), atol=2e-3)
        return action[0]

    assert np.ptp(play(exported, 0)[0], axis=0).max() > 0.05


def test_a_run_is_scored_and_filmed_with_other_physics_and_another_object(train, tmp_path, capsys):
    run = train(*SHORT, "arm.task=push", "selector=cher", "perturb.mass=[0.8,1.2]")
    changes = ["arm.object_mass=0.06", "perturb.friction=0.8"]
    assert main(["eval", str(run), "--episodes=1", f"--video={tmp_path}/arm.gif", *changes]) == 0
    assert "env.kwargs.object_mass=0.06 perturb.friction=0.8" in capsys.readouterr().out
    assert (tmp_path / "arm.gif").stat().st_size > 10_000


@pytest.mark.slow
def test_a_student_acts_from_the_camera_and_the_joints(train):
    policy = herl.load_policy(train(*SHORT, "arm.camera=32"))
    observation = gymnasium.make("herl.envs:Arm-v0", camera=32).reset(seed=0)[0]
    seen = {key: observation[key] for key in ("joints", "image", "desired_goal")}
    targets = policy.fresh()(seen)
    np.testing.assert_allclose(targets, observation["joints"], atol=0.11)
    assert not np.array_equal(targets, policy.fresh()(seen | {"image": 255 - seen["image"]}))


def test_a_file_whose_links_have_changed_is_noticed(train, tmp_path, capsys):
    run = train(*SHORT, f"arm.file={edited(tmp_path, {})}", "arm.task=reach")
    edited(tmp_path, {'name="forearm" pos="0 0 0.18"': 'name="forearm" pos="0 0 0.2"'})
    assert main(["eval", str(run), "--episodes=1"]) == 0
    assert "other links" in capsys.readouterr().err
    assert main(["train", f"resume={run}", "total_steps=400"]) != 0
    assert "other links" in capsys.readouterr().err


HIDDEN = "experiments.suite:HiddenArm-v0"


def test_an_arm_is_recognized_in_a_users_own_simulation(train):
    run = train(f"env.id={HIDDEN}", *SHORT[1:])
    arm = read_config(run)["task"]["structure"]["arm"]
    assert (arm["chain"]["joints"], arm["orientation"]) == ([6, 7, 8, 9, 10, 11], [16, 17, 18, 19])
    assert arm["gripper"]
    assert "tool" in herl.load_policy(run).parts


@pytest.mark.parametrize(
    ("control", "weights"),
    [("changes", [12.5, -12.5, 0, 0]), ("sums", [12.5, 0, -12.5, 0])],
)
def test_actions_that_change_their_targets_are_recognized_and_deployed(train, control, weights):
    run = train(f"env.id={HIDDEN}", f"env.kwargs.control={control}", *SHORT[1:])
    drive = np.array(read_config(run)["task"]["structure"]["servos"]["drive"])
    np.testing.assert_allclose(drive[:, :-1].T, [weights] * 6, atol=0.01)
    assert "grasps solves 12 of 12" in read_record(run)["recipe"]
    env, policy = gymnasium.make(HIDDEN, control=control), herl.load_policy(run)
    observation = env.reset(seed=0)[0]
    for _ in range(10):
        observation = env.step(policy(observation))[0]
    # The policy's memory of its targets is what the environment made of its actions.
    lead = policy._hidden[0, :6].numpy() - env.unwrapped.targets[:6]
    assert np.abs(lead).max() < (1e-3 if control == "sums" else 0.1)


@pytest.mark.parametrize(
    ("id", "kwargs", "is_steered"),
    [(HIDDEN, {"unit": 57.3}, False), ("experiments.suite:ArmPush-v0", {}, True)],
)
def test_an_arm_needs_joints_in_the_models_units_but_no_height_in_its_goals(id, kwargs, is_steered):
    choices = find_recipe(describe(id, kwargs), most_steps=0)
    assert any("tool.speed" in each.settings for each in choices) == is_steered


def test_a_run_resumes_with_a_recognized_arm_whose_goals_have_no_height(train):
    run = train("env.id=experiments.suite:ArmPush-v0", *SHORT[1:], "total_steps=200")
    assert read_config(run)["task"]["structure"]["arm"]
    assert main(["train", f"resume={run}", "total_steps=220"]) == 0


class Reversed(ArmPush):
    def step(self, action):
        return super().step(action[::-1])


class Shifted(ArmPush):
    def observe(self):
        parts = super().observe()
        return parts | {"achieved_goal": parts["achieved_goal"] + 0.02}


class WithMotors(ArmPush):
    def __init__(self):
        super().__init__()
        self.model.actuator_biastype[:] = self.model.actuator_gainprm[:] = 0


@pytest.mark.parametrize(
    ("id", "kwargs", "condition"),
    [
        ("PointMaze_UMaze-v3", {}, "it must have exactly one row of three or more hinges"),
        (HIDDEN, {"control": "tool"}, "must set or change one target for each of waist, shoulder, elbow"),
        (HIDDEN, {"unit": 57.3}, "the observation must hold the qpos of waist, shoulder, elbow"),
        (Reversed, {}, "in that order"),
        (Shifted, {}, "the achieved goal must be the position in qpos of a body with a free joint"),
        (WithMotors, {}, "must have a position actuator"),
    ],
)
def test_the_recipe_names_the_condition_that_keeps_a_model_from_being_an_arm(id, kwargs, condition):
    overrides = TaskOverrides(max_episode_steps=50)
    choices = find_recipe(describe(id, kwargs, overrides), most_steps=0)
    (reason,) = (each.reason for each in choices if "finds no arm" in each.reason)
    assert condition in reason
