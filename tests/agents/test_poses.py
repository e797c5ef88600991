from dataclasses import asdict

import numpy as np
import pytest
import torch
from gymnasium_robotics.utils import rotations
from gymnasium_robotics.utils.rotations import quat2mat

from herl.agents import Inputs
from herl.agents.poses import RADIUS, PoseInputs
from herl.errors import InputError
from herl.structure import Body


def turn(angle, axis):
    return np.array([np.cos(angle / 2), *np.sin(angle / 2) * np.array(axis) / np.linalg.norm(axis)])


def pose(quaternion, position=(0, 0, 0)):
    return torch.tensor([*position, *quaternion], dtype=torch.float32)


START, GOAL, SPIN = turn(1.1, (1, -2, 3)), turn(2.0, (3, 1, 1)), np.array([0.3, -0.5, 0.7])


@pytest.mark.parametrize("angle", [0.0, 0.05, 2.0, 5.0])
def test_the_offset_is_the_turn_in_the_worlds_frame_even_beyond_half_a_turn(angle):
    goal = rotations.quat_mul(turn(angle, (0, 3, 4)), START)
    arc, shift = PoseInputs(Body()).offsets(pose(START, (1, 1, 1)), pose(goal, (1, 2, 4)))
    assert arc.numpy() == pytest.approx(RADIUS * 4 * np.sin(angle / 4) * np.array([0, 0.6, 0.8]), abs=1e-5)
    assert shift.tolist() == [0, 1, 3]


def test_a_pens_offset_is_the_shortest_turn_of_its_axis():
    goal = rotations.quat_mul(turn(0.8, (1, 0, 0)), turn(2.5, (0, 0, 1)))
    (arc,) = PoseInputs(Body(ignore_position=True, ignore_spin=True)).offsets(pose([1, 0, 0, 0]), pose(goal))
    assert arc.numpy() == pytest.approx([RADIUS * 4 * np.sin(0.2), 0, 0], abs=1e-6)


def test_any_other_body_gives_its_rotation_matrix_and_its_spin_in_the_worlds_frame():
    (lie, spin), _ = PoseInputs(Body(spin=(0, 1, 2)))(torch.tensor(SPIN).float(), pose(START), pose(START))
    assert lie.numpy() == pytest.approx(quat2mat(START).ravel(), abs=1e-6)
    assert spin.numpy() == pytest.approx(quat2mat(START) @ SPIN, abs=1e-6)


@pytest.mark.parametrize(
    ("shape", "own_turn", "alike"),
    [
        ("cube", turn(np.pi / 2, (1, 0, 0)), True),
        ("cube", turn(2 * np.pi / 3, (1, 1, 1)), True),
        ("cube", turn(np.pi / 4, (0, 0, 1)), False),
        ("round", turn(0.7, (0, 0, 1)), True),
        ("round", turn(np.pi, (1, 0, 0)), True),
        ("round", turn(np.pi / 2, (1, 0, 0)), False),
    ],
)
def test_situations_that_are_alike_to_the_touch_give_the_same_inputs(shape, own_turn, alike):
    body = Body(orientation=(3, 4, 5, 6), spin=(0, 1, 2), shape=shape)
    inputs = Inputs(7, 7, (), (), asdict(body), goal="relative", rotations=True)

    def joined(relabelling):
        have, want = (rotations.quat_mul(each, relabelling) for each in (START, GOAL))
        observation = torch.tensor([*quat2mat(relabelling).T @ SPIN, *have]).float()
        return inputs.join(observation, pose(have), pose(want))

    assert torch.allclose(joined(turn(0, (1, 0, 0))), joined(own_turn), atol=1e-5) == alike


def test_rotations_are_refused_without_a_body():
    with pytest.raises(InputError, match="goals that are poses"):
        Inputs(3, 3, (), (), None, rotations=True)
