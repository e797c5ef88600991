from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces

from herl.envs import describe, make_vector_env
from herl.recipe import find_recipe
from herl.recipe.effector import Effector, Motion, Search
from herl.recipe.measuring import Trials, measure
from tests.pushers import CONTACT, PACE, TOLERANCE, Paddle, Pusher, WithJoint


def measured(env=Pusher, **kwargs):
    description = describe(env, kwargs)
    with closing(make_vector_env(description, 1, workers=0)) as envs:
        return measure(envs, description)


def reversed_by(reflection):
    return {int(at): pytest.approx(reflection.offset[at] / 2) for at in np.flatnonzero(reflection.sign < 0)}


def test_a_scrambled_scene_in_millimetres_is_read_in_full():
    # The entries are puck y, obstacle x, finger y, step x, puck x, step y, obstacle y and finger x.
    parts, order = ("finger", "puck", "step", "obstacle"), [3, 6, 1, 4, 2, 5, 7, 0]
    found = measured(parts=parts, order=order, unit=1000, centre=(2, -1))
    handling, structure = found.handling, found.structure
    assert (found.is_object, handling.needs_lifting) == (True, False)
    assert (handling.contact, handling.speed) == pytest.approx((1000 * CONTACT, 1000 * PACE), rel=0.05)
    assert (structure.effector, structure.effector_offset, structure.servos) == ((7, 2), 0, None)
    assert structure.details == (0, 2, 4, 7)
    # Nothing showed how an obstacle is mirrored, and leaving it where it is could put it in the way.
    assert structure.symmetries == {}


def test_mirrors_reverse_positions_about_the_centre_and_velocities_and_actions_about_zero():
    mirror = measured(parts=("step", "finger", "puck"), centre=(2, -1)).structure.symmetries["y"]
    assert reversed_by(mirror.observation) == {1: 0, 3: -1, 5: -1}
    assert (reversed_by(mirror.goal), reversed_by(mirror.action)) == ({1: -1}, {1: 0})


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


def test_a_puck_that_curls_has_no_mirror():
    found = measured(curl=0.6)
    assert (found.structure.symmetries, found.handling.false_mirrors) == ({}, ("x", "y"))


class NearAStove(Pusher):
    """Something happens where the finger's x is above 0.12, or also where it is below -0.12."""

    def __init__(self, event, both_sides=False):
        super().__init__()
        self.event, self.both_sides = event, both_sides

    def step(self, action):
        seen, reward, _, late, info = super().step(action)
        is_there = bool((abs(self.finger[0]) if self.both_sides else self.finger[0]) > 0.12)
        crash, stray, cost = (is_there and self.event == each for each in ("crash", "stray", "cost"))
        effort = 0.01 * np.square(action).sum() if self.event == "effort" else 0
        return seen, reward - cost - effort, crash, late or stray, info


@pytest.mark.parametrize("event", ["crash", "stray", "cost"])
def test_what_happens_on_one_side_only_is_not_mirrored_and_its_place_is_no_detail(event):
    structure = measured(NearAStove, event=event).structure
    assert (list(structure.symmetries), structure.details) == (["y"], ())


@pytest.mark.parametrize("event", ["crash", "cost", "effort"])
def test_what_happens_on_both_sides_is_mirrored(event):
    assert list(measured(NearAStove, event=event, both_sides=True).structure.symmetries) == ["x", "y"]


def test_a_reward_that_favours_one_side_of_the_goal_is_not_mirrored():
    class NoOvershoot(Pusher):
        def step(self, action):
            seen, _, terminated, truncated, _ = super().step(action)
            reward = self.compute_reward(self.puck, self.goal, {})
            return seen, reward, terminated, truncated, {"is_success": reward == 0}

        def compute_reward(self, achieved, desired, info):
            return np.where(
                achieved[..., 0] <= desired[..., 0], super().compute_reward(achieved, desired, info), -1.0
            )

    assert list(measured(NoOvershoot).structure.symmetries) == ["y"]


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
def test_an_angle_that_decides_where_an_object_is_touched_is_no_detail_and_leaves_no_mirror(angle):
    structure = measured(Paddle, angle=angle).structure
    assert (structure.effector, structure.details, structure.symmetries) == ((0, 1), (0, 1, 2, 3), {})


def test_an_angle_in_the_goal_is_no_coordinate_of_the_effector():
    description = describe(Paddle, {"is_pose": True})
    with closing(make_vector_env(description, 1, workers=0)) as envs:
        found = measure(envs, description, most_steps=2000)
    assert (found.is_object, found.handling) == (True, None)


@pytest.mark.parametrize(("lowest", "mirrors"), [(-1, []), (0, ["x", "y"])], ids=["wrist", "gripper"])
def test_a_joint_that_a_mirror_might_reverse_unseen_leaves_no_mirror(lowest, mirrors):
    assert list(measured(WithJoint, lowest=lowest).structure.symmetries) == mirrors


def test_targets_are_told_from_velocities():
    servos = measured(parts=("step", "finger"), servo=True).structure.servos
    assert servos.joints == (2, 3)
    np.testing.assert_allclose([servos.low, servos.high], [[-0.3, -0.3], [0.3, 0.3]], atol=0.02)


def test_a_finger_that_is_driven_by_forces_is_found_and_is_no_servo():
    structure = measured(parts=("finger", "step"), inertia=0.8).structure
    assert (structure.effector, structure.servos) == ((0, 1), None)


def test_goals_above_the_table_need_lifting():
    found = measured(lift=True)
    assert (found.handling.needs_lifting, list(found.structure.symmetries)) == (True, ["x", "y"])


def test_an_agent_is_recognised_after_one_round():
    found = measured("tests.toy_envs:PointReach-v0")
    assert (found.is_object, found.handling) == (False, None)
    assert found.steps <= 160


@pytest.mark.slow
def test_a_hidden_fetch_robot_is_found_to_be_what_its_preset_says():
    found = measured("experiments.suite:HiddenPickAndPlace-v0")
    known = describe("FetchPickAndPlace-v4").structure
    assert (found.structure.effector, found.structure.details) == (known.effector, known.details)
    assert found.handling.needs_lifting
    for name, own in {"x": "front_back", "y": "left_right"}.items():
        assert reversed_by(found.structure.symmetries[name].goal) == {
            at: pytest.approx(known.symmetries[own].goal.offset[at] / 2, abs=0.005)
            for at in ["xy".index(name)]
        }


@pytest.mark.slow
def test_the_tilt_and_spin_of_a_hidden_fetch_cube_are_mirrored_as_its_preset_has_them():
    found = measured("experiments.suite:HiddenPush-v0").structure.symmetries
    known = describe("FetchPush-v4").structure.symmetries
    for name, own in {"x": "front_back", "y": "left_right"}.items():
        assert found[name].observation.sign.tolist() == known[own].observation.sign.tolist()
