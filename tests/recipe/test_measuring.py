from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces

from herl.envs import describe, make_vector_env
from herl.recipe import find_recipe
from herl.recipe.effector import Effector, Motion, Search
from herl.recipe.measuring import Trials, measure
from tests.pushers import CONTACT, PACE, TOLERANCE, Paddle, Pusher


def measured(env=Pusher, **kwargs):
    description = describe(env, kwargs)
    with closing(make_vector_env(description, 1, workers=0)) as envs:
        return measure(envs, description)


def test_a_scrambled_scene_in_millimetres_is_read_in_full():
    # The entries are puck y, obstacle x, finger y, step x, puck x, step y, obstacle y and finger x.
    parts, order = ("finger", "puck", "step", "obstacle"), [3, 6, 1, 4, 2, 5, 7, 0]
    found = measured(parts=parts, order=order, unit=1000, centre=(2, -1))
    handling, structure = found.handling, found.structure
    assert (found.is_object, handling.needs_lifting) == (True, False)
    assert (handling.contact, handling.speed) == pytest.approx((1000 * CONTACT, 1000 * PACE), rel=0.05)
    assert (structure.effector, structure.effector_offset, structure.servos) == ((7, 2), 0, None)
    # A step of one tolerance along x takes an action of TOLERANCE / PACE.
    np.testing.assert_allclose(1000 * PACE * np.array(structure.steering.moving), np.eye(2), atol=0.05)
    assert found.scripted == (True,) * 12


def test_an_offset_is_found_under_noise():
    kwargs = {"parts": ("step", "offset"), "noise": 0.1 * TOLERANCE}
    found = measured(**kwargs)
    assert describe(Pusher, kwargs).goal_noise == pytest.approx(0.1 * TOLERANCE, rel=0.25)
    assert (found.structure.effector, found.structure.effector_offset) == ((2, 3), 1)


def test_an_effector_that_random_play_never_brings_to_the_object_is_told_from_a_decoy():
    structure = measured(parts=("decoy", "puck", "finger"), away=0.45).structure
    assert structure.effector == (4, 5)


def test_a_decoy_is_refuted_even_after_it_was_steered_at_the_object():
    with closing(make_vector_env(describe(Pusher, {"parts": ("finger", "decoy")}), 1, workers=0)) as envs:
        trials, true, decoy = Trials(envs, seed=0), Effector((0, 1), 0), Effector((2, 3), 0)
        play = trials.play(40, Search(Motion(trials.play(40), TOLERANCE, 0)).steer(decoy))
    search = Search(Motion(play, TOLERANCE, 0))
    assert (search.confirms(true), search.confirms(decoy)) == (True, False)


def test_a_puck_that_the_script_cannot_push_gets_none():
    found = measured(curl=2.5)
    assert (found.structure.effector, found.structure.steering, found.scripted) == ((0, 1), None, ())


class Grasper(Pusher):
    """The finger is a gripper, whose width is the last entry. It holds the puck at a width of 0.4."""

    def __init__(self, sign):
        super().__init__(lift=True, lowest=0.08)
        self.sign, self.action_space = sign, spaces.Box(-1, 1, (4,), np.float32)
        self.observation_space["observation"] = spaces.Box(-np.inf, np.inf, (7,), np.float64)

    def reset(self, **arguments):
        self.width = 1.0
        return super().reset(**arguments)

    def step(self, action):
        is_around, before = np.linalg.norm(self.puck - self.finger) < 0.02, self.puck.copy()
        self.width = np.clip(self.width + 0.3 * self.sign * action[0], 0.4 * is_around, 1)
        truncated = super().step(action[1:])[3]
        if is_around or self.width > 0.9:
            self.puck = before + self.last if self.width == 0.4 else before * [1, 1, 0]
        reward = self.compute_reward(self.puck, self.goal, {})
        return self.observe(), reward, False, truncated, {"is_success": reward == 0}

    def observe(self):
        seen = super().observe()
        return seen | {"observation": np.append(seen["observation"], self.width)}


@pytest.mark.parametrize("sign", [1, -1])
def test_the_action_that_opens_a_gripper_and_the_width_of_the_object_are_found(sign):
    found = measured(Grasper, sign=sign)
    steering = found.structure.steering
    assert (steering.opening, steering.finger) == ((sign, 0, 0, 0), 6)
    assert steering.widths == pytest.approx((0, 0.46, 1))
    assert sum(found.scripted) >= 10


