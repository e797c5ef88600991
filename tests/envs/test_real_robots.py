"""What may be a real robot gets no random action of its full range, unless it is called a simulation."""

import gymnasium
import numpy as np
import pytest

import herl
from herl.cli.main import main
from herl.envs import TaskOverrides, describe
from herl.errors import InputError
from tests.robot_envs import Arm, Cart, OnAPort, OnTheNetwork

SMALL = 0.1 + 1e-6
ROBOT = Cart()


@pytest.fixture
def learn(tmp_path):
    """The default recipe, with 200 steps before the first update."""
    small = ["agent.hidden=[16,16]", "learning.batch_size=32", "learning.warmup_steps=200", "cores=1"]
    small += ["evaluation.episodes=1", "evaluation.final_episodes=1", "total_steps=400"]
    return lambda env, *more, **rest: herl.train(env, overrides=[*small, *more], run_dir=tmp_path, **rest)


class Marks(herl.Callback):
    """How many actions the robot had got by each step of training."""

    def __init__(self, robot):
        self.robot, self.counts = robot, {}

    def on_step(self, run):
        self.counts[run.env_steps] = len(self.robot.actions)


@pytest.mark.parametrize("agent", ["ddpg", "sac"])
def test_actions_are_small_until_learning_begins_and_then_change_slowly(agent, learn):
    marks = Marks(robot := Cart())
    learn(robot, f"agent={agent}", callbacks=[marks])
    assert np.abs(robot.actions[: marks.counts[200]]).max() <= SMALL
    episodes = np.reshape(robot.actions[marks.counts[200] : marks.counts[380]], (9, 20, 2))
    assert np.abs(np.diff(episodes, axis=1, prepend=0)).max() == pytest.approx(0.2)
    assert np.abs(episodes).max() > 0.3


@pytest.mark.parametrize("wrap", [lambda env: env, gymnasium.wrappers.OrderEnforcing])
def test_a_factory_that_gives_the_same_object_is_a_live_instance(wrap, learn):
    marks = Marks(robot := Cart())
    result = learn(lambda: wrap(robot), callbacks=[marks])
    assert np.abs(robot.actions[: marks.counts[200]]).max() <= SMALL
    robot.actions.clear()
    herl.evaluate(result.policy, episodes=2, workers=2)
    assert (len(robot.actions), robot.is_closed) == (40, False)


def test_the_check_is_gentle_and_probing_is_counted_truly(capsys):
    assert main(["check", f"{__name__}:ROBOT"]) == 0
    assert np.abs(ROBOT.actions).max() <= SMALL
    findings = describe(robot := Cart()).findings
    assert findings[-1].endswith(f"Probing took {len(robot.actions):,} steps and {robot.resets} resets")


def test_a_simulation_gets_the_whole_range():
    assert not describe(robot := Cart(), overrides=TaskOverrides(simulated=True)).may_be_real
    assert np.abs(robot.actions).max() > 0.99
    assert not describe(gymnasium.make("CartPole-v1")).may_be_real


@pytest.mark.parametrize(("reach", "sent"), [(3.0, 0), (1.0, 1)])
def test_herl_asks_what_holds_an_arm_still(reach, sent):
    with pytest.raises(InputError, match=r"task\.joint_targets.*task\.simulated=true"):
        describe(arm := Arm(reach))
    assert len(arm.actions) == sent


@pytest.mark.parametrize("more", [(), ("recipe=plain",)])
def test_targets_stay_near_the_joints_from_probing_to_the_last_evaluation(more, learn):
    learn(arm := Arm(), "task.joint_targets=[0,1]", *more)
    # Probing keeps within 0.3 of the first posture, so a target can be twice that from its joint.
    assert max(arm.gaps) <= 0.6
    assert 0.1 < max(arm.gaps[-400:]) <= 0.3 + 1e-5


def test_absolute_targets_warm_up_around_the_joints(learn):
    marks = Marks(arm := Arm())
    learn(arm, "task.joint_targets=[0,1]", "actions.relative=null", callbacks=[marks])
    assert max(arm.gaps[marks.counts[1] - 1 : marks.counts[200]]) <= 0.3 + 1e-5


def test_discrete_actions_need_the_word_of_the_user():
    robot = Cart()
    robot.action_space = gymnasium.spaces.MultiDiscrete([2, 2])
    with pytest.raises(InputError, match=r"task\.simulated=true"):
        describe(robot)
    assert not robot.actions


