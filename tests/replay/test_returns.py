import numpy as np
import pytest

from herl.replay import Episode, FunctionTask, GoalMixture, ReplayBuffer, State
from tests.replay.worlds import filled, line_task, reached, walk


def outcomes(episode, goal, task, n_step=1):
    """(reward, discount, step of the next state) of each row under one goal, with gamma 0.5."""
    goals = GoalMixture(original=1)
    if goal is not None:
        goals = GoalMixture(custom=1, strategy=lambda _, rows, random: np.tile([goal, 0], (len(rows.ids), 1)))
    batch = ReplayBuffer(10, task, gamma=0.5, n_step=n_step, goals=goals).expand(episode, copies=1)
    return list(zip(batch.reward[0], batch.discount[0], batch.next_state.observation[0, :, 1], strict=True))


TIMED_OUT = walk([0, 1, 2, 3])
SUCCEEDED = walk([0, 1, 2, 3], goal=3, terminated=True)
CRASHED = walk([0, 1, 2, 3], terminated=True)
PENALIZED = walk([0, 1, 2, 3], reward=np.array([-1.25, -1.5, -1]))


@pytest.mark.parametrize(
    ("episode", "goal", "ends_on_success", "n_step", "expected"),
    [
        pytest.param(TIMED_OUT, None, True, 1, [(-1, 0.5, 1), (-1, 0.5, 2), (-1, 0.5, 3)], id="time limit"),
        pytest.param(TIMED_OUT, 2, True, 1, [(-1, 0.5, 1), (0, 0, 2), (-1, 0.5, 3)], id="new success ends"),
        pytest.param(SUCCEEDED, None, True, 1, [(-1, 0.5, 1), (-1, 0.5, 2), (0, 0, 3)], id="own success"),
        pytest.param(SUCCEEDED, 7, True, 1, [(-1, 0.5, 1), (-1, 0.5, 2), (-1, 0.5, 3)], id="old success"),
        pytest.param(CRASHED, 1, False, 1, [(0, 0.5, 1), (-1, 0.5, 2), (-1, 0, 3)], id="crash"),
        pytest.param(PENALIZED, 2, False, 1, [(-1.25, 0.5, 1), (-0.5, 0.5, 2), (-1, 0.5, 3)], id="penalty"),
        pytest.param(
            TIMED_OUT, 2, False, 3, [(-1.25, 0.125, 3), (-0.5, 0.25, 3), (-1, 0.5, 3)], id="3 steps"
        ),
        pytest.param(TIMED_OUT, 2, True, 3, [(-1, 0, 2), (0, 0, 2), (-1, 0.5, 3)], id="3 steps to success"),
        pytest.param(
            CRASHED, 7, False, 2, [(-1.5, 0.25, 2), (-1.5, 0, 3), (-1, 0, 3)], id="2 steps to crash"
        ),
    ],
)
def test_reward_and_termination_are_recomputed(episode, goal, ends_on_success, n_step, expected):
    assert outcomes(episode, goal, line_task(ends_on_success), n_step) == expected


def test_a_moving_goal_is_followed_step_by_step():
    buffer = filled([], gamma=0.5, n_step=2, goals=GoalMixture(original=1))
    batch = buffer.expand(walk([0, 1, 2, 3], goal=[1, 5, 3, 8]), copies=1)
    assert batch.reward.tolist() == [[-0.5, -1, 0]]
    assert batch.state.desired_goal[0, :, 0].tolist() == [1, 5, 3]
    assert batch.next_state.desired_goal[0, :, 0].tolist() == [3, 8, 8]


def test_the_reward_function_gets_each_rows_extras():
    task = FunctionTask(lambda achieved, goal, extras: reached(achieved, goal) * extras["prize"])
    episode = walk([0, 1, 1], reward=np.zeros(2), extras={"prize": np.array([4, 6])})
    assert outcomes(episode, 1, task, n_step=2) == [(7, 0.25, 2), (6, 0.5, 2)]


def test_rounding_across_the_threshold_is_neither_bonus_nor_crash():
    def near(achieved, goal, extras):
        return np.abs(achieved - goal)[:, 0] < 0.05

    achieved, desired = np.array([[0.0], [0.25 + 1e-10]]), np.full((2, 1), 0.3)
    states = State(*(values.astype(np.float32) for values in (achieved, achieved, desired)))
    assert near(achieved, desired, {})[1]
    assert not near(*states[1:], {})[1]
    task = FunctionTask(lambda *pair: near(*pair) - 1.0, near)
    far = GoalMixture(custom=1, strategy=lambda store, rows, random: store.achieved(rows.first))
    episode = Episode(states, np.zeros(1), np.zeros(1), terminated=True)
    batch = ReplayBuffer(5, task, gamma=0.5, goals=far).expand(episode, copies=1)
    assert (batch.reward.item(), batch.discount.item()) == (-1, 0.5)


def test_the_rewarded_share_is_averaged_between_reports():
    buffer = filled([4], goals=GoalMixture(final=1))
    shares = [(buffer.sample(100).reward == 0).mean() for _ in range(3)]
    assert buffer.metrics() == pytest.approx({"replay/rewarded_share": np.mean(shares), "replay/rows": 4})
    assert buffer.metrics() == {"replay/rows": 4}


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_shaping_pays_for_the_distance_gained_and_a_longer_return_is_the_discounted_sum(dtype):
    achieved = np.array([[1, 0], [4, 0], [3, 0], [8, 0]], dtype)
    episode = Episode(State(achieved, achieved, np.array([[9, 0]] * 4, dtype)), np.zeros((3, 1)), -np.ones(3))
    task = FunctionTask(lambda achieved, goal, extras: -np.ones(len(goal)))
    single, triple = (
        ReplayBuffer(10, task, gamma=0.5, n_step=n_step, shaping=2, goals=GoalMixture(original=1))
        .expand(episode, copies=1)
        .reward[0]
        for n_step in (1, 3)
    )
    assert single.tolist() == [-1 + 6, -1 - 2, -1 + 10]
    assert triple.tolist() == [single[start:] @ 0.5 ** np.arange(3 - start) for start in range(3)]


def test_a_crash_gains_nothing_by_shaping():
    buffer = ReplayBuffer(10, line_task(), shaping=2, goals=GoalMixture(final=1))
    assert buffer.expand(CRASHED, copies=1).reward[0].tolist() == [1, 1, 0]
