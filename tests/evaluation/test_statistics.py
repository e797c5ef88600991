import numpy as np
import pytest

from herl.core.types import State, Step
from herl.evaluation.statistics import EpisodeStatistics, means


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
