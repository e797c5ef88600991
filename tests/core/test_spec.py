import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from herl.core.spec import Entry, EnvSpec
from herl.errors import InputError, RunError

SPEC = EnvSpec(
    "Arm-v0",
    50,
    observation_entries=(
        Entry(("observation", "joints"), (2, 1)),
        Entry(("observation", "gear"), (), (3,), (1,)),
    ),
    achieved_entries=(Entry(("achieved_goal",), (1,)),),
    desired_entries=(Entry(("desired_goal",), (1,)),),
    action_low=(10.0, -1.0),
    action_high=(30.0, 0.0),
    action_shape=(1, 2),
    action_dtype="float64",
)
BOX = replace(SPEC, observation_entries=(Entry((), (4,)),), achieved_entries=(), desired_entries=())


def observation(joints=((0.5,), (1.5,)), gear=2, achieved=(7,), desired=(8,)):
    return {
        "observation": {"joints": joints, "gear": gear},
        "achieved_goal": achieved,
        "desired_goal": desired,
    }


def lists(state):
    return [part.tolist() for part in state]


def test_nested_entries_are_joined_and_discrete_ones_become_one_hot():
    state = SPEC.flatten(observation())
    assert lists(state) == [[0.5, 1.5, 0, 1, 0], [7], [8]]
    assert {part.dtype for part in state} == {np.dtype(np.float32)}
    assert (SPEC.observation_size, SPEC.goal_size, SPEC.action_size) == (5, 1, 2)


def test_a_batch_keeps_its_leading_axis():
    batch = observation([[[1], [2]], [[3], [4]]], [3, 1], [[5], [6]], [[7], [8]])
    assert lists(SPEC.flatten(batch)) == [[[1, 2, 0, 0, 1], [3, 4, 1, 0, 0]], [[5], [6]], [[7], [8]]]


def test_a_plain_box_has_empty_goals():
    assert [part.shape for part in BOX.flatten(np.ones((3, 4)))] == [(3, 4), (3, 0), (3, 0)]


def test_goals_can_be_indices_of_a_box_or_fixed():
    spec = replace(BOX, achieved_entries=(Entry((), (4,), indices=(3, 0)),), fixed_goal=(0.5, 2.0))
    assert lists(spec.flatten([[1, 2, 3, 4]])) == [[[1, 2, 3, 4]], [[4, 1]], [[0.5, 2]]]


def test_the_state_does_not_share_memory_with_the_observation():
    reused = np.zeros(4)
    assert not np.shares_memory(BOX.flatten(reused, np.float64).observation, reused)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"observation": observation()["observation"]}, r"observation\['achieved_goal'\] is missing"),
        (np.zeros(5), r"\['joints'\] is missing"),
        (observation(joints=[1, 2]), r"\['joints'\] has shape \(2,\). Expected \(2, 1\)"),
        (observation(desired=["far"]), r"\['desired_goal'\] must be an array of numbers"),
        (observation(gear=0), r"\['gear'\] lies outside"),
        (observation(desired=[[1], [2]]), "different batch shapes"),
    ],
)
def test_a_wrong_observation_is_named(given, message):
    with pytest.raises(InputError, match=message):
        SPEC.flatten(given)


def test_actions_take_the_environments_bounds_shape_and_dtype():
    scaled = SPEC.scale(np.array([[-1, 1], [0.5, 0], [7, -7]], np.float32))
    assert scaled.tolist() == [[[10, 0]], [[25, -0.5]], [[30, -1]]]
    assert scaled.dtype == np.float64
    assert SPEC.unscale(scaled).tolist() == [[-1, 1], [0.5, 0], [1, -1]]
    assert SPEC.unscale(SPEC.scale(np.array([0.5, 0]))).tolist() == [0.5, 0]


def test_misshapen_and_nan_actions_are_refused():
    with pytest.raises(InputError, match=r"\(3, 2\), not \(2,\)"):
        SPEC.check_actions(np.zeros(2), 3)
    with pytest.raises(RunError, match="NaN"):
        SPEC.check_actions(np.array([[0, np.nan]]), 1)


def test_a_spec_survives_json():
    assert EnvSpec.from_dict(json.loads(json.dumps(SPEC.to_dict()))) == SPEC


def test_a_spec_needs_no_gymnasium():
    subprocess.run(
        [sys.executable, "-c", "import sys, herl.core.spec; assert 'gymnasium' not in sys.modules"],
        check=True,
    )
