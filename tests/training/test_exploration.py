from types import SimpleNamespace

import numpy as np
import pytest

from herl.core.types import State
from herl.extensions.detours import Detours
from herl.extensions.relay import RelayApproach
from herl.structure import TaskStructure
from herl.training.exploration import EpsilonGreedy, Exploration, OUNoise

COUNT = 4000
NO_HIDDEN = np.zeros((COUNT, 0))


def chain(*explorers, shape=(COUNT, 1)):
    """Around a policy that gives 0. Also returns the list of the goals and subgoal marks that it is given."""
    asked = []

    def act(state, hidden, subgoal=None):
        asked.append((state and state.desired_goal[:, 0], subgoal))
        return np.zeros(shape), hidden

    return Exploration(SimpleNamespace(act=act), dict(enumerate(explorers)), seed=0), asked


def test_actions_are_random_until_the_first_update_and_then_with_probability_epsilon():
    exploration, _ = chain(EpsilonGreedy(0.3))
    assert exploration.act(None, NO_HIDDEN, 0)[0].std() == pytest.approx(3**-0.5, rel=0.05)
    assert np.mean(exploration.act(None, NO_HIDDEN, 1)[0] != 0) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("updates", "effector_at", "share"), [(0, 1.0, 0.8), (50, 1.0, 0.4), (200, 1.0, 0), (0, 0.05, 0)]
)
def test_the_relay_sends_a_distant_effector_to_the_object_less_and_less(updates, effector_at, share):
    exploration, asked = chain(RelayApproach(TaskStructure([0]), tolerance=0.1, share=0.8, updates=100))
    exploration.act(
        State(*(np.full((COUNT, 1), value) for value in (effector_at, 0.0, 7.0))), NO_HIDDEN, updates
    )
    ((goals, subgoal),) = asked
    assert subgoal.mean() == pytest.approx(share, abs=0.03)
    np.testing.assert_array_equal(goals, np.where(subgoal, 0, 7))


def test_noise_grows_from_the_first_environment_to_the_last_and_lasts_from_step_to_step():
    exploration, _ = chain(OUNoise(0.02, spread=4, correlation=0.6), shape=(3, COUNT))
    *_, before, after = (exploration.act(None, NO_HIDDEN, 1)[0] for _ in range(10))
    assert after.std(axis=1) == pytest.approx([0.02, 0.04, 0.08], rel=0.05)
    assert np.corrcoef(before[0], after[0])[0, 1] == pytest.approx(0.6, abs=0.04)


def test_every_second_environment_turns_to_the_goal_of_another_until_its_episode_ends():
    (exploration, asked), own = chain(Detours(0.25)), np.arange(float(COUNT))
    state = State(*(own[:, None].copy() for _ in range(3)))
    for _ in range(2):
        exploration.act(state, NO_HIDDEN, 1)
    exploration.end_episodes(own < COUNT / 2)
    exploration.act(state, NO_HIDDEN, 1)
    away = [(goals != own)[1::2] for goals, _ in asked]
    shares = [away[0].mean(), away[1].mean(), *away[2].reshape(2, -1).mean(1)]
    assert shares == pytest.approx([0.25, 1 - 0.75**2, 0.25, 1 - 0.75**3], abs=0.04)
    assert np.array_equal(asked[1][0][::2], own[::2])
    assert np.isin(asked[1][0], own).all()
    assert np.array_equal(state.desired_goal[:, 0], own)
