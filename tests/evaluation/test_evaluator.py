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

    def reset(self):
        self.waves -= 1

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


@pytest.mark.parametrize(("good_waves", "episodes", "solved"), [(1, 4, False), (5, 20, False), (6, 20, True)])
def test_a_lucky_small_evaluation_does_not_end_a_run(good_waves, episodes, solved):
    envs, task = toy_envs("PointReach", 4)
    evaluator = Evaluator(
        Steering(good_waves), envs, envs, task, seed=0, target=0.9, every=1, episodes=4, final_episodes=20
    )
    result, confirmed = evaluator.evaluate(100, last=False)
    assert (result.episodes, confirmed) == (episodes, solved)


def test_scoring_never_meets_a_seed_that_a_run_saw():
    bands = [
        [seed for run in range(50) for seed in episode_seeds(run, purpose, 100)]
        for purpose in ("scoring", "training", "evaluation")
    ]
    assert max(bands[0]) < min(bands[1]) <= max(bands[1]) < min(bands[2])
    assert len(set(bands[0])) == 5000
