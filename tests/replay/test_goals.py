import dataclasses

import numpy as np
import pytest

import herl
from herl.errors import InputError
from herl.replay import FlatObservations, GoalMixture, ReplayBuffer
from tests.replay.worlds import assert_frequencies, filled, line_task, walk


def test_future_goals_stay_inside_their_episode_after_many_wraps():
    random, buffer = np.random.default_rng(0), filled([], capacity=37, goals=GoalMixture(future=1))
    for number in range(300):
        buffer.add_episode(walk(np.arange(random.integers(2, 14)), number=number))
        state = buffer.sample(40).state
        assert (state.desired_goal[:, 1] == state.observation[:, 0]).all()
        assert (state.desired_goal[:, 0] > state.observation[:, 1]).all()
    assert buffer.ids.start > 40 * 37


@pytest.mark.parametrize(
    ("strategy", "weights"), [("future", [0, 0, 1, 1, 1]), ("final", [0, 0, 0, 0, 1]), ("episode", [1] * 5)]
)
def test_a_strategy_is_uniform_over_its_states(strategy, weights):
    batch = filled([2, 4, 2], goals=GoalMixture(**{strategy: 1})).sample(20_000)
    goals = batch.state.desired_goal[batch.ids == 3]
    assert set(goals[:, 1]) == {1}
    assert_frequencies(goals[:, 0], weights)


def test_past_desired_goals_come_from_every_stored_episode():
    batch = filled([3] * 5, capacity=9, goals=GoalMixture(desired=1)).sample(3000)
    assert_frequencies(-1 - batch.state.desired_goal[:, 1], [0, 0, 1, 1, 1])


def test_strategies_are_mixed_by_weight_and_may_be_any_callable():
    def before_the_start(store, rows, random):
        return store.achieved(rows.first) - [1, 0]

    goals = GoalMixture(original=1, final=2, custom=5, strategy=before_the_start)
    positions = filled([3], goals=goals).sample(5000).state.desired_goal[:, 0]
    assert_frequencies(np.searchsorted([-1, 3, 99], positions), [5, 2, 1])


@pytest.mark.parametrize("k", [0, 1, 4])
def test_replay_k_is_the_ratio_of_relabelled_to_original_rows(k):
    goals = filled([3], goals=GoalMixture(future=0.3, final=0.3, replay_k=k)).sample(5000).state.desired_goal
    assert_frequencies(goals[:, 0] != 99, [1, k])


@pytest.mark.parametrize("naming", [{"task_key": "maze"}, {"task_of": lambda each: each.extras["maze"][0]}])
def test_task_goals_come_from_all_episodes_of_that_task_once_there_are_enough(naming):
    buffer = filled([], capacity=6, goals=GoalMixture(task=1, min_pool_size=7, **naming))
    for number, maze in enumerate("aabba"):
        buffer.add_episode(walk([0, 1, 2], number=number, extras={"maze": np.array([maze] * 2)}))
    state = buffer.sample(6000).state
    own, (position, source) = state.observation[:, 0], state.desired_goal.T
    assert_frequencies(source[own == 4], [1, 1, 0, 0, 1])
    assert_frequencies(position[own == 4], [1, 1, 1])
    assert (source == own)[own != 4].all()


def test_buffers_can_share_task_pools():
    first, second = (GoalMixture(task=1, min_pool_size=1) for _ in range(2))
    filled([3], goals=first)
    second.share_pools(first)
    buffer = filled([], goals=second)
    buffer.add_episode(walk([0, 1], number=1))
    assert_frequencies(buffer.sample(3000).state.desired_goal[:, 1], [4, 2])


def test_a_missing_task_key_is_named():
    with pytest.raises(InputError, match="task_key 'maze'"):
        filled([3], goals=GoalMixture(task=1, task_key="maze"))


def test_jitter_fills_a_ball_around_relabelled_goals_before_rewards_are_computed():
    batch = filled([1], goals=GoalMixture(original=1, final=1, jitter=2)).sample(8000)
    goals = batch.state.desired_goal
    original = (goals == [99, -1]).all(axis=1)
    assert_frequencies(original, [1, 1])
    assert_frequencies(np.linalg.norm(goals[~original] - [1, 0], axis=1) * 2, [1, 3, 5, 7])
    np.testing.assert_array_equal(batch.reward == 0, np.abs(goals[:, 0] - 1) < 0.5)


def test_the_second_goal_is_independent_and_has_its_own_reward():
    batch = filled([2], goals=GoalMixture(episode=1), second_goals=GoalMixture(episode=1)).sample(500, 8)
    first, second = batch.state.desired_goal[..., 0], batch.second.state.desired_goal[..., 0]
    assert_frequencies(3 * first + second, [1] * 9)
    np.testing.assert_array_equal(batch.second.state.observation, batch.state.observation)
    np.testing.assert_array_equal(batch.second.reward == 0, second == batch.ids + 1)


def test_an_episode_expands_into_relabelled_copies():
    buffer = filled([], goals=GoalMixture(final=1))
    whole = buffer.expand(walk([0, 1, 2, 3]), copies=2)
    assert whole.reward.tolist() == [[-1, -1, 0]] * 2
    some = buffer.expand(walk([4, 5, 6, 7]), copies=40, rows=2)
    assert set(map(tuple, some.state.observation[..., 1])) == {(0, 1), (0, 2), (1, 2)}
    assert (some.state.desired_goal[..., 0] == 7).all()


