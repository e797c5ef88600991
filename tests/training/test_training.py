"""Whole runs: they learn, repeat exactly, and leave the promised folder."""

import copy
import itertools
import json
from threading import Event

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import herl
from herl.agents import DDPG
from herl.building import collecting
from herl.config.groups import config_folder
from herl.replay import ReplayBuffer
from herl.runs.progress import read_progress
from herl.training.collector import Collector
from tests.saved import weights

ROBOT_PRESETS = sorted(
    file.stem for file in (config_folder() / "env").glob("*.yaml") if file.stem not in ("custom", "arm")
)
SLOW_PRESETS = ("ant_maze", "fetch_pick_high", "fetch_stack", "fetch_reach_camera", "fetch_push_camera")
BRIEF_ROBOT = (
    *(
        "cores=1",
        "env.num_envs=2",
        "agent.hidden=[16,16]",
        "learning.batch_size=32",
        "learning.warmup_steps=0",
    ),
    *(
        "evaluation.episodes=1",
        "evaluation.final_episodes=1",
        "task.max_episode_steps=10",
        "evaluation.every=30",
    ),
)


def test_hindsight_solves_a_task_that_plain_replay_does_not(train):
    task = (
        "env=custom",
        "env.id=tests.toy_envs:PointReach-v0",
        "cores=1",
        "total_steps=4000",
        "agent.hidden=[32,32]",
    )
    with_hindsight, without = (
        read_progress(train(*task, "learning.batch_size=128", f"goals={goals}", name=goals))[-1][
            "eval_success"
        ]
        for goals in ("future", "none")
    )
    assert with_hindsight >= 0.9
    assert without <= 0.2


@pytest.mark.parametrize(
    "preset",
    [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW_PRESETS)) for name in ROBOT_PRESETS],
)
def test_each_preset_collects_updates_and_evaluates_with_the_selector(train, preset):
    brief = (*BRIEF_ROBOT, "learning.updates_per_step=0.1", "total_steps=72")
    last = read_progress(train(f"env={preset}", "selector=cher", *brief))[-1]
    assert last["env_steps"] == 72
    assert last["updates"] > 0
    assert last["critic_loss"] > 0
    assert last["eval_distance"] > 0


def test_a_run_folder_holds_what_is_promised(train, toy, capsys):
    folder = train(*toy, "agent=sac", "selector=cher")
    record, config = (
        json.loads((folder / "run.json").read_text()),
        yaml.safe_load((folder / "config.yaml").read_text()),
    )
    assert (record["env_id"], record["status"], record["format_version"]) == (
        config["env"]["id"],
        "finished",
        3,
    )
    assert record["versions"].keys() >= {"torch", "mujoco", "gymnasium"}
    assert config["agent"]["tau"] == 0.05
    assert [row["env_steps"] for row in read_progress(folder)] == [200, 400]
    board = EventAccumulator(str(folder)).Reload()
    assert [event.step for event in board.Scalars("eval/success_rate")] == [200, 400]
    assert set(board.Tags()["scalars"]) >= {
        *(
            "train/success_rate",
            "train/return",
            "train/ever_success_rate",
            "eval/ever_success_rate",
            "train/info/is_success",
            "eval/final_info/is_success",
            "eval/return",
            "eval/final_distance",
            "loss/actor",
            "loss/critic",
        ),
        *(
            "value/q",
            "policy/entropy",
            "replay/rewarded_share",
            "time/learning_seconds",
            "time/collecting_seconds",
        ),
        *("curriculum/weight", "curriculum/proximity", "curriculum/diversity"),
    }
    assert "config/text_summary" in board.Tags()["tensors"]
    assert f"herl eval {folder}" in capsys.readouterr().out


def test_updates_follow_the_steps_whatever_the_number_of_environments(train, toy):
    overrides = (*toy, "learning.warmup_steps=200", "learning.updates_per_step=0.25", "total_steps=600")
    updates = [
        read_progress(train(*overrides, f"env.num_envs={n}", name=str(n)))[-1]["updates"] for n in (1, 5, 20)
    ]
    # Twenty environments end their first episodes well after the warm-up.
    assert updates == [100, 100, 100]


def test_the_agent_learns_while_the_next_block_is_sampled_and_the_step_is_stored(train, toy, monkeypatch):
    events, overlapped, update = {"sample": Event(), "add_vector_step": Event()}, [], DDPG.update

    def announcing(name, method):
        def call(*arguments, **keywords):
            events[name].set()
            return method(*arguments, **keywords)

        return call

    def waiting_update(agent, block):
        if agent.updates == 4:
            overlapped.extend(event.wait(20) for event in events.values())
        return update(agent, block)

    def begin_step(collector, begin=Collector.begin_step):
        for event in events.values():
            event.clear()
        begin(collector)

    for name in events:
        monkeypatch.setattr(ReplayBuffer, name, announcing(name, getattr(ReplayBuffer, name)))
    monkeypatch.setattr(DDPG, "update", waiting_update)
    monkeypatch.setattr(Collector, "begin_step", begin_step)
    train(*toy, "cores=2", "env.workers=0", "learning.updates_per_step=0.5", "total_steps=120")
    assert overlapped == [True, True]


