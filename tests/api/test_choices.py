"""What `recipe=auto` chooses reaches the run, gives way to the user, and is kept with the run."""

import time
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import yaml

import herl
from experiments.suite.straying import Canal
from herl.api.arguments import compose_call
from herl.api.plan import make_plan
from herl.cli.main import main
from herl.config.compose import Composer
from herl.envs import TaskOverrides, describe
from herl.recipe import find_recipe
from herl.runs.folder import read_record, update_record
from tests.pushers import Pusher

PUSHER = ("env=custom", "env.id=tests.pushers:Pusher")


def composed(*overrides, folder=None, name=None):
    with Composer(folder, name=name) as composer:
        return composer.compose(overrides)


def saved(folder):
    return yaml.safe_load((folder / "config.yaml").read_text())


def test_a_pusher_that_shows_only_an_offset_is_learned_from_its_id_and_resumes(train, capsys):
    quick = ("cores=1", "env.workers=0", "evaluation.final_episodes=8", "stop_at_success=null")
    run = train(*PUSHER, "env.kwargs.parts=[offset]", "total_steps=6000", "evaluation.every=3000", *quick)
    config, reason = saved(run), "- the effector's offset from the object is observation[0, 1]"
    assert reason in capsys.readouterr().out
    assert (config["recipe"], config["agent"]["cloning"]) == ("auto", 2)
    assert herl.evaluate(run, episodes=20).success_rate > 0.7
    assert herl.load_policy(run).network.inputs.effector_offset == 1
    assert main(["train", f"resume={run}", "total_steps=6008", "evaluation.final_episodes=1"]) == 0
    assert saved(run) == config | {
        "total_steps": 6008,
        "evaluation": config["evaluation"] | {"final_episodes": 1},
    }
    assert f"# {reason}" in (run / "config.yaml").read_text()


def test_lengths_follow_the_unit_and_what_the_user_typed_wins():
    typed = ("replay.n_step=1", "sampler=uniform", "agent=sac", "agent.tau=0.05", "task.effector=[0,1,2]")
    plan = make_plan(composed(*PUSHER, "env.kwargs.unit=1000", "env.kwargs.lift=true", *typed))
    config = plan.config
    assert (config.inputs.direction_scale, config.goals["jitter"]) == (24, 0)
    assert (config.relay.tolerance, config.replay.relay) == (18, True)
    assert (config.replay.n_step, config.sampler) == (1, {"_target_": "herl.replay.Sampler"})
    assert (config.agent["tau"], list(config.agent["hidden"])) == (0.05, [64, 64, 64])
    assert "n_step" not in plan.chosen.reason


def test_the_plain_recipe_changes_nothing():
    config = composed(*PUSHER, "recipe=plain")
    assert make_plan(config).config.to_yaml() == config.to_yaml()


def test_a_key_in_a_file_wins_even_if_it_has_the_default_value(tmp_path):
    text = "defaults: [{sampler: uniform}]\nenv: {id: A-v0}\nreplay: {n_step: 1}\n"
    (tmp_path / "mine.yaml").write_text(text)
    config = composed(folder=tmp_path, name="mine")
    wanted = {"sampler": "prioritized", "replay.n_step": 3, "replay.gamma": 0.9, "goals.jitter": 0.1}
    assert config.recipe == "auto"
    assert config.open_settings(wanted) == {"replay.gamma": 0.9, "goals.jitter": 0.1}


def test_discrete_actions_get_the_dqn_unless_an_agent_is_named():
    config = make_plan(
        composed("env=custom", "env.id=tests.discrete_envs:Bits", "recipe=plain", "env.num_envs=3")
    ).config
    named = composed(
        "agent=dqn", "env=custom", "env.id=tests.discrete_envs:Bits", "recipe=plain", "env.num_envs=3"
    )
    assert config.to_yaml() == named.to_yaml()
    assert composed(*PUSHER, "agent=ddpg").open_settings({"agent": "dqn"}) == {}


@pytest.mark.parametrize("recipe", ["auto", "plain"])
def test_a_run_that_starts_from_another_takes_over_its_recipe(recipe, train):
    tiny = (
        "env=custom",
        "env.id=tests.toy_envs:PointReach-v0",
        "total_steps=8",
        "cores=1",
        "evaluation.final_episodes=1",
    )
    first = train(*tiny, f"recipe={recipe}", name="first")
    second = train(*tiny, f"start_from={first}", name="second")
    assert saved(second)["agent"] == saved(first)["agent"]
    assert saved(first)["agent"]["hidden"] == [64 if recipe == "auto" else 128] * 3


def test_a_run_that_starts_from_another_keeps_the_curriculum_that_was_chosen(train, toy):
    maze = (*toy, "env.id=MazeFar-v0", "recipe=auto", "total_steps=8", "evaluation.final_episodes=1")
    first = train(*maze, name="first")
    assert saved(first)["curriculum"]
    assert saved(train(*maze, f"start_from={first}"))["curriculum"] == saved(first)["curriculum"]


