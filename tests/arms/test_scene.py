"""From an arm's file to a task that is honest, and that the script can solve."""

from contextlib import closing
from dataclasses import replace

import gymnasium
import imageio.v3 as imageio
import numpy as np
import pytest

from herl.cli.main import main
from herl.envs import TaskOverrides, describe, make_vector_env
from herl.errors import InputError
from herl.recipe.arm import try_arm
from herl.structure import Chain
from tests.arms.files import (
    ACTUATORS,
    JOINTS,
    SMALL_ARM,
    WITHOUT_GRIPPER,
    between,
    edited,
    write_boxes,
    write_urdf,
)


def make(**keys):
    return gymnasium.make("herl.envs:Arm-v0", **keys).unwrapped


def script_success(**keys):
    description = describe("Arm-v0", keys)
    with closing(make_vector_env(description, 1, workers=0)) as env:
        _, episodes = try_arm(env, description)
    return np.mean([each.success[-1] for each in episodes])


def test_the_arm_its_gripper_and_its_limits_are_those_of_the_file():
    env = make()
    assert env.scene.names == JOINTS
    np.testing.assert_allclose(env.action_space.high, [2.6, 1.6, 1.3, 2.6, 2, 2.6, 0.03], atol=1e-4)
    assert "opens to 0.06 m" in " ".join(env.scene.findings)
    assert env.model.actuator_gainprm[:, 0].tolist() == [100] * 6 + [600] * 2
    assert env.model.actuator_forcerange[:, 1].tolist() == [5] * 6 + [15] * 2
    # Nothing but contact can hold the cube.
    assert env.model.neq == 0


def test_a_step_takes_joint_targets_and_lasts_a_thirtieth_of_a_second():
    env = make()
    targets = env.reset(seed=0)[0]["observation"][:7] + np.array([0.2, -0.1, 0, 0.1, 0, 0.3, -0.01])
    for _ in range(30):
        observation = env.step(targets)[0]
    assert env.data.time == pytest.approx(1)
    np.testing.assert_allclose(observation["observation"][:7], targets, atol=2e-3)
    np.testing.assert_array_equal(observation["observation"][7:], env.data.joint("herl_object").qpos)


@pytest.mark.parametrize(("task", "lifted"), [("pick_and_place", 0.5), ("push", 0)])
def test_starts_and_goals_make_a_hard_task(task, lifted):
    env = make(task=task)
    size, starts = env.scene.size, [env.reset(seed=seed)[0] for seed in range(400)]
    poses, goals = (np.array([each[key] for each in starts]) for key in ("observation", "desired_goal"))
    cubes, yaws = poses[:, 7:10], 2 * np.arctan2(poses[:, 13], poses[:, 10])
    assert env.task.tolerance <= size
    assert (env.compute_reward(cubes, goals, {}) == -1).all()
    assert np.ptp(cubes[:, :2], axis=0).min() > 4 * size
    assert np.histogram(yaws, 8, (-np.pi, np.pi))[0].min() > 25
    rises = (goals - cubes)[:, 2] / size
    assert np.mean(rises > 0.99) == pytest.approx(lifted, abs=0.08)
    assert rises.max() == pytest.approx(3 if lifted else 0, abs=0.05)


def test_the_user_sets_the_object_the_regions_and_the_rate():
    region, goal_region = [0.15, 0.02, 0.2, 0.06], [0.15, -0.06, 0.2, -0.02]
    env = make(object_size=0.02, object_mass=0.05, region=region, goal_region=goal_region, control_rate=50)
    assert env.model.geom("herl_object").size.tolist() == [0.01] * 3
    assert env.model.body("herl_object").mass[0] == pytest.approx(0.05)
    for seed in range(20):
        start = env.reset(seed=seed)[0]
        for key, (left, near, right, far) in ("achieved_goal", region), ("desired_goal", goal_region):
            assert left <= start[key][0] <= right
            assert near <= start[key][1] <= far
    env.step(start["observation"][:7])
    assert env.data.time == pytest.approx(0.02)