@pytest.mark.parametrize(("seconds", "cores", "workers"), [(1e-4, 2, 0), (1e-3, 2, 1), (1e-4, 4, 2)])
def test_quick_steps_leave_a_core_for_sampling(seconds, cores, workers, train, toy, monkeypatch):
    asked, simulators = [], collecting.simulators

    def recording(config, description, workers):
        asked.append(workers)
        return simulators(config, description, 0)

    monkeypatch.setattr("herl.envs.inspection.playing.perf_counter", itertools.count(0, seconds).__next__)
    monkeypatch.setattr(collecting, "simulators", recording)
    train(*toy, f"cores={cores}", "total_steps=120")
    assert asked == [workers]


def test_one_seed_gives_one_policy_however_it_is_evaluated_or_spread_over_workers(train, toy):
    run = (*toy, "agent=sac", "selector=cher", "sampler=prioritized")
    reference = weights(train(*run))
    assert torch.equal(weights(train(*run, "evaluation.every=40", "cores=3", name="same")), reference)
    assert not torch.equal(weights(train(*run, "seed=1", name="other")), reference)


@pytest.mark.parametrize(
    "options",
    [
        ("exploration.correlation=0.5",),
        ("agent=sac", "sampler=prioritized", "selector=cher", "window=ere"),
    ],
)
def test_a_fetch_run_stopped_in_mid_episode_resumes_bit_for_bit(train, options):
    run = ("env=fetch_pick_and_place", *BRIEF_ROBOT, *options)
    whole, parted = train(*run, "total_steps=120", name="whole"), train(*run, "total_steps=66")
    train(f"resume={parted}", "total_steps=120")
    assert torch.equal(weights(parted), weights(whole))
    assert [row["env_steps"] for row in read_progress(parted)] == [30, 60, 66, 90, 120]


def test_held_actions_count_as_the_steps_that_they_last_and_resume_bit_for_bit(train):
    run = ("env=hand_block", *BRIEF_ROBOT, "env.action_repeat=5", "learning.updates_per_step=0.1")
    whole, parted = train(*run, "total_steps=80", name="whole"), train(*run, "total_steps=50")
    train(f"resume={parted}", "total_steps=80")
    assert torch.equal(weights(parted), weights(whole))
    # Two hands make a row each in 10 steps. Learning begins once their episodes have ended, after 20.
    assert [(row["env_steps"], row["updates"]) for row in read_progress(whole)] == [(30, 3), (60, 6), (80, 8)]


@pytest.mark.parametrize(("repeats", "chosen_at"), [(True, [0, 0, 0, 3, 3]), (False, [0, 1, 2, 3, 4])])
def test_the_saved_policy_holds_its_actions_as_long_as_the_goal_stays(train, toy, repeats, chosen_at):
    policy = herl.load_policy(train(*toy, "env.action_repeat=3", f"env.policy_repeats={repeats}"))
    env = gymnasium.make(policy.spec.id)
    unrelated = [env.reset(seed=seed)[0] for seed in range(5)]
    assert [policy(each).tolist() for each in unrelated] == [
        policy.fresh()(each).tolist() for each in unrelated
    ]

    policy.reset()
    measured_goals = unrelated[0]["desired_goal"] + np.linspace(0, 1e-3, 5)[:, None]
    episode = [each | {"desired_goal": goal} for each, goal in zip(unrelated, measured_goals, strict=True)]
    chosen = [policy.fresh()(each).tolist() for each in episode]
    assert len({tuple(each) for each in chosen}) == 5
    assert [policy(each).tolist() for each in episode] == [chosen[index] for index in chosen_at]
    assert len(policy({key: np.stack([value] * 7) for key, value in episode[0].items()})) == 7


def test_a_plain_box_environment_trains_without_goals_and_reports_no_success(train, toy, capsys):
    last = read_progress(train(*toy, "env.id=Pendulum-v1", "env.num_envs=1", "goals=none"))[-1]
    assert last["updates"] > 0
    assert last["eval_success"] != last["eval_success"]
    assert "Success unavailable" in capsys.readouterr().out


def test_a_callback_can_play_a_policy_with_a_hidden_state_across_evaluations(toy, tmp_path):
    observation, _ = gymnasium.make("tests.toy_envs:PointReach-v0").reset(seed=0)

    class Asks(herl.Callback):
        def on_step(self, run):
            run.policy(observation)
            self.undisturbed = copy.copy(run.policy)

        def on_evaluation(self, run, score):
            assert run.policy(observation).tolist() == self.undisturbed(observation).tolist()

    result = herl.train(overrides=[*toy, "perturb.action_delay=1"], run_dir=tmp_path, callbacks=[Asks()])
    assert herl.load_policy(result)(observation).tolist() == result.policy(observation).tolist()
    with pytest.raises(herl.errors.InputError, match="path of a run folder"):
        herl.load_policy(result.policy)
