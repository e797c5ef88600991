from types import SimpleNamespace

import numpy as np
import pytest

from herl.core.types import State
from herl.training.exploration import Explorer

COUNT = 4000


def explore(updates, effector_at=1.0, stochastic=False, **settings):
    """The actions around a policy that gives 0, and the goals that it was asked to pursue."""
    asked = []

    def act(state, memory, relay):
        asked.extend([state.desired_goal[:, 0], relay])
        return np.zeros((COUNT, 1)), memory

    agent = SimpleNamespace(act=act, updates=updates, stochastic=stochastic)
    state = State(*(np.full((COUNT, 1), value) for value in (effector_at, 0.0, 7.0)))
    action, _ = Explorer(agent, [0], 0.1, seed=0, **settings).act(state, np.zeros((COUNT, 0)))
    return action, *asked


def test_actions_are_random_until_the_first_update_and_then_noisy():
    assert explore(0)[0].std() == pytest.approx(3**-0.5, rel=0.05)
    assert explore(1, noise=0.1, random_share=0)[0].std() == pytest.approx(0.1, rel=0.05)


def test_a_stochastic_agent_gets_random_actions_but_no_noise():
    action, *_ = explore(1, stochastic=True, random_share=0.3)
    assert np.mean(action != 0) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize(
    ("updates", "effector_at", "share"), [(0, 1.0, 0.8), (50, 1.0, 0.4), (200, 1.0, 0), (0, 0.05, 0)]
)
def test_the_relay_sends_a_distant_effector_to_the_object_less_and_less(updates, effector_at, share):
    _, goals, relay = explore(updates, effector_at, relay_share=0.8, relay_updates=100)
    assert relay.mean() == pytest.approx(share, abs=0.03)
    np.testing.assert_array_equal(goals, np.where(relay, 0, 7))


def test_noise_grows_from_the_first_environment_to_the_last_and_lasts_from_step_to_step():
    agent = SimpleNamespace(act=lambda state, memory, relay: (np.zeros((3, COUNT)), memory), updates=1)
    agent.stochastic = False
    explorer = Explorer(agent, [], 0.1, seed=0, noise=0.02, random_share=0, spread=4, correlation=0.6)
    *_, before, after = (explorer.act(None, np.zeros((3, 0)))[0] for _ in range(10))
    assert after.std(axis=1) == pytest.approx([0.02, 0.04, 0.08], rel=0.05)
    assert np.corrcoef(before[0], after[0])[0, 1] == pytest.approx(0.6, abs=0.04)


def test_every_second_environment_turns_to_the_goal_of_another_and_keeps_it():
    asked = []

    def act(state, memory, relay):
        asked.append(state.desired_goal[:, 0])
        return np.zeros((COUNT, 1)), memory

    explorer = Explorer(SimpleNamespace(act=act, updates=1, stochastic=True), [], 0.1, 0, detour_rate=0.25)
    own = np.arange(float(COUNT))
    state = State(*(own[:, None].copy() for _ in range(3)))
    for _ in range(2):
        explorer.act(state, np.zeros((COUNT, 0)))
    assert [np.mean(goals[1::2] != own[1::2]) for goals in asked] == pytest.approx([0.25, 0.4375], abs=0.03)
    assert np.array_equal(asked[1][::2], own[::2])
    assert np.isin(asked[1], own).all()
    assert np.array_equal(state.desired_goal[:, 0], own)