def test_a_mesh_in_millimetres_rests_on_the_table_and_can_be_picked(tmp_path):
    write_boxes(tmp_path / "brick.obj", ((100, 0, 0), (130, 24, 24)))
    keys = {"object_mesh": str(tmp_path / "brick.obj"), "object_size": 0.025}
    env = make(**keys)
    start = env.reset(seed=0)[0]
    for _ in range(10):
        after = env.step(start["observation"][:7])[0]
    assert start["achieved_goal"][2] == pytest.approx(0.01)
    np.testing.assert_allclose(after["achieved_goal"], start["achieved_goal"], atol=5e-4)
    assert script_success(**keys) > 0.7


def test_the_direct_back_end_plays_the_gymnasium_environments_episodes():
    description, played = describe("Arm-v0"), []
    for backend in "direct", "gymnasium":
        with closing(make_vector_env(description, 2, backend=backend, workers=0)) as envs:
            start = envs.reset([3, 4])
            for number in range(20):
                envs.send(description.structure.servos.holding(start.observation) + 0.01 * number)
                step = envs.receive()
            played.append(np.hstack(step.reached))
    np.testing.assert_allclose(*played, atol=1e-5)


def test_a_urdf_gets_servos_and_pads_without_which_it_holds_nothing(tmp_path):
    file = write_urdf(tmp_path)
    env = make(file=file)
    assert env.scene.names == ["pan", "lift", "elbow", "flex", "roll"]
    assert env.model.actuator_forcerange[:, 1].tolist() == [4] * 6
    assert script_success(file=file) > 0.8
    with pytest.raises(InputError, match="the gripper holds nothing"):
        script_success(file=file, pads=False)


def test_motors_become_servos_with_the_same_limits(tmp_path):
    motors = "".join(f'<motor joint="{name}" gear="2" ctrlrange="-3 3" forcerange="0 0"/>' for name in JOINTS)
    file = edited(tmp_path, {between(ACTUATORS, '<position joint="waist"', '<position joint="left'): motors})
    assert sorted(make(file=file).model.actuator_forcerange[:, 1]) == [6] * 6 + [15] * 2
    assert script_success(file=file) > 0.8


@pytest.mark.parametrize("task", ["reach", "push"])
def test_an_arm_without_a_gripper_reaches_and_pushes(task, tmp_path):
    assert script_success(file=edited(tmp_path, WITHOUT_GRIPPER), task=task) > 0.7


BASE = between(SMALL_ARM, '<body name="base">', "</worldbody>")
TWO_ARMS = {BASE: BASE + BASE.replace(' name="', ' name="other_').replace('_base"', '_base" pos="0 1 0"')}


def test_one_of_several_arms_can_be_named(tmp_path):
    assert make(file=edited(tmp_path, TWO_ARMS), joints=JOINTS).model.nq == 8 + 7


