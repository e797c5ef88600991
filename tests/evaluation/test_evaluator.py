from dataclasses import replace
from itertools import count

import gymnasium
import numpy as np
import pytest

import herl
from experiments.stopping_rule import simulate
from herl.core.seeds import episode_seeds
from herl.envs import describe, make_vector_env
from herl.evaluation.evaluator import Confirmation, Evaluator
from herl.evaluation.rollout import play, score
from herl.runs.progress import read_progress


class Steering:
    """Heads straight for the goal in its first `waves` of episodes, and then stands still."""

    def __init__(self, waves=np.inf):
        self.waves = waves

    def fresh(self):
        self.waves -= 1
        return self

    def act(self, state):
        return np.clip((state.desired_goal - state.achieved_goal) / 0.15, -1, 1) * (self.waves >= 0)


def toy_envs(name, num_envs):
    description = describe(f"tests.toy_envs:{name}-v0")
    return make_vector_env(description, num_envs, workers=0), description.task


def test_each_seed_gives_one_episode_however_many_run_side_by_side():
    alone, together = (score(Steering(), *toy_envs("EndsOnSuccess", n), range(7)) for n in (1, 3))
    assert together.episodes == 7
    assert together.success_rate == 1
    assert len(set(alone.returns)) > 1
    np.testing.assert_array_equal(together.returns, alone.returns)
    np.testing.assert_array_equal(together.distance, alone.distance)


def test_an_episode_is_that_of_a_plain_loop_with_its_seed_however_many_run_side_by_side():
    envs, task = toy_envs("EndsOnSuccess", 3)
    played, env = list(play(Steering(), envs, range(7), task)), gymnasium.make("EndsOnSuccess-v0")
    assert len(played) == 7
    assert len({len(each.episode.reward) for each in played}) > 1
    for seed, (statistics, episode) in enumerate(played):
        first, _ = env.reset(seed=seed)
        later, rewards, terminations, *_ = zip(*map(env.step, episode.action), strict=True)
        for name, values in episode.states._asdict().items():
            np.testing.assert_array_equal(values, [each[name] for each in (first, *later)])
        assert episode.reward.tolist() == list(rewards)
        assert terminations.index(True) == len(rewards) - 1
        assert (episode.terminated, statistics["success"], statistics["return"]) == (True, 1, sum(rewards))


@pytest.mark.parametrize(("at", "lengths"), [(1, []), (3, [2])])
def test_a_step_in_which_the_simulation_diverged_is_no_part_of_an_episode(at, lengths, monkeypatch):
    envs, _ = toy_envs("PointReach", 1)
    receive, steps = envs.receive, count(1)

    def diverging():
        has_diverged = np.array([next(steps) == at])
        return replace(receive(), truncated=has_diverged, discarded=has_diverged)

    monkeypatch.setattr(envs, "receive", diverging)
    assert [len(each.episode.reward) for each in play(Steering(), envs, [0]) if each.episode] == lengths


@pytest.mark.parametrize(
    ("good_waves", "earlier", "outcome"),
    [
        pytest.param(0, 0, (0, 4, False, 0), id="no confirmation"),
        pytest.param(1, 0, (1, 4, False, 1), id="a failed confirmation leaves the score as it is"),
        # The mean of (p / 0.9) ** n over p = 0.95, 0.955, ..., 1 is 89 for n = 52 and 128 for n = 56.
        pytest.param(1 + 13, 0, (1, 4, False, 1), id="52 straight successes are too few"),
        pytest.param(1 + 14, 0, (0, 100, True, 1), id="56 are enough, and other episodes make the score"),
        pytest.param(1 + 14, 3, (1, 4, False, 4), id="a later confirmation needs more"),
    ],
)
def test_a_confirmation_decides_and_is_no_part_of_the_score(good_waves, earlier, outcome):
    envs, task = toy_envs("PointReach", 4)
    evaluator = Evaluator(Steering(good_waves), envs, task, 0, 0.95, 1, 4, 100, confirmations=earlier)
    result, solved = evaluator.evaluate(100, last=False)
    assert (result.success_rate, result.episodes, solved, evaluator.confirmations) == outcome


