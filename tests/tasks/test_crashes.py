"""Ending early without success never pays under a reward that herl made."""

from contextlib import ExitStack

import gymnasium
import numpy as np
import pytest

import herl
from herl.api.build import assemble
from herl.config.compose import Composer
from herl.core.types import Episode, State
from herl.replay import FunctionTask, Relay, ReplayBuffer
from tests.toy_envs import box

GAMMA = 0.9
WORST = -1 / (1 - GAMMA)
FLAT = ("task.achieved_goal_indices=[0]", "task.desired_goal_indices=[1]")


class Cliff(gymnasium.Env):
    """A walker starts near a cliff at 0, and its goal lies 4 to 6 strides of 0.1 the other way."""

    action_space, observation_space = box(1, 1), box(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform([[0.02], [0.5]], [[0.15], [0.7]])
        return self.observe(), {"goal": self.goal.copy()}

    def step(self, action):
        self.place = np.minimum(self.place + 0.1 * action, 1)
        success = bool(abs(self.place - self.goal) <= 0.06)
        return self.observe(), success - 1.0, bool(self.place < 0), False, {"success": success}

    def observe(self):
        return np.append(self.place, self.goal)


class CliffWithGoalInInfo(Cliff):
    observation_space = box(2)

    def observe(self):
        return np.append(self.place, 1)


class CliffWithOwnReward(Cliff):
    def compute_reward(self, achieved, goal, info):
        return (np.abs(achieved - goal)[..., 0] <= 0.06) - 1.0


@pytest.fixture
def buffer_of(toy):
    with ExitStack() as cleanup:

        def build(name, *overrides):
            words = [f"env.id={__name__}:{name}", "task.max_episode_steps=15", f"replay.gamma={GAMMA}"]
            with Composer() as composer:
                config = composer.compose([*toy, *words, *overrides])
            return assemble(config, cleanup).buffer

        yield build


def ending(*places, goal=0.6):
    """An episode through these places that terminates at the last."""
    places, goals = np.array(places)[:, None], np.full((len(places), 1), goal)
    reward = (np.abs(places - goals)[1:, 0] <= 0.06) - 1.0
    return Episode(State(places, places, goals), np.zeros((len(reward), 1)), reward, terminated=True)


def returns(buffer, episode):
    """The distinct learning targets of an episode's first step, under its own goal and under others."""
    buffer.add_episode(episode)
    batch = buffer.sample(500)
    first = (batch.ids == 0) & (batch.discount == 0)
    own = np.isclose(batch.state.desired_goal[:, 0], 0.6)
    return [np.unique(batch.reward[first & each].round(4)).tolist() for each in (own, ~own)]


@pytest.mark.parametrize(
    ("name", "overrides"), [("Cliff", (*FLAT, "task.tolerance=0.06")), ("CliffWithGoalInInfo", ())]
)
def test_a_crash_is_worth_the_least_reward_for_ever_even_where_hindsight_rewards_it(
    buffer_of, name, overrides
):
    own, hindsight = returns(buffer_of(name, *overrides), ending(0.05, -0.05))
    assert (own, hindsight) == ([pytest.approx(WORST)], [pytest.approx(WORST + 1)])


def test_a_longer_return_includes_the_charge(buffer_of):
    buffer = buffer_of("Cliff", *FLAT, "task.tolerance=0.06", "replay.n_step=3", "goals=none")
    assert returns(buffer, ending(0.25, 0.15, 0.05, -0.05)) == [[pytest.approx(WORST)], []]


def test_under_shaping_a_crash_is_worse_than_being_carried_off(buffer_of):
    buffer = buffer_of("Cliff", *FLAT, "task.tolerance=0.06", "replay.shaping=10", "goals=none")
    ((target,), _) = returns(buffer, ending(0.05, -0.05))
    # The places that can be reached lie between -0.1 and 1.
    assert WORST - 10 * (1.1 - 0.55) <= target < WORST - 10 * (0.7 - 0.55)


def test_an_unforeseen_ending_at_the_goal_is_a_success(buffer_of):
    buffer = buffer_of("Cliff", *FLAT, "task.tolerance=0.06", "goals=none")
    assert returns(buffer, ending(0.5, 0.58)) == [[0], []]


def own_reward(achieved, goal, info):
    return CliffWithOwnReward.compute_reward(None, achieved, goal, info)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("CliffWithOwnReward", ()),
        ("Cliff", ("task.tolerance=0.06", f"task.reward={{_target_:{__name__}.own_reward,_partial_:true}}")),
    ],
)
def test_a_users_own_reward_stays_as_it_is(buffer_of, name, overrides):
    assert returns(buffer_of(name, *FLAT, *overrides), ending(0.05, -0.05)) == [[-1], [0]]


def test_the_relays_reward_is_herls_own_whatever_the_tasks_is():
    task = FunctionTask(lambda achieved, goal, _: -np.ones(len(goal)), None, (-1, 0))
    buffer = ReplayBuffer(10, task, gamma=GAMMA, relay=Relay([0], share=0.5, future=0))
    buffer.add_episode(ending(0.05, -0.05))
    assert buffer.sample(2).reward.tolist() == pytest.approx([-1, WORST])


def test_a_trained_walker_goes_to_its_goal_and_not_off_the_cliff(train, toy):
    env = (f"env.id={__name__}:Cliff", "task.max_episode_steps=15", *FLAT, "task.tolerance=0.06")
    run = train(*toy, *env, "total_steps=3000", "learning.updates_per_step=1", "evaluation.every=3000")
    assert herl.evaluate(run, episodes=20).success_rate > 0.8
