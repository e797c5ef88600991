import pytest
import torch

from herl.agents import Inputs

OBSERVATION, ACHIEVED, GOAL = (
    torch.tensor([1.0, 2.0, 9.0]),
    torch.tensor([1.0, 3.0]),
    torch.tensor([4.0, 7.0]),
)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"goal": "absolute"}, [1, 2, 9, 4, 7]),
        ({"goal": "both", "achieved_goal": True}, [1, 2, 9, 1, 3, 4, 7, 3, 4]),
        ({"goal": "relative", "drop_details": True, "direction_scale": 5}, [1, 2, 3, 4, 0.3, 0.4]),
    ],
)
def test_what_the_networks_see(settings, expected):
    inputs = Inputs(3, 2, effector=(), details=(2,), body=None, **settings)
    assert inputs.join(OBSERVATION, ACHIEVED, GOAL).tolist() == pytest.approx(expected)
    assert inputs.size == len(expected)


def test_a_relay_goal_has_its_own_slots_and_hides_the_tasks():
    inputs = Inputs(3, 2, effector=(0, 1), details=(), body=None, goal="relative")
    assert inputs.join(OBSERVATION, ACHIEVED, GOAL)[3:].tolist() == [3, 4, 0, 0, 0]
    assert inputs.join(OBSERVATION, ACHIEVED, GOAL, torch.tensor(1.0))[3:].tolist() == [0, 0, 3, 5, 1]


def test_statistics_are_those_of_all_rows_seen():
    inputs = Inputs(3, 0, (), (), None, min_deviation=0.5)
    for rows in ([[0, 5, 1]], [[4, 5, 1], [0, 5, 1], [4, 5, 1]]):
        inputs.observe(torch.tensor(rows))
    seen = inputs(torch.tensor([5.0, 6.0, 100.0]), torch.zeros(0), torch.zeros(0))
    assert seen.tolist() == pytest.approx([1.5, 2, 5])


@pytest.mark.parametrize(("offset", "gap"), [(0, [0, 1]), (1, [-1, -2]), (-1, [1, 2])])
def test_the_gap_from_an_effector_that_is_a_position_or_an_offset(offset, gap):
    inputs = Inputs(3, 2, (0, 1), (), None, effector_gap=True, effector_offset=offset)
    assert inputs.join(OBSERVATION, ACHIEVED, GOAL)[3:5].tolist() == gap


def test_details_are_damped_and_a_flat_coordinate_is_not_blown_up():
    inputs = Inputs(2, 2, (), (1,), None, goal="absolute", detail_weight=0.1, min_aspect=0.25)
    inputs.observe(torch.tensor([[-2, -0.5, -4, -0.001], [2, 0.5, 4, 0.001]]))
    assert inputs.scale.tolist() == pytest.approx([0.5, 0.2, 0.25, 1])


@pytest.mark.parametrize("unit", [1e-20, 1e-9, 1.0, 1e9])
def test_features_are_normalized_alike_in_any_unit(unit):
    """One varies, one is constant but for rounding, and one has always been 0."""
    inputs, nothing = Inputs(3, 0, (), (), None), torch.zeros(0)
    inputs.observe(unit * torch.tensor([[0, 1, 0], [4, 1 + 1e-7, 0]]))
    seen = inputs(unit * torch.tensor([5.0, 1.0, 3.0]), nothing, nothing)
    assert seen.tolist() == pytest.approx([1.5, 0, 0], abs=0.2)