@pytest.mark.parametrize("robot", [OnAPort, OnTheNetwork])
def test_a_class_whose_copies_are_one_robot_is_stopped_before_any_large_action(robot, tmp_path):
    with pytest.raises(InputError, match=r"may be a real robot\. Give a real robot as an instance"):
        describe(robot, {"folder": str(tmp_path)})
    assert np.loadtxt(tmp_path / "log").max() <= SMALL


def test_a_live_run_resumes_only_with_its_instance_and_takes_the_word_then(learn):
    folder = learn(robot := Cart()).run_dir
    with pytest.raises(InputError, match=r"herl.train\(env=\.\.\., resume"):
        herl.train(resume=folder, total_steps=440)
    assert herl.train(robot, resume=folder, total_steps=440, task={"simulated": True}).env_steps == 440


def test_training_films_no_second_instance_of_a_robot(learn, capfd):
    assert not (learn(Cart(), "films.every=100").run_dir / "films").exists()
    assert "without videos: they need a second instance" in "".join(capfd.readouterr())


class ArmWithAVoltage(Arm):
    """Its observation has one number that is far larger than its joints' angles."""

    def __init__(self):
        super().__init__(reach=1.0)
        voltage = {"voltage": gymnasium.spaces.Box(0, 400, (1,))}
        self.observation_space = gymnasium.spaces.Dict(self.observation_space.spaces | voltage)

    def observe(self):
        return super().observe() | {"voltage": np.array([230.0])}


class SlowArm(Arm):
    def move(self, action):
        self.position = self.position + np.clip(action - self.position, -0.002, 0.002)


@pytest.mark.parametrize(("arm", "sent"), [(ArmWithAVoltage(), 1), (SlowArm(reach=1.0), 5)])
def test_a_motion_under_the_zero_action_is_seen_beside_a_large_number_and_when_it_is_slow(arm, sent):
    with pytest.raises(InputError, match=r"task\.joint_targets"):
        describe(arm)
    assert len(arm.actions) == sent


def test_the_search_for_a_goal_in_info_sends_no_discrete_action():
    class Switches(Cart):
        def __init__(self):
            super().__init__()
            self.action_space = gymnasium.spaces.MultiDiscrete([2, 2])
            self.observation_space = gymnasium.spaces.Box(-9, 9, (2,))

        def observe(self):
            return self.position

        def reset(self, **arguments):
            return super().reset(**arguments)[0], {"goal": self.goal}

        def step(self, action):
            self.actions.append(action)
            return self.position, 0.0, False, True, {}

        def compute_reward(self):
            """It takes no goals, so herl has to measure the tolerance."""

    with pytest.raises(InputError, match=r"discrete actions.*task\.simulated=true"):
        describe(robot := Switches(), overrides=TaskOverrides(joint_targets=[]))
    assert not robot.actions


def test_no_perturbed_action_is_sent_in_training_or_scoring(learn, tmp_path):
    with pytest.raises(InputError, match=r"perturb\.action_noise.*task\.simulated=true"):
        learn(robot := Cart(), "perturb.action_noise=1")
    assert np.abs(robot.actions).max() <= SMALL
    policy = learn(robot).policy
    robot.actions.clear()
    for setting in ("action_delay=1", "action_noise=0.4", "observation_noise=0.5"):
        with pytest.raises(InputError, match="may be a real robot"):
            herl.evaluate(policy, env=robot, overrides=[f"perturb.{setting}"])
    assert not robot.actions
    herl.evaluate(policy, env=robot, episodes=1, overrides=["perturb.action_noise=1", "task.simulated=true"])
    assert len(robot.actions) == 20
    command = ["robustness", str(tmp_path), f"env.id={__name__}:ROBOT", "--episodes", "1"]
    ROBOT.actions.clear()
    assert main(command) != 0
    assert len(ROBOT.actions) == 20
    ROBOT.actions.clear()


def test_recording_adds_no_noise_to_the_actions_of_a_robot(learn, tmp_path, capsys):
    learn(Cart())
    ROBOT.actions.clear()
    command = ["record", str(tmp_path), f"env.id={__name__}:ROBOT", "-o", str(tmp_path / "shown.npz")]
    assert main([*command, "--episodes=1", "--noise=0.5"]) == 1
    assert ("task.simulated=true" in capsys.readouterr().err, ROBOT.actions) == (True, [])
