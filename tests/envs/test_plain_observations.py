"""Goals that lie in an observation of any form, and are named by indices."""

import numpy as np
import pytest
from gymnasium import spaces

import herl
from herl.envs import TaskOverrides, describe
from tests.toy_envs import Plane, box

INDICES = ("task.achieved_goal_indices=[0,1]", "task.desired_goal_indices=[2,3]", "task.max_episode_steps=20")


class OwnKeys(Plane):
    def __init__(self):
        super().__init__()
        self.observation_space = self.space

    space = spaces.Dict(hand=box(2), marker=box(2))

    def observe(self):
        return {"hand": self.position.copy(), "marker": self.goal.copy()}


class OneRow(OwnKeys):
    space = spaces.Box(-1, 1, (1, 4), np.float64)

    def observe(self):
        return np.append(self.position, self.goal)[None]


class Scattered(OwnKeys):
    """The position's two numbers lie in different arrays, after a frame."""

    space = spaces.Tuple([spaces.Box(0, 255, (16, 16), np.uint8), box(1), spaces.Dict(rest=box(3))])

    def observe(self):
        return (
            np.zeros((16, 16), np.uint8),
            self.position[:1],
            {"rest": np.append(self.position[1], self.goal)},
        )


@pytest.mark.parametrize("env", [OwnKeys, OneRow, Scattered])
def test_indices_count_through_all_numbers_and_the_policy_takes_the_own_observation(env, train, toy):
    policy = herl.load_policy(train(*toy, f"env.id={__name__}:{env.__name__}", *INDICES, "total_steps=200"))
    observation, _ = (instance := env()).reset(seed=0)
    state = policy.spec.flatten(observation, float)
    np.testing.assert_array_equal(
        [state.observation[:2], *state[1:]], [instance.position, instance.position, instance.goal]
    )
    assert state.observation.size == 2 + 256 * (env is Scattered)
    assert policy(observation).shape == (2,)


def test_a_function_finds_the_achieved_goal_in_a_dict():
    hooks = {"state_to_goal": lambda observation: observation["hand"], "desired_goal_indices": [2, 3]}
    description = describe(OwnKeys, overrides=TaskOverrides(max_episode_steps=20, **hooks))
    env = description.blueprint.make()
    state = description.spec.flatten(env.reset(seed=0)[0], float)
    np.testing.assert_array_equal(state, [*[env.unwrapped.position] * 2, env.unwrapped.goal])


class RowWithGoalInInfo(OwnKeys):
    space = spaces.Box(-1, 1, (1, 2), np.float64)

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"goal": self.goal[None].copy()}

    def observe(self):
        return self.position[None].copy()


class KeysWithGoalInInfo(RowWithGoalInInfo):
    space = spaces.Dict(hand=box(2))

    def observe(self):
        return {"hand": self.position.copy()}


@pytest.mark.parametrize(("kind", "indices"), [(RowWithGoalInInfo, None), (KeysWithGoalInInfo, [0, 1])])
def test_a_goal_in_info_goes_with_such_observations_too(kind, indices):
    description = describe(kind, overrides=TaskOverrides(max_episode_steps=20, achieved_goal_indices=indices))
    env = description.blueprint.make()
    state = description.spec.flatten(env.reset(seed=0)[0], float)
    np.testing.assert_array_equal(state, [*[env.unwrapped.position] * 2, env.unwrapped.goal])
    assert description.tolerance == 0.12
