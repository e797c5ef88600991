"""Environments that are easy to misread: what probing concludes, and what training makes of it."""

import os
import signal
import time

import numpy as np
import pytest

import herl
from herl.cli.main import main
from herl.core import notice
from herl.envs import TaskOverrides, check, describe
from herl.envs.inspection.auditing import Audited
from herl.envs.inspection.planting import find_slots, numbers_in
from herl.errors import InputError
from herl.replay import GoalMixture
from tests import subtle_envs as subtle
from tests.envs.test_probing import collect
from tests.toy_envs import Plane

LIMIT = {"max_episode_steps": 20}


def read(env, **overrides):
    return describe(env, overrides=TaskOverrides(**LIMIT | overrides))


def complaints(description):
    return [str(verdict) for verdict in description.verdicts if verdict.level != "ok"]


@pytest.mark.parametrize("env", [subtle.GoalInSettings, subtle.GoalInClass, subtle.DenseWithTuple])
def test_a_goal_is_planted_wherever_it_is_kept_without_touching_what_instances_share(env):
    description = read(env)
    assert (description.ends_on_success, description.tolerance, complaints(description)) == (True, 0.12, [])
    assert (subtle.STATION.harbour["berth"].tolist(), subtle.GoalInClass.berth) == ([0.6, 0.5], (0.6, 0.5))


def test_a_goal_that_the_task_clips_is_no_evidence():
    findings = "\n".join(read(subtle.Clipped).findings)
    assert "moves" not in findings
    assert "it is unknown whether one ends an episode" in findings


@pytest.mark.parametrize("env", [subtle.Compass, subtle.Mud, subtle.NoisyEnding, subtle.GoalInInfo])
def test_a_relabelled_transition_is_terminal_exactly_within_the_tolerance(env, make):
    description = read(env)
    findings = "\n".join(description.findings)
    assert ("sparse reward" in findings, "another reason" in findings) == (True, False)
    buffer, _ = collect(
        description, make(description, 1, workers=0), GoalMixture(original=1, future=1, episode=2)
    )
    batch = buffer.sample(4000)
    _, achieved, goal = batch.next_state
    hit = np.linalg.norm(achieved - goal, axis=1) < 0.12
    np.testing.assert_array_equal(batch.discount == 0, hit)
    np.testing.assert_array_equal(batch.reward, hit - 1.0 - 3 * (achieved[:, 1] > 0) * (env is subtle.Mud))
    assert 400 < hit.sum() < 3600


@pytest.mark.parametrize(("env", "field"), [(subtle.FlagBonus, "is_success"), (subtle.GapFromInfo, "gap")])
def test_a_reward_from_a_field_of_the_original_goal_is_refused(env, field):
    with pytest.raises(
        InputError, match=rf"reads info\['{field}'\], which belongs to the episode's own goal"
    ):
        read(env)


@pytest.mark.parametrize(
    ("env", "finding"),
    [
        (subtle.FarFromOrigin, "float32, which has steps of 0.25 there, too coarse"),
        (subtle.Bearing, "at indices [2]"),
        (subtle.Echo, "at indices [2]"),
    ],
)
def test_probing_alone_finds_the_flaw(env, finding):
    assert sum(finding in text for text in complaints(read(env))) == 1


def test_training_shows_a_fault_at_the_end_of_long_episodes_once(train, toy, monkeypatch, capsys):
    monkeypatch.setattr(subtle.BothFlags, "limit", 80)
    monkeypatch.setattr(subtle.BothFlags, "speed", 0.001)
    train(*toy, "env.id=tests.subtle_envs:BothFlags", "task.max_episode_steps=80")
    assert "".join(capsys.readouterr()).count("always report terminated at step 80") == 1


def test_noise_and_tolerance_are_measured_alike_in_metres_and_millimetres():
    metres, millimetres = (
        read(subtle.NoisyDenseEnding),
        read(lambda: subtle.Millimetres(subtle.NoisyDenseEnding())),
    )
    assert (metres.goal_noise, metres.tolerance) == pytest.approx((0.012, 0.12), rel=0.15)
    assert millimetres.goal_noise == pytest.approx(1000 * metres.goal_noise)
    assert millimetres.tolerance == pytest.approx(1000 * metres.tolerance)
    assert (millimetres.ends_on_success, millimetres.has_bonus, complaints(millimetres)) == (True, False, [])


def test_random_motion_is_not_noise_and_noise_is_not_motion():
    assert read(subtle.Gusty).goal_noise == 0
    assert read(subtle.NoisyAndCircling).goal_noise == pytest.approx(0.012, rel=0.2)
    verdicts = [str(verdict) for verdict in check(subtle.NoisyAndStuck, LIMIT) if verdict.level != "ok"]
    assert ["moves the achieved goal in 0 of 20" in text for text in verdicts] == [True]


def test_a_reward_that_takes_only_batches_gets_them():
    task = read(subtle.NeedsBatches).task
    assert task.reward(np.zeros((1, 2)), np.full((1, 2), 0.5), {}).tolist() == [-1]
    assert task.reward(np.zeros((2, 2)), np.array([[0.1, 0], [0.2, 0]]), {}).tolist() == [0, -1]


def test_a_reward_that_is_paid_only_in_a_late_last_step_is_found():
    description = read(subtle.PaidAtTheEnd, max_episode_steps=70)
    goals, extras = np.array([[0.1, 0], [0.2, 0], [0.1, 0]]), {"info_is_last": np.array([True, True, False])}
    assert description.task.reward(np.zeros((3, 2)), goals, extras).tolist() == [1, -1, 0]
    assert (description.tolerance, complaints(description)) == (0.12, [])