@pytest.mark.parametrize(("good_waves", "solved"), [(1, False), (np.inf, True)])
def test_the_evaluation_that_ends_a_run_anyway_is_confirmed_like_any_other(good_waves, solved):
    envs, task = toy_envs("PointReach", 4)
    evaluator = Evaluator(Steering(good_waves), envs, task, 0, 0.5, every=1, episodes=2, final_episodes=4)
    result, confirmed = evaluator.evaluate(100, last=True)
    assert (result.success_rate, result.episodes, confirmed) == (1, 4, solved)


@pytest.mark.parametrize("target", [0.3, 0.9, 0.95, 1])
@pytest.mark.parametrize("earlier", [0, 10])
def test_a_confirmation_keeps_to_its_share_of_the_error_when_it_looks_after_every_episode(target, earlier):
    test, rate = Confirmation(target, earlier), target - 0.05
    passed, open_cases = 0.0, {0: 1.0}
    for episodes in range(1, 500):
        open_cases = {
            wins: open_cases.get(wins - 1, 0) * rate + open_cases.get(wins, 0) * (1 - rate)
            for wins in {*open_cases, *(wins + 1 for wins in open_cases)}
        }
        for wins in [wins for wins in open_cases if test.is_decided(wins, episodes)]:
            passed += open_cases.pop(wins) * test.passes(wins, episodes)
    assert 0 < passed <= test.error_rate


def test_the_shares_of_all_confirmations_add_up_to_five_percent():
    assert sum(Confirmation(0.95, n).error_rate for n in range(10_000)) == pytest.approx(0.05, abs=1e-4)


@pytest.mark.slow
def test_a_policy_just_too_weak_is_seldom_solved_in_200_evaluations():
    runs = simulate(0.9, target=0.95, runs=100)
    assert runs["solved"] <= 0.05
    assert [runs["reported"], runs["all points"]] == pytest.approx([0.9, 0.9], abs=0.01)


@pytest.mark.parametrize("rate", [0.93, 0.96, 0.99])
def test_what_runs_report_is_unbiased_although_they_stop_when_lucky(rate):
    runs = simulate(rate, target=0.95, runs=500, evaluations=4)
    assert 0 < runs["solved"] <= 1
    assert [runs[name] for name in ("reported", "first point", "all points")] == pytest.approx(
        [rate] * 3, abs=0.01
    )
    if rate == 0.99:
        assert runs["evaluations"] < 1.1


def test_a_resumed_run_knows_how_many_confirmations_it_has_made(train, toy, monkeypatch):
    asked = []
    monkeypatch.setattr(Confirmation, "is_decided", lambda test, *_: asked.append(test.earlier) or True)
    monkeypatch.setattr(Confirmation, "passes", lambda *_: False)
    run = train(*toy, "stop_at_success=0.2")
    train(f"resume={run}", "total_steps=600")
    assert asked == [0, 1, 2]


def test_a_run_that_a_callback_stops_for_a_small_score_reports_a_full_one(toy, tmp_path):
    class Stops(herl.Callback):
        def on_evaluation(self, run, score):
            run.stop()

    assert herl.train(overrides=toy, run_dir=tmp_path, callbacks=[Stops()]).status == "stopped"
    assert [(row["env_steps"], row["eval_episodes"]) for row in read_progress(tmp_path)] == [
        (200, 2),
        (200, 4),
    ]


def test_scoring_never_meets_a_seed_that_a_run_saw():
    bands = [
        [seed for run in range(50) for seed in episode_seeds(run, purpose, 100)]
        for purpose in ("scoring", "training", "evaluation")
    ]
    assert max(bands[0]) < min(bands[1]) <= max(bands[1]) < min(bands[2])
    assert len(set(bands[0])) == 5000