@pytest.mark.parametrize(
    ("changes", "keys", "message"),
    [
        ({}, ["arm.file=nowhere.xml"], "There is no file"),
        ({"</mujoco>": ""}, [], "does not load as MJCF or URDF"),
        ({"<worldbody>": '<asset><mesh file="lost.stl"/></asset><worldbody>'}, [], "needs the mesh lost.stl"),
        ({BASE: '<geom size="1" type="sphere"/>', ACTUATORS: ""}, [], "has no arm"),
        (TWO_ARMS, [], "several arms, which begin at waist and other_waist"),
        ({}, ["arm.joints=[waist,sholder,elbow]"], "Did you mean 'shoulder'"),
        (WITHOUT_GRIPPER, [], "has no gripper"),
        ({}, ["arm.joints=[waist,shoulder,elbow]"], " arm."),
        ({'forcerange="-15 15"': 'forcerange="-0.01 0.01"'}, ["arm.object_mass=2"], "gripper"),
        ({}, ["arm.object_mass=20"], "the gripper holds nothing"),
        ({}, ["arm.object_size=0.07"], "opens to only 0.06 m"),
        ({}, ["arm.table_height=-1"], "cannot reach a region of the table"),
        ({}, ["arm.region=[1,1,2,2]"], "cannot reach a region of the table"),
        ({}, ["arm.home=[0,0]"], "arm.home needs 6 angles"),
    ],
)
def test_bad_input_gets_one_message_before_training(changes, keys, message, tmp_path, capsys):
    command = ["train", "env=arm", f"arm.file={edited(tmp_path, changes)}", *keys, f"run_dir={tmp_path}/run"]
    assert main(command) != 0
    error = capsys.readouterr().err
    assert message in error
    assert len(error.strip().splitlines()) == 1
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tool_point": [0, 0]}, "It needs more numbers"),
        ({"tool_point": [0, 0, 0, 0]}, "at most 3 items"),
        ({"goal_region": [0]}, "It needs more numbers"),
        ({"control_rate": "fast"}, "a valid number"),
        ({"control_rate": 1000}, "less than or equal to 200"),
        ({"object_size": np.nan}, "should be"),
        ({"camera": 32.5}, "a valid integer"),
        ({"joints": [1, 2, 3]}, "a valid string"),
        ({"task": "throw"}, "'reach', 'push' or 'pick_and_place'"),
    ],
)
def test_a_bad_argument_is_named_without_a_config_too(keys, message):
    with pytest.raises(InputError, match=f"^arm.{next(iter(keys))}=.* is not valid.*{message}"):
        make(**keys)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"low": (0, 0)}, "a low and a high of 3"),
        ({"gripper": (0,)}, "a gripper of 0 or 2"),
        ({"orientation": (1, 2)}, "an orientation of 0 or 4"),
        ({"chain": Chain(tuple(range(6)), ((0,) * 12,) * 6)}, "1 frames of 12 numbers"),
    ],
)
def test_a_given_arm_with_a_part_of_the_wrong_length_is_refused(changes, message):
    structure = make().scene.structure
    structure = replace(structure, arm=replace(structure.arm, **changes))
    with pytest.raises(InputError, match=message):
        describe("Arm-v0", overrides=TaskOverrides(structure=structure))


def test_arguments_may_be_numpy_values():
    region = np.array([0.15, 0.02, 0.2, 0.06])
    scene = make(region=region, object_size=np.float32(1 / 64), control_rate=np.int64(50)).scene
    assert (scene.regions[0].ravel().tolist(), scene.size) == (region.tolist(), 1 / 64)


@pytest.mark.parametrize(
    "changes",
    [
        {
            "<!-- A desktop": '\ufeff\r\n<?xml version="1.0" encoding="ANSI"?><!-- ---- A desktop',
            "\n": "\r\n",
        },
        {
            "<worldbody>": '<worldbody><geom name="floor" type="plane" size="1 1 1"/>',
            '<geom type="box" size="0.04': '<geom name="palm" type="box" size="0.04',
            "<actuator>": '<contact><pair geom1="floor" geom2="palm"/></contact><actuator>',
        },
    ],
    ids=["as an editor saves it", "with a floor of its own"],
)
def test_a_file_that_mujoco_accepts_gives_the_same_task(changes, tmp_path):
    assert make(file=edited(tmp_path, changes)).scene.structure == make().scene.structure


def test_a_changed_file_is_read_again(tmp_path):
    assert make(file=edited(tmp_path, {})).action_space.high[0] == np.float32(2.6)
    assert make(file=edited(tmp_path, {"-2.6 2.6": "-2.5 2.5"})).action_space.high[0] == 2.5


def test_check_says_what_was_found_and_draws_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["check", "env=arm", f"arm.file={write_urdf(tmp_path)}"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "added position servos to pan, lift, elbow, flex, roll, grip" in text
    assert "a script that grasps solves" in text
    pixels = imageio.imread(tmp_path / "runs" / "check_arm.png").reshape(-1, 3).astype(int)
    # The goal is red, the cube green and the tool's point blue.
    assert set(pixels[np.ptp(pixels, axis=1) > 100].argmax(1)) == {0, 1, 2}
