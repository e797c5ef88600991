"""Environments given as a class, a factory, an import path or a live instance."""

from functools import partial

import gymnasium
import numpy as np
import pytest

from herl.envs import TaskOverrides, check, describe
from herl.envs.registry import name_of
from herl.errors import InputError
from tests.toy_envs import EndsOnSuccess, Plane


class Endless(Plane):
    pass


class OwnLimit(EndsOnSuccess):
    def __init__(self, max_episode_steps=33):
        super().__init__()
        self.limit = max_episode_steps

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        return observation, reward, terminated, self.steps >= self.limit, info


def episode_length(envs):
    envs.reset([0])
    for length in range(1, 200):
        envs.send(np.zeros((1, envs.spec.action_size)))
        if envs.receive().truncated[0]:
            return length


@pytest.mark.parametrize(
    ("env", "name", "limit"),
    [
        (Plane, "tests.toy_envs:Plane", 20),
        ("tests.toy_envs:Plane", "tests.toy_envs:Plane", 20),
        (Plane(), "tests.toy_envs:Plane", 20),
        (partial(Plane, size=3), "tests.toy_envs:Plane.<partial>", 20),
        (lambda: gymnasium.make("Plane-v0", max_episode_steps=7), f"{__name__}:<lambda>", 7),
        (gymnasium.make("Plane-v0", max_episode_steps=7), "tests.toy_envs:Plane-v0", 7),
        (OwnLimit, f"{__name__}:OwnLimit", 33),
    ],
)
def test_each_form_gets_its_name_and_a_time_limit_that_can_be_overridden(env, name, limit, make):
    description = describe(env)
    assert (description.spec.id, name_of(env), description.spec.max_episode_steps) == (name, name, limit)
    assert episode_length(make(description, 1, workers=0)) == limit
    overridden = describe(env, overrides=TaskOverrides(max_episode_steps=25))
    assert episode_length(make(overridden, 1, workers=0)) == 25


@pytest.mark.parametrize("env", ["tests.toy_envs:Plane-v0", Endless, Endless(), OwnLimit])
def test_a_time_limit_among_the_arguments_is_used(env, make):
    assert episode_length(make(describe(env, {"max_episode_steps": 40}), 1, workers=0)) == 40


@pytest.mark.parametrize(
    ("env", "kwargs", "message"),
    [
        (Endless, {}, "task.max_episode_steps"),
        ("__main__:Mine", {}, r"herl.evaluate\(policy, env=...\)"),
        ("somewhere:make.<locals>.Mine", {}, "Pass it from Python"),
        ("tests.toy_envs:Plain", {}, "nor a class or factory in tests.toy_envs. Did you mean"),
        (Plane(), {"size": 3}, "live instance, so it cannot be given size"),
        (dict, {}, "gave a dict"),
        (7, {}, "env is 7"),
    ],
)
def test_what_cannot_be_built_is_refused_with_the_fix(env, kwargs, message):
    with pytest.raises(InputError, match=message):
        describe(env, kwargs)


def test_a_local_factory_reaches_a_worker_with_the_registration_that_it_needs(register, make):
    class Local(Plane):
        pass

    id = register(Local, max_episode_steps=6)
    assert episode_length(make(describe(lambda: gymnasium.make(id)), 1, workers=1)) == 6


def test_a_live_instance_is_the_only_one_used_and_is_left_open_and_unchanged(make):
    class Robot(EndsOnSuccess):
        def __init__(self):
            super().__init__()
            self.dock = np.array([0.9, 0.9])
            events.append("built")

        goal = property(lambda self: self.dock, lambda self, goal: None)

        def close(self):
            events.append("closed")

    events = []
    robot = Robot()
    dock, overrides = robot.dock, TaskOverrides(max_episode_steps=9)
    description = describe(robot, overrides=overrides)
    assert description.single_instance
    assert description.ends_on_success
    envs = make(description, 1, workers=2)
    assert episode_length(envs) == 9
    np.testing.assert_array_equal(envs.reset([4]).achieved_goal[0], robot.position)
    envs.close()
    assert "fault" not in [verdict.level for verdict in check(robot, overrides=overrides)]
    assert (events, robot.dock is dock, dock.tolist(), robot.spec) == (["built"], True, [0.9, 0.9], None)
    with pytest.raises(InputError, match="num_envs=1"):
        make(description, 2)


def test_a_factory_of_a_stock_robot_is_stepped_directly_and_a_live_one_is_not(described):
    described("FetchReach-v4")
    factory = partial(gymnasium.make, "FetchReach-v4")
    live = describe(factory())
    assert (describe(factory).supports_direct, live.supports_direct) == (True, False)
    assert (live.spec.id, live.tolerance) == ("FetchReach-v4", 0.05)
