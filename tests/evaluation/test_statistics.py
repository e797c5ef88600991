import numpy as np
import pytest

from herl.core.types import State, Step
from herl.envs import describe, make_vector_env
from herl.evaluation.rollout import score
from herl.evaluation.statistics import EpisodeStatistics, means, wilson_interval


def test_an_episodes_statistics_by_hand():
    statistics, no = EpisodeStatistics(2), np.zeros(2, bool)
    states = [State(None, np.array([[0.0], [place]]), np.ones((2, 1))) for place in (0, 0.2, 0.2, 0.2)]
    steps = [([0, 1], [2, np.nan], no), ([0, 0], [4, 7], ~no), ([1, 0], [9, 9], np.array([True, False]))]
    ended = []
    for index, (success, force, over) in enumerate(steps):
        reached, success = states[index + 1], np.array(success, float)
        step = Step(reached, reached, success - 1, no, over, success, info={"force": np.array(force)})
        ended += statistics.add(states[index], step).values()
    names = ("success", "ever_success", "return", "goal_moved", "info/force", "final_info/force")
    assert [[each[name] for name in names] for each in ended] == [
        [0, 0, -2, False, 3, 4],
        [0, 1, -1, True, 7, 7],
        [1, 1, 0, False, 9, 9],
    ]


def test_a_mean_leaves_out_what_is_unknown():
    assert means([{"a": 1, "b": np.nan}, {"a": 2, "c": 5}]) == pytest.approx({"a": 1.5, "c": 5})


@pytest.mark.parametrize(
    ("at_goal", "goals", "crashed", "success"),
    [
        pytest.param("0100", "00111", False, 1, id="a new goal on arrival"),
        pytest.param("0100", "00011", False, 1, id="shown a step later"),
        pytest.param("1110111100", "00011112222", False, 1, id="goal after goal, each held for a while"),
        pytest.param("0100", "00111", True, 0, id="a crash on the next errand"),
        pytest.param("0100", "00000", False, 0, id="arrived and left"),
        pytest.param("0100", "01234", False, 0, id="a goal that moves by itself"),
        pytest.param("011100", "0000011", False, 0, id="a goal that jumps once, at a set time"),
    ],
)
def test_reaching_a_goal_that_is_then_replaced_is_a_success(at_goal, goals, crashed, success):
    statistics = EpisodeStatistics(1)
    states = [State(None, np.zeros((1, 1)), np.full((1, 1), float(goal))) for goal in goals]
    for before, after, flag in zip(states, states[1:], at_goal, strict=False):
        over = np.array([after is states[-1]])
        step = Step(after, after, np.zeros(1), over & crashed, over, np.array([float(flag)]))
        ended = statistics.add(before, step)
    assert ended[0]["success"] == success


def test_a_script_that_reaches_goal_after_goal_in_the_stock_maze_succeeds():
    class Steers:
        def fresh(self):
            return self

        def act(self, state):
            return np.clip(10 * (state.desired_goal - state.achieved_goal) - state.observation[:, 2:], -1, 1)

    description = describe("PointMaze_Open-v3", {"reset_target": True})
    result = score(Steers(), make_vector_env(description, 2, workers=0), description.task, range(2))
    assert result.success_rate == 1
    assert result.distance.max() > 0.45


@pytest.mark.parametrize(
    ("successes", "count", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (20, 20, (0.8389, 1))],
)
def test_the_interval_is_wilsons(successes, count, interval):
    assert wilson_interval(successes / count, count) == pytest.approx(interval, abs=1e-4)