def test_more_steps_than_an_episode_has_are_drawn_with_replacement():
    batch = filled([3]).expand(walk(np.arange(5)), copies=3, rows=16)
    assert (batch.reward.shape, set(batch.ids.ravel())) == ((3, 16), {3, 4, 5, 6})


def test_a_transform_sees_the_ends_of_each_episode():
    def add_span(batch, first, last):
        return dataclasses.replace(batch, reward=last.achieved_goal[..., 0] - first.achieved_goal[..., 0])

    buffer = ReplayBuffer(10, line_task(), transform=add_span)
    buffer.add_episodes([walk([1, 0, 4]), walk([2, 7])])
    batch = buffer.sample(10, 2)
    np.testing.assert_array_equal(batch.reward, np.where(batch.ids < 2, 3, 5))


def test_flat_observations_are_relabelled_in_place_of_their_goal():
    layout = FlatObservations(to_goal=lambda observation: observation[..., :1], goal_entries=[1])
    buffer = filled([], goals=GoalMixture(final=1))
    buffer.add(layout.split([3.0, 9.0, 0.5]), 0, -1, layout.split([4.0, 9.0, 0.25]), truncated=True)
    batch = buffer.sample(1)
    assert layout.merge(batch.state).tolist() == [[3, 4, 0.5]]
    assert layout.merge(batch.next_state).tolist() == [[4, 4, 0.25]]


def test_a_goal_given_beside_a_flat_observation_is_appended():
    layout = FlatObservations(to_goal=lambda observation: 2 * observation[..., 1:])
    state = layout.split([1, 2], goal=[7])
    assert (state.achieved_goal.tolist(), layout.merge(state).tolist()) == ([4], [1, 2, 7])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "sum to zero"),
        ({"future": -1, "final": 2}, "future must be at least 0"),
        ({"future": np.nan}, "future must be at least 0"),
        ({"future": np.inf}, "future must be at most"),
        ({"replay_k": 4}, "needs a strategy"),
        ({"custom": 1}, "together"),
    ],
)
def test_a_senseless_mixture_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        GoalMixture(**options)


def test_geometric_goals_halve_with_each_step_and_end_with_the_episode():
    batch = filled([2, 4, 2], goals=GoalMixture(geometric=1, horizon=2)).sample(20_000)
    goals = batch.state.desired_goal[batch.ids == 2]
    assert set(goals[:, 1]) == {1}
    assert_frequencies(goals[:, 0], [0, 4, 2, 1, 1])


def test_partway_goals_lie_on_the_line_to_any_episodes_goal_at_a_log_uniform_share():
    state = filled([3, 3], goals=GoalMixture(partway=1)).sample(20_000).state
    way, (position, number) = state.desired_goal - state.achieved_goal, state.achieved_goal.T
    share = way[:, 0] / (99 - position)
    assert_frequencies(4 * np.log(share) / np.log(0.03), [1, 1, 1, 1])
    source = -1 - (number + way[:, 1] / share)
    np.testing.assert_allclose(source, source.round(), atol=1e-3)
    assert_frequencies(source.round(), [1, 1])


def test_the_actor_has_goals_of_its_own():
    buffer = filled([1, 3], goals=GoalMixture(random=1), actor_goals=GoalMixture(final=1))
    assert_frequencies(buffer.sample(3000).state.desired_goal[:, 0], [2, 2, 1, 1])
    state = buffer.sample(50, channel="actor").state
    np.testing.assert_array_equal(state.desired_goal[:, 0], 1 + 2 * state.observation[:, 0])


def test_a_strategy_that_is_misused_is_refused():
    with pytest.raises(InputError, match="must be a function"):
        GoalMixture(custom=1, strategy="future")
    with pytest.raises(InputError, match=r"gave shape \(2,\), not \(4, 2\)"):
        filled([3], goals=GoalMixture(custom=1, strategy=lambda store, rows, random: [0, 0])).sample(4)


@pytest.mark.parametrize(("weights", "expected"), [({"final": 1}, [3, -5, 3]), ({"original": 1}, [99] * 3)])
def test_a_source_replaces_the_goals_that_it_picks_if_the_mixture_relabels(weights, expected):
    goals = GoalMixture(**weights)
    goals.source = lambda count, random: (np.array([1]), np.array([[-5, 0]]))
    assert filled([3], goals=goals).sample(3).state.desired_goal[:, 0].tolist() == expected


STEPS_GIVEN = set()


def shortly(store, rows, random, steps=5):
    """The example of docs/extending.md, which also notes its setting."""
    STEPS_GIVEN.add(steps)
    later = rows.state + random.integers(1, steps + 1, len(rows.ids))
    return store.achieved(np.minimum(later, rows.final))


def test_a_strategy_is_named_on_the_command_line_or_passed_to_train(train, toy, tmp_path):
    named = f"goals.strategy={{_target_:{__name__}.shortly,_partial_:true,steps:3}}"
    train(*toy, "total_steps=160", "goals.custom=1", named)
    goals = {"custom": 1, "strategy": shortly}
    herl.train(overrides=[*toy, "total_steps=160"], goals=goals, run_dir=tmp_path / "passed")
    assert sorted(STEPS_GIVEN) == [3, 5]