def test_an_own_limit_counts_where_it_is_shorter_than_the_registered_one(register):
    assert describe(register(subtle.Hasty, max_episode_steps=40)).spec.max_episode_steps == 12


@pytest.mark.parametrize(
    ("env", "is_apart"),
    [(subtle.OneBody, True), (subtle.OneUnseededBody, True), (subtle.GlobalGenerator, False)],
)
def test_instances_that_disturb_each_other_are_noticed(env, is_apart):
    assert read(env).one_per_process == is_apart


def test_instances_that_cannot_share_a_process_each_get_one(make):
    description = read(subtle.Licensed)
    assert not subtle.Licensed.is_taken
    starts = make(description, 2, workers=0).reset([3, 4]).achieved_goal
    np.testing.assert_array_equal(starts, [Plane().reset(seed=seed)[0]["achieved_goal"] for seed in (3, 4)])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Licensed", "OneBody"])
def test_one_simulator_per_process_trains_and_is_scored(name, train, toy):
    run = train(*toy, f"env.id=tests.subtle_envs:{name}", "task.max_episode_steps=20", "env.num_envs=2")
    assert herl.evaluate(run, episodes=2).episodes == 2


def test_a_policy_takes_the_goal_from_the_info_of_reset(train, toy):
    run = train(*toy, "env.id=tests.subtle_envs:ShortGoalInInfo", "task.max_episode_steps=20")
    policy, (observation, info) = herl.load_policy(run), subtle.ShortGoalInInfo().reset(seed=0)
    state = policy.spec.flatten(given := {"observation": observation, "desired_goal": info["goal"]}, float)
    np.testing.assert_array_equal(state[1:], [observation[1:], info["goal"]])
    assert policy(given).shape == (2,)


def test_a_goal_in_info_is_left_alone_if_it_is_needless_and_asked_about_if_it_is_unclear():
    assert read(subtle.ShownGoalInInfo).task is None
    (warning,) = complaints(read(subtle.UnreadableGoalInInfo))
    assert "set task.achieved_goal_indices and task.tolerance" in warning
    told = read(subtle.UnreadableGoalInInfo, achieved_goal_indices=[1, 2], tolerance=0.12)
    assert (told.spec.goal_size, told.ends_on_success) == (2, True)


@pytest.mark.slow
def test_an_ogbench_maze_is_read_from_its_id():
    pytest.importorskip("ogbench")
    # The maze draws from NumPy's global stream. With this seed, few pairs of goals lie near the tolerance.
    np.random.seed(69)  # noqa: NPY002
    description = describe("ogbench:pointmaze-medium-v0")
    assert (description.tolerance, description.ends_on_success, complaints(description)) == (1, True, [])


class LateBonus(subtle.Unreadable):
    def ended(self, info):
        return False

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward + 5 * info["is_success"], terminated, truncated, info


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (subtle.Unreadable, ["herl now treats a reached goal as terminal"]),
        (LateBonus, ["follows success", "rewards differ"]),
        (subtle.NoisyEnding, []),
    ],
)
def test_training_reports_what_contradicts_the_probing(env, expected, make, monkeypatch):
    description, reports = read(env), []
    monkeypatch.setattr(env, "speed", 0.15)
    envs = Audited(make(description, 4, workers=0), description, reports.append)
    state = envs.reset(range(4))
    for _ in range(60):
        envs.send(np.clip((state.desired_goal - state.achieved_goal) / 0.15, -1, 1))
        state = envs.receive().start
    envs.finish()
    assert [words in report for words, report in zip(expected, reports, strict=True)] == [True] * len(
        expected
    )


def with_method(name, method):
    return type("Mistaken", (Plane,), {name: method})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (
            with_method("step", lambda self, action: (*Plane.step(self, action)[:4], None)),
            "where info is a dict",
        ),
        (
            with_method("step", lambda self, action: Plane.step(self, action)[:4]),
            r"got 4\). It must return \(observation, reward, terminated, truncated",
        ),
        (with_method("ended", lambda self, info: np.zeros(2, bool)), "ambiguous.*terminated, truncated"),
        (with_method("step", lambda self, action: None), r"must return \(observation, reward"),
        (with_method("reset", lambda self: Plane.reset(self)), r"reset\(self, \*, seed=None, options=None\)"),
        (with_method("__init__", lambda self, mass: Plane.__init__(self)), "Give env.kwargs.mass=VALUE"),
        (with_method("__init__", lambda self: None), "has no observation_space"),
    ],
)
def test_a_breach_of_gymnasiums_interface_gets_one_line_with_the_fix(env, message, register):
    for source in (env, register(env)):
        with pytest.raises(InputError, match=message) as raised:
            read(source)
        assert "\n" not in str(raised.value)


def test_a_fixed_goal_of_one_number_is_not_planted_in_every_other_number():
    env = Plane()
    env.mass, env.height = 3.0, 0.25
    slots = find_slots(env, [numbers_in(env)] * 4, np.full((4, 1), 0.25))
    assert [slot.path for slot in slots] == [(0, ("height",))]


class Sluggish(Plane):
    """Its user presses Ctrl-C in the third step."""

    count = 0

    def move(self, action):
        time.sleep(0.02)
        Sluggish.count += 1
        if Sluggish.count == 3:
            os.kill(os.getpid(), signal.SIGINT)


def test_slow_probing_is_announced_and_stops_within_a_step(toy, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(notice, "QUIET_SECONDS", 0.01)
    words = [f"env.id={__name__}:Sluggish", "task.max_episode_steps=20", f"run_dir={tmp_path / 'run'}"]
    with pytest.raises(SystemExit, match="130"):
        main(["train", *toy, *words])
    assert (Sluggish.count, capsys.readouterr().out.count("Probing")) == (3, 1)
