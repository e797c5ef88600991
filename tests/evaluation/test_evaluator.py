import numpy as np
import pytest

from herl.core.seeds import episode_seeds
from herl.envs import describe, make_vector_env
from herl.evaluation.evaluator import Evaluator
from herl.evaluation.rollout import score


class Steering:
    """Heads straight for the goal in its first `waves` of episodes, and then stands still."""

    def __init__(self, waves=np.inf):
        self.waves = waves

    def fresh(self):
        self.waves -= 1
        return self

    def act(self, state):
        return np.clip((state.desired_goal - state.achieved_goal) / 0.15, -1, 1) * (self.waves >= 0)


def toy_envs(name, count):
    description = describe(f"tests.toy_envs:{name}-v0")
    return make_vector_env(description, count, workers=0), description.task


def test_each_seed_gives_one_episode_however_many_run_side_by_side():
    alone, together = (score(Steering(), *toy_envs("EndsOnSuccess", count), range(7)) for count in (1, 3))
    assert together.episodes == 7
    assert together.success_rate == 1
    assert len(set(alone.returns)) > 1
    np.testing.assert_array_equal(together.returns, alone.returns)
    np.testing.assert_array_equal(together.distance, alone.distance)


@pytest.mark.parametrize(
    ("good_waves", "target", "episodes", "solved"),
    [
        pytest.param(0, 0.95, 4, False, id="no confirmation"),
        pytest.param(1, 0.95, 4, False, id="a lucky small evaluation"),
        pytest.param(10, 0.95, 40, False, id="36 straight successes are too few"),
        # With z = 2.326, 95 of 100 have the lower bound 0.873, and n of n have n / (n + 5.41).
        pytest.param(11, 0.95, 40, True, id="40 are enough"),
        pytest.param(np.inf, 0.5, 20, True, id="never fewer than 20"),
        pytest.param(np.inf, 1.0, 100, True, id="nothing but the whole shows a perfect rate"),
    ],
)
def test_a_confirmation_ends_as_soon_as_its_verdict_is_clear(good_waves, target, episodes, solved):
    envs, task = toy_envs("PointReach", 4)
    evaluator = Evaluator(
        Steering(good_waves), envs, task, 0, target, every=1, episodes=4, final_episodes=100
    )
    result, confirmed = evaluator.evaluate(100, last=False)
    assert (result.episodes, confirmed) == (episodes, solved)


def test_the_evaluation_that_ends_a_run_anyway_is_played_in_full():
    envs, task = toy_envs("PointReach", 4)
    evaluator = Evaluator(Steering(), envs, task, 0, 0.5, every=1, episodes=4, final_episodes=40)
    result, confirmed = evaluator.evaluate(100, last=True)
    assert (result.episodes, confirmed) == (40, True)


@pytest.mark.parametrize(("rate", "least", "most"), [(0.85, 0, 0.005), (0.9, 0, 0.062), (0.99, 0.95, 1)])
def test_ending_early_passes_a_weak_policy_about_as_rarely_as_a_full_confirmation(rate, least, most):
    """A full one passes a policy of 0.9 with probability 0.058."""
    evaluator = Evaluator(None, None, None, 0, 0.95, every=1, episodes=8, final_episodes=100)
    passed, open_cases = 0.0, {0: 1.0}
    for episodes in range(1, 101):
        open_cases = {
            wins: open_cases.get(wins - 1, 0) * rate + open_cases.get(wins, 0) * (1 - rate)
            for wins in range(episodes + 1)
        }
        for wins in range(episodes + 1):
            if episodes == 100 or (episodes % 8 == 0 and evaluator._is_clear(wins, episodes)):
                passed += open_cases.pop(wins) * (wins >= 0.95 * episodes)
    assert least < passed < most


def test_scoring_never_meets_a_seed_that_a_run_saw():
    bands = [
        [seed for run in range(50) for seed in episode_seeds(run, purpose, 100)]
        for purpose in ("scoring", "training", "evaluation")
    ]
    assert max(bands[0]) < min(bands[1]) <= max(bands[1]) < min(bands[2])
    assert len(set(bands[0])) == 5000
