"""The runner, against a simulated arm that speaks LeRobot's interface."""

import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from herl_runner import Runner, RunnerError

import herl
from examples.simulated_follower import SimulatedFollower
from herl.cli.main import main
from herl.runs.progress import read_progress

pytestmark = pytest.mark.slow

CALIBRATION = {"offsets": {"shoulder": -20.0}, "signs": {"elbow": -1}}
STEP = np.pi / 30


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The file of a barely trained policy for a task."""
    folder = tmp_path_factory.mktemp("runner")

    def export(task):
        if not (folder / task).exists():
            short = [
                "env.num_envs=2",
                "total_steps=200",
                "evaluation.episodes=1",
                "evaluation.final_episodes=1",
            ]
            herl.train(env="arm", arm={"task": task}, overrides=short, cores=1, run_dir=folder / task)
            assert main(["export", str(folder / task)]) == 0
        return folder / task / "policy.onnx"

    return export


class Watched(SimulatedFollower):
    """`faults` maps the number of a reading to a function that changes it."""

    def __init__(self, task="pick_and_place", faults=None):
        super().__init__(task=task, **CALIBRATION)
        self.faults, self.reads, self.sent, self.times = faults or {}, count(), [], []

    def get_observation(self):
        return self.faults.get(next(self.reads), dict)(super().get_observation())

    def send_action(self, action):
        super().send_action(action)
        self.sent.append(self.targets)
        self.times.append(self.seconds)
        return action


@pytest.fixture
def runner(exported):
    def make(robot, **options):
        usual = {"unit": "degrees", "object_pose": robot.object_pose, "clock": robot} | CALIBRATION
        return Runner(exported(robot.env.scene.settings.task), robot, **usual | options)

    return make


def raising(error):
    def fault(_):
        raise error

    return fault


@pytest.mark.parametrize("task", ["reach", "pick_and_place"])
def test_the_arm_gets_the_targets_of_the_saved_policy_at_its_rate(task, runner, exported, monkeypatch):
    monkeypatch.setattr("examples.simulated_follower.RESOLUTION", 1e-9)
    robot, twin, policy = Watched(task), Watched(task), herl.load_policy(exported(task).parent)
    result, expected = runner(robot).run(robot.reset(3), seconds=0.5), []
    state, _ = twin.env.reset(seed=3)
    for _ in range(15):
        distance = np.linalg.norm(state["achieved_goal"] - state["desired_goal"])
        expected.append(policy(state))
        state = twin.env.step(expected[-1])[0]
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(robot.sent, expected, atol=1e-3)
    np.testing.assert_allclose(np.diff(robot.times), 1 / 30)
    assert result == (pytest.approx(distance, abs=1e-3), 0)


def test_units_by_hand(runner):
    robot = Watched()
    degrees, percent = runner(robot).units, runner(robot, unit="percent").units
    policy, readings = runner(robot).policy, dict.fromkeys(robot.keys, 25.0)
    at = {name: policy.joints.index(name) for name in ("shoulder", "elbow")}
    joints = degrees.from_robot(readings)
    assert (joints[at["shoulder"]], joints[at["elbow"]]) == pytest.approx(np.radians([45, -25]))
    assert joints[-1] == pytest.approx(0.75 * policy.gripper[0] + 0.25 * policy.gripper[1])
    assert percent.from_robot(readings)[0] == pytest.approx(0.375 * policy.low[0] + 0.625 * policy.high[0])
    assert degrees.to_robot(joints) == pytest.approx(readings)


def test_no_command_passes_the_limits_whatever_the_policy_wants(runner, monkeypatch):
    robot, random = Watched(), np.random.default_rng(0)
    driver, start = runner(robot, max_speed=2), robot.targets
    wild = (random.choice([-50, 50], len(start)) for _ in count())
    wants = iter(np.repeat([next(wild) for _ in range(3)], 100, axis=0))
    monkeypatch.setattr(type(driver.policy), "__call__", lambda *_: next(wants))
    monkeypatch.setattr("herl_runner.loop.FROZEN_LEAD", 100)
    driver.object_pose = lambda pose=robot.object_pose(): pose  # noqa: B008
    driver.run(robot.state["desired_goal"], seconds=10)
    assert np.abs(np.diff([start, *robot.sent], axis=0)).max() == pytest.approx(2 / 30, abs=1e-3)
    assert np.maximum(driver.policy.low - robot.sent, robot.sent - driver.policy.high).max() == pytest.approx(
        0
    )


@pytest.mark.parametrize("fault", ["late", "lost", "empty", "nan", "unseen"])
def test_a_bad_reading_holds_the_arm_and_the_loop_goes_on(fault, runner):
    robot = Watched()
    faults = {
        "late": lambda reading: robot.sleep(0.2) or reading,
        "lost": raising(ConnectionError()),
        "empty": lambda _: None,
        "nan": lambda reading: reading | {robot.keys[1]: np.nan},
        "unseen": lambda reading: hidden.append(None) or reading,
    }
    robot.faults, hidden = {4: faults[fault]}, []
    driver = runner(robot, object_pose=lambda: hidden.pop() if hidden else robot.object_pose())
    assert driver.run(robot.reset(0), seconds=0.3).held == 1
    assert 30 * np.diff(robot.times) == pytest.approx([1, 1, 1, 7 if fault == "late" else 2, 1, 1, 1, 1])


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_ends_the_commands_and_keeps_the_log(error, runner, tmp_path):
    robot = Watched(faults={5: raising(error)})
    with pytest.raises(error):
        runner(robot, log=tmp_path).run(robot.reset(0))
    np.testing.assert_allclose(np.load(next(tmp_path.iterdir()))["actions"], robot.sent)
    assert len(robot.sent) == 5


def test_it_gives_up_on_a_robot_that_stays_silent(runner):
    robot = Watched(faults=dict.fromkeys(range(3, 1000), raising(ConnectionError("no status packet"))))
    with pytest.raises(RunnerError, match="held for 1 s: no status packet"):
        runner(robot).run(robot.reset(0))
    assert (len(robot.sent), robot.seconds) == (3, pytest.approx(1.1, abs=0.07))


def test_frozen_readings_stop_the_targets(runner, monkeypatch):
    robot = Watched()
    frozen, driver = robot.get_observation(), runner(robot)
    monkeypatch.setattr(robot, "get_observation", lambda: frozen)
    monkeypatch.setattr(type(driver.policy), "__call__", lambda *_: driver.policy.high)
    with pytest.raises(RunnerError, match="do not change"):
        driver.run(robot.state["desired_goal"])
    assert len(robot.sent) == 3


def displaced(by):
    robot = Watched()
    robot.targets = robot.targets + np.eye(len(robot.keys))[0] * by
    robot.sleep(1)
    return robot


def test_the_way_home_is_slow_and_begins_where_the_arm_is(runner):
    robot = displaced(0.8)
    start, driver = robot.state["observation"][: len(robot.keys)], runner(robot)
    driver.go_home()
    assert np.abs(np.diff([start, *robot.sent], axis=0)).max() == pytest.approx(0.5 / 30, abs=1e-3)
    np.testing.assert_allclose(robot.state["observation"][: len(start)], driver.policy.home, atol=0.02)


def test_an_arm_without_torque_is_noticed_on_the_way_home(runner, monkeypatch):
    robot = displaced(0.8)
    monkeypatch.setattr(robot, "send_action", lambda action: action)
    with pytest.raises(RunnerError, match="torque"):
        runner(robot).go_home()


def test_joints_that_were_moved_between_two_calls_do_not_snap_back(runner):
    robot = Watched()
    driver = runner(robot)
    driver.go_home()
    robot.targets = robot.targets + np.eye(len(robot.keys))[0] * 0.2
    robot.sleep(1)
    start, robot.sent = robot.state["observation"][: len(robot.keys)], []
    driver.go_home()
    assert np.abs(robot.sent[0] - start).max() == pytest.approx(0.5 / 30, abs=1e-3)


def test_a_slow_camera_is_counted_and_no_logged_step_leads_across_the_gap(runner, tmp_path):
    robot = Watched(faults={3: lambda reading: robot.sleep(0.08) or reading})
    assert runner(robot, log=tmp_path).run(robot.reset(0), seconds=0.2).held == 1
    assert np.load(next(tmp_path.iterdir()))["episode_ids"].tolist() == [0, 0, 0, 1, 1, 1]
    assert 30 * np.diff(robot.times).min() == pytest.approx(0.5)


def test_a_gripper_with_the_other_sign_has_its_ends_swapped(runner):
    robot = Watched()
    driver = runner(robot, signs={robot.keys[-1].removesuffix(".pos"): -1})
    assert driver.units.from_robot(dict.fromkeys(robot.keys, 100))[-1] == pytest.approx(
        driver.policy.gripper[0]
    )


def test_a_dry_run_shows_the_joints_while_the_cube_is_hidden(runner, capsys):
    robot = Watched()
    assert runner(robot, dry_run=True, object_pose=lambda: None).run(robot.reset(0)).held == 90
    said = capsys.readouterr().out
    assert (said.count("finds no object"), "nan" in said) == (3, False)


def test_a_dry_run_sends_nothing(runner, capsys, tmp_path):
    robot = Watched()
    driver = runner(robot, dry_run=True, log=tmp_path)
    driver.go_home()
    driver.run(robot.reset(0))
    assert (robot.sent, list(tmp_path.iterdir())) == ([], [])
    assert capsys.readouterr().out.count(f"It would send {robot.keys[0]}") == 1 + 3


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"unit": "radians"}, "beyond its limits"),
        ({"unit": "ticks"}, "unit must be"),
        ({"offsets": {"knee": 1}}, "no joint 'knee'"),
        ({"signs": {"elbow": 2}}, "1 or -1"),
        ({"names": {"elbow": "joint3"}}, "gives no joint3.pos"),
        ({"object_pose": None}, "Give object_pose"),
        ({"object_pose": lambda: [0.2, 0, 0]}, "unit quaternion"),
        ({"object_pose": lambda: [200, 0, 10, 1, 0, 0, 0]}, "workspace"),
        ({"max_speed": float("nan")}, "above 0"),
    ],
)
def test_a_mistake_is_named_before_any_command(options, words, runner):
    robot = Watched()
    with pytest.raises((ValueError, RunnerError), match=words):
        runner(robot, **options).run(robot.reset(0))
    assert not robot.sent


def test_a_goal_in_millimetres_is_refused(runner):
    robot = Watched()
    with pytest.raises(ValueError, match="workspace"):
        runner(robot).run(1000 * robot.reset(0))


def test_herl_learns_from_the_log(runner, train, tmp_path, capsys):
    robot = Watched(faults={40: raising(ConnectionError())})
    for seed in range(2):
        runner(robot, log=tmp_path / "log").run(robot.reset(seed))
    short = "total_updates=10", "evaluation.episodes=1", "evaluation.final_episodes=1", "cores=1"
    run = train("env=arm", f"dataset={tmp_path / 'log'}", *short)
    assert "177 steps in 3 episodes, from 180 rows" in capsys.readouterr().out
    assert read_progress(run)[-1]["updates"] == 10


def test_it_imports_only_numpy_and_onnxruntime_and_switches_off_its_telemetry(exported, monkeypatch):
    code = f"herl_runner.arm.ArmPolicy({str(exported('reach'))!r})"
    code = f"import os, sys, herl_runner; {code}; print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    folder = Path(__file__).parents[2] / "runner"
    switch, *modules = subprocess.check_output([sys.executable, "-c", code], cwd=folder, text=True).split()
    assert switch == "1"
    assert {"herl", "torch", "gymnasium", "mujoco", "scipy", "onnx"}.isdisjoint(modules)
