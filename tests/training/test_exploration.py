from types import SimpleNamespace

import numpy as np
import pytest

from herl.core.types import State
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