@pytest.mark.parametrize("form", ["discrete", "live"])
def test_rewards_are_scaled_in_a_task_that_is_not_played(form):
    class InMillimetres(Pusher):
        def __init__(self):
            super().__init__()
            if form == "discrete":
                self.action_space = spaces.MultiDiscrete([3, 3], start=[-1, -1])

        def step(self, action):
            seen, reward, *rest = super().step(action)
            return seen, 1000 * reward, *rest

        def compute_reward(self, achieved, desired, info):
            return 1000 * super().compute_reward(achieved, desired, info)

    description = describe(InMillimetres() if form == "live" else InMillimetres)
    assert find_recipe(description)[-1].settings == {"replay.reward_scale": 0.001}


@pytest.mark.parametrize("angle", [None, 0.0, 1.0])
def test_the_effector_of_a_long_object_is_found_at_any_angle(angle):
    assert measured(Paddle, angle=angle).structure.effector == (0, 1)


def test_an_angle_in_the_goal_is_no_coordinate_of_the_effector():
    description = describe(Paddle, {"is_pose": True})
    with closing(make_vector_env(description, 1, workers=0)) as envs:
        found = measure(envs, description, most_steps=2000)
    assert (found.is_object, found.handling) == (True, None)


def test_targets_are_told_from_velocities():
    servos = measured(parts=("step", "finger"), servo=True).structure.servos
    assert servos.joints == (2, 3)
    np.testing.assert_allclose([servos.low, servos.high], [[-0.3, -0.3], [0.3, 0.3]], atol=0.02)


class Limited(Pusher):
    """The finger is the achieved goal, and its servo has a top speed."""

    def step(self, action):
        self.finger = self.puck = self.finger + np.clip(0.3 * action - self.finger, -0.01, 0.01)
        self.clock, reward = self.clock + 1, float(self.compute_reward(self.puck, self.goal, {}))
        return self.observe(), reward, False, self.clock >= 40, {"is_success": reward == 0}


def test_targets_are_found_under_a_limit_on_speed_and_become_relative():
    settings = {}
    for choice in find_recipe(describe(Limited, {"parts": ("obstacle", "finger")})):
        settings |= choice.settings
    servos = settings["task.structure"]["servos"]
    assert (servos["joints"], settings["actions.relative"]) == ([2, 3], 8 / 40)
    np.testing.assert_allclose([servos["low"], servos["high"]], [[-0.3, -0.3], [0.3, 0.3]], atol=1e-3)


class Walled(Limited):
    """Its actions are speeds, and it comes to rest only at a wall."""

    def __init__(self, wall):
        super().__init__()
        self.wall = wall

    def step(self, action):
        return super().step(np.clip(self.finger + 0.01 * action, -self.wall, self.wall) / 0.3)


@pytest.mark.parametrize("wall", [0.01, 0.03, 0.05, 0.07, 0.09, 0.11, 0.13, 0.15, 1])
def test_speeds_between_walls_are_no_targets(wall):
    assert measured(Walled, wall=wall).structure.servos is None


def test_a_finger_that_is_driven_by_forces_is_found_and_is_no_servo():
    structure = measured(parts=("finger", "step"), inertia=0.8).structure
    assert (structure.effector, structure.servos) == ((0, 1), None)


def test_goals_above_the_table_need_lifting():
    found = measured(lift=True)
    assert (found.handling.needs_lifting, found.structure.steering) == (True, None)


def test_an_agent_is_recognised_after_one_round():
    found = measured("tests.toy_envs:PointReach-v0")
    assert (found.is_object, found.handling) == (False, None)
    assert found.steps == 160 + 10 * 20


@pytest.mark.slow
def test_a_hidden_fetch_robot_is_found_to_be_what_its_preset_says():
    found = measured("experiments.suite:HiddenPickAndPlace-v0")
    known = describe("FetchPickAndPlace-v4").structure
    assert found.structure.effector == known.effector
    assert found.handling.needs_lifting
    assert found.structure.steering.opening == (0, 0, 0, 1)
    assert sum(found.scripted) >= 9
