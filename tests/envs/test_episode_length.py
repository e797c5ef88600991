"""Only a stated time limit ends an episode. What probing sees of their length just sets defaults."""

from functools import partial

import gymnasium
import numpy as np
import pytest

import herl
from herl.envs import TaskOverrides, describe
from herl.envs.inspection.auditing import Audited
from herl.errors import InputError
from tests.toy_envs import Plane


class Tightrope(Plane):
    """Any sideways action strays, with a chance of one in five. Its clock runs for `horizon` steps."""

    def __init__(self, horizon=130):
        super().__init__()
        self.horizon = horizon

    def step(self, action):
        observation, reward, terminated, _, info = super().step(action)
        strays = action[1] != 0 and self.np_random.random() < 0.2
        return observation, reward, terminated, strays or self.steps >= self.horizon, info


class Checkpoint(Tightrope):
    """Ends at step 6 unless the action is zero then, so all random play is equally long."""

    def step(self, action):
        observation, reward, terminated, _, info = Plane.step(self, action)
        return observation, reward, terminated, self.steps >= (6 if action.any() else self.horizon), info


class Timed(Tightrope):
    def step(self, action):
        observation, reward, terminated, _, info = Plane.step(self, action)
        return observation, reward, terminated, self.steps >= self.horizon, info


class WithoutGoals(gymnasium.ObservationWrapper):
    def __init__(self):
        super().__init__(Tightrope())
        self.observation_space = self.env.observation_space["observation"]

    def observation(self, observation):
        return observation["observation"]


def length(envs, action=0.0, calm_steps=0):
    envs.reset([0])
    for steps in range(1, 20_000):
        envs.send(np.full((1, 2), action * (steps > calm_steps)))
        if envs.receive().truncated[0]:
            return steps


@pytest.mark.parametrize("env", [Tightrope, Checkpoint, WithoutGoals])
def test_an_episode_longer_than_any_that_probing_saw_stays_whole(env, make):
    description = describe(env)
    assert description.spec.max_episode_steps < 130
    assert length(make(description, 1, workers=0)) == 130


def test_straying_is_still_told_from_the_clock_once_an_episode_has_outlasted_the_guessed_limit(make):
    description = describe(Checkpoint)
    envs = Audited(make(description, 1, workers=0), description, print)

    def is_stranded(steps, last_action):
        envs.reset([0])
        for number in range(1, steps + 1):
            envs.send(np.full((1, 2), last_action if number == steps else 0.0))
            step = envs.receive()
        assert step.truncated[0]
        return step.stranded[0]

    assert [is_stranded(130, 0.0), is_stranded(20, 1.0), is_stranded(130, 0.0)] == [False, True, False]


def test_varying_lengths_are_not_called_a_time_limit():
    description = describe(Tightrope)
    assert (description.has_time_limit, description.ends_early) == (False, True)
    assert description.spec.max_episode_steps >= 50
    assert any("time limit is unknown" in line for line in description.findings)


def test_a_steady_clock_sets_the_length():
    description = describe(Timed)
    assert (description.has_time_limit, description.spec.max_episode_steps) == (True, 130)


def test_a_registration_of_the_class_does_not_cut_an_instance_with_a_later_clock(register, make):
    register(Timed, max_episode_steps=30)
    assert length(make(describe(partial(Timed, horizon=90)), 1, workers=0)) == 90


def test_a_limit_from_the_registration_of_the_class_is_named():
    assert describe(Plane).findings[0].startswith("herl ends episodes at step 20, the time limit with which")


def test_a_longer_limit_keeps_the_truncations_of_the_environment_itself(make):
    description = describe(
        lambda: gymnasium.wrappers.TimeLimit(Checkpoint(), 10), overrides=TaskOverrides(max_episode_steps=40)
    )
    envs = make(description, 1, workers=0)
    assert (length(envs), length(envs, action=1.0, calm_steps=24)) == (40, 25)


def test_an_episode_that_never_ends_stops_with_the_fix(make):
    with pytest.raises(InputError, match=r"not ended in 10,000 steps.*task\.max_episode_steps"):
        length(make(describe(Tightrope, {"horizon": np.inf}), 1, workers=0))


def test_training_and_scoring_play_whole_episodes(tmp_path):
    class Patient(Timed):
        """Its clock runs longer once probing, whose seeds are small, is over."""

        def reset(self, *, seed=None, options=None):
            self.horizon = self.horizon if seed is None else 6 if seed < 20_000 else 70
            lengths.append(getattr(self, "steps", 0))
            return super().reset(seed=seed)

    lengths = []
    settings = ["env.num_envs=1", "env.workers=0", "evaluation.episodes=2"]
    result = herl.train(
        Patient, overrides=settings, recipe="plain", total_steps=210, run_dir=tmp_path, cores=1
    )
    assert lengths.count(70) >= 3
    lengths.clear()
    herl.evaluate(result.policy, episodes=8)
    assert max(lengths) == 70
