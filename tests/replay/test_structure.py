"""The relay and the symmetries."""

import numpy as np
import pytest

from herl.errors import InputError
from herl.replay import CurriculumSelector, Episode, FunctionTask, GoalMixture, Relay, ReplayBuffer, State
from herl.structure import Reflection, Symmetry
from tests.replay.worlds import assert_frequencies, filled

WON_AT_ONCE = FunctionTask(
    lambda achieved, goal, _: np.full(len(goal), 5), lambda achieved, goal, _: np.ones(len(goal)), (1, 5)
)


def mirrored(symmetry, state):
    return type(state)(symmetry.observation(state.observation), *map(symmetry.goal, state[1:]))


def relay_buffer(**options):
    """The effector is at t in state t, and the object lies at 10."""
    observation = np.stack([np.zeros(4), np.arange(4)], axis=1)
    states = State(observation, np.full((4, 1), 10.0), np.full((4, 1), 20.0))
    buffer = ReplayBuffer(10, WON_AT_ONCE, gamma=0.5, goals=GoalMixture(original=1), **options)
    buffer.add_episode(Episode(states, np.zeros(3), np.full(3, 5)))
    return buffer


@pytest.mark.parametrize("selector", [lambda: None, CurriculumSelector])
def test_every_batch_has_its_share_of_goals_for_the_effector(selector):
    batch = relay_buffer(relay=Relay([1], share=0.25, future=0.6), selector=selector()).sample(400, 30)
    goals = batch.state.desired_goal[..., 0]
    assert (batch.subgoal.sum(axis=1) == 100).all()
    assert (goals[~batch.subgoal] == 20).all()
    assert (batch.state.achieved_goal == 10).all()
    assert_frequencies(np.minimum(goals[batch.subgoal & (batch.ids == 1)], 4), [0, 0, 3, 3, 4])


def test_relay_rows_have_returns_of_their_own_in_the_tasks_range():
    batch = relay_buffer(relay=Relay([1], share=0.5, tolerance=0.1), n_step=2).sample(300)
    first = batch.ids == 0
    found = zip(batch.state.desired_goal[first, 0], batch.reward[first], batch.discount[first], strict=True)
    assert set(found) == {(20, 5, 0), (1, 5.5, 0.25), (2, 3.5, 0.25), (3, 1.5, 0.25), (10, 1.5, 0.25)}


def test_a_subgoal_keeps_the_penalty_of_a_crash():
    observation, task = (
        np.zeros((2, 1)),
        FunctionTask(lambda achieved, goal, _: -np.ones(len(goal)), None, (-1, 0)),
    )
    buffer = ReplayBuffer(10, task, relay=Relay([0], share=0.5, future=1))
    states = State(observation, observation + 10, observation + 20)
    buffer.add_episode(Episode(states, np.zeros(1), np.array([-51]), terminated=True))
    batch = buffer.sample(2)
    assert (batch.subgoal.tolist(), batch.reward.tolist(), batch.discount.tolist()) == (
        [False, True],
        [-51, -50],
        [0, 0],
    )


def test_second_goals_are_never_the_relays():
    second = relay_buffer(relay=Relay([1]), second_goals=GoalMixture(original=1)).sample(8).second
    assert not second.subgoal.any()
    assert (second.state.desired_goal == 20).all()


@pytest.mark.parametrize(
    ("effector", "cause"), [([5, 6], "flat observation"), ([1], "points of as many floats")]
)
def test_an_effector_that_does_not_fit_is_refused(effector, cause):
    with pytest.raises(InputError, match=cause):
        filled([2], relay=Relay(effector))


# They do not commute, so their order shows.
SYMMETRIES = [
    Symmetry(Reflection.of(2, about=[(1, 10)]), Reflection.of(2, about=[(0, 3)]), Reflection.of(1, [0])),
    Symmetry(Reflection.of(2, [0], swap=[(0, 1)]), Reflection.of(2, swap=[(0, 1)]), Reflection.of(1)),
]


def numbers(state, next_state, action):
    return np.concatenate([*state, *next_state, action], axis=-1)


def test_each_symmetry_reflects_all_parts_of_a_random_half_of_the_rows():
    options = {name: GoalMixture(original=1) for name in ("goals", "second_goals")}
    buffer = filled([3, 3], symmetries=SYMMETRIES, **options)
    batch = buffer.sample(500, 4)
    stored = buffer.read(batch.ids)
    images = [(stored.state, stored.next_state, stored.action)]
    for each in SYMMETRIES:
        images += [
            (mirrored(each, state), mirrored(each, after), each.action(act)) for state, after, act in images
        ]
    found = numbers(batch.state, batch.next_state, batch.action)
    matches = np.array([(numbers(*image) == found).all(axis=-1) for image in images])
    assert (matches.sum(axis=0) == 1).all()
    assert_frequencies(matches.argmax(axis=0), [1, 1, 1, 1])
    np.testing.assert_array_equal(numbers(batch.second.state, batch.second.next_state, batch.action), found)


def test_symmetries_stop_after_their_updates():
    buffer = filled([3, 3], symmetries=SYMMETRIES, symmetry_updates=4, goals=GoalMixture(original=1))
    blocks = [buffer.sample(50, 2) for _ in range(3)]
    assert [np.array_equal(each.action, buffer.read(each.ids).action) for each in blocks] == [
        False,
        False,
        True,
    ]


def test_the_relay_adds_an_offset_to_the_objects_position():
    batch = relay_buffer(relay=Relay([1], share=0.5, future=1, effector_offset=-1)).sample(200)
    assert set(batch.state.desired_goal[batch.subgoal & (batch.ids == 1), 0]) == {8, 7}


def test_symmetries_of_another_task_are_refused():
    with pytest.raises(InputError, match="symmetries are for"):
        filled([2], symmetries=[Symmetry(Reflection.of(9), Reflection.of(2), Reflection.of(1))])