@pytest.mark.slow
def test_an_interrupted_job_of_a_sweep_resumes_with_its_choices(toy, tmp_path):
    # With --jobs the output goes to a file. The fork server's stdout is that of the first test with a sweep.
    words = ["train", "-m", "--jobs=2", *toy, "recipe=auto", "seed=4"]
    assert main([*words, f"run_dir={tmp_path}"]) == 0
    update_record(tmp_path / "0", status="interrupted")
    assert main([*words, "replay.n_step=2", f"resume={tmp_path}"]) == 1
    assert main([*words, f"resume={tmp_path}"]) == 0
    assert (tmp_path / "0/output.log").read_text().count("The recipe for this task") == 1
    assert (read_record(tmp_path / "0")["status"], saved(tmp_path / "0")["replay"]["n_step"]) == (
        "finished",
        3,
    )


def test_a_live_simulation_is_played_and_left_open():
    robot, closed = Pusher(), []
    robot.close = lambda: closed.append(True)
    config = compose_call(robot, ["task.simulated=true"], {}, None)
    assert list(make_plan(config).description.structure.effector) == [0, 1]
    assert not closed


def test_check_shows_the_recipe(capsys):
    assert main(["check", "tests.pushers:Pusher"]) == 0
    assert "a script solves 12 of 12 episodes" in capsys.readouterr().out


def test_plain_replay_leaves_a_goal_in_info_alone_as_the_first_release_did():
    config = composed(
        "env=custom", "env.id=tests.subtle_envs:ShortGoalInInfo", "task.max_episode_steps=30", "goals=none"
    )
    plan = make_plan(config)
    assert (plan.description.spec.goal_size, plan.config.task.goal_in_info) == (0, False)


@pytest.mark.parametrize(
    ("overrides", "repeat", "has_curriculum"),
    [
        (["env.id=MazeFar-v0"], 2, True),
        (["env.id=MazeFar-v0", "perturb.action_delay=1"], 1, True),
        (["env.id=MazeFar-v0", "agent=recurrent", "curriculum=none"], 1, False),
        (["env.id=PointMaze_UMaze-v3"], 3, False),
        (["env.id=tests.toy_envs:PointReach-v0"], 1, False),
        ([PUSHER[1], "env.kwargs.lift=true"], 1, False),
        ([PUSHER[1], "env.kwargs.lift=true", "env.kwargs.lowest=0.1"], 1, True),
    ],
)
def test_a_long_way_repeats_actions_and_goals_beyond_play_get_the_curriculum(
    overrides, repeat, has_curriculum
):
    config = make_plan(composed("env=custom", *overrides)).config
    assert (config.env.action_repeat, bool(config.curriculum)) == (repeat, has_curriculum)
    assert config.env.policy_repeats


def planned(env, *overrides):
    return make_plan(compose_call(env, overrides, {}, None))


class Dawdling(gymnasium.Wrapper):
    def step(self, action):
        time.sleep(0.02)
        return self.env.step(action)


def test_a_slow_simulator_gets_the_same_recipe():
    fast = describe(lambda: Canal(), {}, TaskOverrides(max_episode_steps=20))
    slow = replace(fast, blueprint=replace(fast.blueprint, source=lambda: Dawdling(Canal())))
    assert find_recipe(slow) == find_recipe(fast)


class Measured(Pusher):
    """Its goal is for the finger, and its reward is minus the distance, or else a narrow peak."""

    def __init__(self, unit=1.0, is_peak=False):
        super().__init__(parts=("finger",), unit=unit)
        self.is_peak = is_peak

    def step(self, action):
        seen, _, *ends, _ = super().step(action)
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], {})
        return seen, reward, *ends, {"is_success": np.linalg.norm(self.finger - self.goal) < 0.04}

    def observe(self):
        seen = super().observe()
        return seen | {"achieved_goal": seen["observation"]}

    def compute_reward(self, achieved, desired, info):
        distance = np.linalg.norm(achieved - desired, axis=-1)
        return np.exp(-200 * distance / self.unit) if self.is_peak else -distance


@pytest.mark.parametrize("unit", [1e-9, 1000])
def test_a_task_with_a_dense_reward_is_learned_in_any_unit(unit, tmp_path):
    quick = ["total_steps=2400", "learning.warmup_steps=400", "evaluation.final_episodes=20", "cores=1"]
    result = herl.train(env=lambda: Measured(unit), overrides=[*quick, f"run_dir={tmp_path}"])
    assert result.success_rate > 0.8


def test_a_reward_that_is_tiny_only_far_from_the_goal_is_not_scaled():
    assert planned(lambda: Measured(is_peak=True)).config.replay.reward_scale == 1


def test_the_bounds_of_the_return_are_scaled_with_the_rewards():
    plan = planned(Pusher, "recipe=plain", "replay.gamma=0.9", "replay.reward_scale=3")
    assert plan.value_range == pytest.approx((-30, 0))
