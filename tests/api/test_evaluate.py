"""Scoring sends the policy's actions and nothing else, on the environment that the policy's file names."""

import shutil
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest

import herl
from herl.cli.main import main
from herl.core.seeds import episode_seeds
from herl.demonstrations import load_episodes
from herl.errors import InputError
from tests import subtle_envs
from tests.conftest import TOY
from tests.toy_envs import Plane

STORED = Path(__file__).parents[1] / "stored"
EVENTS = []


class Witness(Plane):
    """Episodes last 3 to 6 steps. All instances note their resets and their actions."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None, tolerance=0.12):
        super().__init__(tolerance=tolerance)
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        outcome = super().reset(seed=seed)
        self.length = self.np_random.integers(3, 7)
        EVENTS.append(("reset", seed))
        return outcome

    def step(self, action):
        EVENTS.append(("step", *np.round(action, 5).tolist()))
        *outcome, _, info = super().step(action)
        return *outcome, self.steps >= self.length, info

    def render(self):
        return np.full((16, 16, 3), 30 * self.steps, np.uint8)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return herl.train(
        overrides=[*TOY, f"env.id={__name__}:Witness"], run_dir=tmp_path_factory.mktemp("run")
    ).run_dir


def events_of(work):
    EVENTS.clear()
    work()
    return list(EVENTS)


def plain_loop(run, seeds):
    def play():
        policy, env = herl.load_policy(run), Witness()
        for seed in seeds:
            observation, ended = env.reset(seed=seed)[0], False
            while not ended:
                observation, _, _, ended, _ = env.step(policy(observation))

    return events_of(play)


@pytest.mark.parametrize("env", [None, Witness, Witness(), lambda: Witness()])
def test_scoring_is_a_plain_loop(env, run):
    expected = plain_loop(run, episode_seeds(0, "scoring", 5))
    assert events_of(lambda: herl.evaluate(run, env, episodes=5)) == expected


def test_the_commands_are_plain_loops(run, tmp_path):
    def command(*words):
        return events_of(lambda: main([words[0], str(run), "--episodes=3", *map(str, words[1:])]))

    scored = plain_loop(run, episode_seeds(0, "scoring", 3))
    assert command("eval", "--video", tmp_path / "a.gif") == scored * 2
    assert command("robustness", "perturb.action_noise=0,0", "-o", tmp_path / "a.png") == scored
    recorded = plain_loop(run, episode_seeds(0, "training", 3, "demonstrations"))
    assert command("record", "-o", tmp_path / "a.npz") == recorded


FILMED = Witness("rgb_array")


def test_a_live_instance_is_filmed_as_it_was_built(run, tmp_path):
    assert (
        main(["eval", str(run), f"env.id={__name__}:FILMED", "--episodes=1", f"--video={tmp_path}/a.gif"])
        == 0
    )
    assert len(imageio.mimread(tmp_path / "a.gif")) == FILMED.length + 1


@pytest.mark.parametrize(
    "settings",
    [
        ("env.kwargs.size=2", "env.kwargs.tolerance=0.9", "task.max_episode_steps=7"),
        ("task.tolerance=0.9",),
        (
            "env.id=Pendulum-v1",
            "task.achieved_goal_indices=[0]",
            "task.fixed_goal=[1]",
            "task.tolerance=0.5",
            "task.max_episode_steps=9",
        ),
        ("env.id=tests.subtle_envs:ShortGoalInInfo", "task.max_episode_steps=20"),
    ],
)
def test_a_copied_policy_is_scored_on_what_it_was_trained_on(settings, train, toy, tmp_path):
    folder = train(*toy, *settings)
    expected = herl.evaluate(folder, episodes=20)
    copy = shutil.copy(folder / "policy.pt", tmp_path / "copy.pt")
    shutil.rmtree(folder)
    np.testing.assert_array_equal(herl.evaluate(copy, episodes=20).returns, expected.returns)
    assert expected.returns.min() < 0
    assert (expected.returns % 1 == 0).all()


def test_a_goal_in_info_is_found_for_a_file_that_does_not_name_it(train, toy):
    policy = herl.load_policy(
        train(*toy, "env.id=tests.subtle_envs:ShortGoalInInfo", "task.max_episode_steps=5")
    )
    expected, policy.environment = herl.evaluate(policy, episodes=4).distance, None
    np.testing.assert_array_equal(herl.evaluate(policy, episodes=4).distance, expected)


def test_recording_keeps_the_fields_of_info_that_the_reward_reads(train, toy, tmp_path):
    folder = train(
        *toy, f"env.id=tests.subtle_envs:{subtle_envs.PaidAtTheEnd.__name__}", "task.max_episode_steps=70"
    )
    assert main(["record", str(folder), "--episodes=1", "-o", str(tmp_path / "a.npz")]) == 0
    assert load_episodes(tmp_path / "a.npz")[0].extras["info_is_last"].tolist() == [False] * 69 + [True]


def test_an_environment_that_the_file_cannot_know_must_be_named(toy, tmp_path):
    live = herl.train(
        Witness(tolerance=1.5), overrides=[*toy[2:], "env.num_envs=1"], run_dir=tmp_path / "run"
    )
    old = shutil.copy(STORED / "format_1" / "push" / "policy.pt", tmp_path / "old.pt")
    for policy, cause in (live.policy, "live instance"), (live.run_dir, "live instance"), (old, "old file"):
        with pytest.raises(InputError, match=rf"{cause}.*env=\.\.\.\) or env\.id=NAME"):
            herl.evaluate(policy, episodes=1)
    named = [f"env.id={__name__}:Witness", "env.kwargs.tolerance=3"]
    assert herl.evaluate(live.run_dir, overrides=named, episodes=3).success_rate == 1
    assert main(["eval", str(old), "env.id=FetchPush-v4", "--episodes=1"]) == 0


def test_a_copied_policy_from_elsewhere_imports_nothing_without_consent(run, tmp_path):
    policy = herl.load_policy(run)
    policy.environment["run_id"] = f"somebody else's {tmp_path}"
    policy.save(tmp_path / "foreign.pt")
    with pytest.raises(InputError, match=f"would import {__name__}:Witness"):
        herl.evaluate(tmp_path / "foreign.pt", episodes=1)
    assert herl.evaluate(tmp_path / "foreign.pt", Witness, episodes=1).episodes == 1


@pytest.mark.parametrize(
    ("trained", "typed", "played"),
    [
        ((), (), "the stock tests.toy_envs:PointReach-v0"),
        (("env.kwargs.tolerance=0.5",), (), "tests.toy_envs:PointReach-v0 with env.kwargs.tolerance=0.5"),
        (("task.tolerance=0.5",), (), "tests.toy_envs:PointReach-v0 with task.tolerance=0.5"),
        ((), ("task.max_episode_steps=3",), "tests.toy_envs:PointReach-v0 with task.max_episode_steps=3"),
    ],
)
def test_only_an_unchanged_environment_is_called_stock(trained, typed, played, train, toy, capfd):
    assert main(["eval", str(train(*toy, *trained)), *typed, "--episodes=2"]) == 0
    assert f"2 episodes of {played}\n" in capfd.readouterr().out


def test_success_counts_where_it_is_reported_only_when_it_happens(run):
    class Terse(Witness):
        def report(self, action):
            return {"success": True} if self.length > 4 else {}

    score = herl.evaluate(run, Terse(), episodes=20)
    assert 0 < score.success_rate < 1


def test_whole_numbers_may_be_floats_and_mistakes_say_what_is_wrong(run, capfd):
    assert herl.evaluate(run, episodes=1e1).episodes == 10
    with pytest.raises(InputError, match=r"episodes must be a whole number, at least 1, not 2\.5"):
        herl.evaluate(run, episodes=2.5)
    for command in "eval", "robustness":
        assert main([command, str(run), "env.kwargs.tolerance=1,2"]) == 1
        assert capfd.readouterr().err.endswith("gives several values. Give one, or a list [a,b].\n")


@pytest.mark.parametrize("holds_goal", ["true", "false"])
def test_the_network_of_an_own_agent_is_built_without_probing(holds_goal, tmp_path):
    own = ["agent._target_=examples.own_agent.GridQ", f"task.observation_holds_achieved_goal={holds_goal}"]
    toy = [each for each in TOY if not each.startswith("agent.")]
    result = herl.train(overrides=[*toy, f"env.id={__name__}:Witness", *own], run_dir=tmp_path)
    expected = events_of(lambda: herl.evaluate(result.policy, episodes=2))
    assert [kind for kind, *_ in expected].count("reset") == 2
    assert events_of(lambda: herl.evaluate(tmp_path, episodes=2)) == expected
