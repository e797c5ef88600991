import numpy as np
import pytest

from herl.core.types import Episode, State
from herl.evaluation.diagnosis import explain_failures, outcome_of
from herl.tasks.geometric import PoseTask, PositionTask

GOAL = np.array([1.0, 0, 1])


def outcome(*corners, goal=GOAL, terminated=False):
    """An episode whose achieved goal rests at the origin, and then glides through the corners."""
    corners = np.array([[0, 0, 0], [0, 0, 0], *corners], float)
    times = np.linspace(0, len(corners) - 1, 10 * len(corners))
    path = np.transpose([np.interp(times, range(len(corners)), each) for each in corners.T])
    actions = np.resize([[0.0, 0], [0.5, 0.1]], (len(path) - 1, 2))
    episode = Episode(State(path, path, np.tile(goal, (len(path), 1))), actions, actions[:, 0], terminated)
    is_there = np.linalg.norm(path - goal, axis=1) < 0.1
    statistics = {"success": float(is_there[-1]), "ever_success": is_there.any(), "return": 0}
    return outcome_of(7, episode, statistics, PositionTask(0.1))


@pytest.mark.parametrize(
    ("kind", "corners"),
    [
        ("success", [GOAL]),
        ("arrived and left", [GOAL, [2, 0, 1]]),
        ("never touched", [[0.01, 0, 0]]),
        ("dropped", [[0.5, 0, 0.6], [0.5, 0, 0]]),
        ("too slow", [GOAL / 2]),
        ("stopped short", [[1, 0, 0], [1, 0, 0]]),
    ],
)
def test_kinds(kind, corners):
    assert outcome(*corners).kind == kind


@pytest.mark.parametrize(("height", "kind"), [(-0.19, "dropped"), (0.03, "stopped short")])
def test_a_pen_on_the_floor_was_dropped_and_one_that_hangs_from_the_fingers_was_not(height, kind):
    start, end = [1, 0.9, 0.15, 1, 0, 0, 0], [1, 0.9, height, 0.8, 0.6, 0, 0]
    path, goals = np.array([start, *[end] * 9]), np.tile([1, 0.9, 0.15, 0, 1, 0, 0], (10, 1))
    episode = Episode(State(path, path, goals), np.zeros((9, 2)), np.zeros(9), False)
    task = PoseTask(0.05, 0.1, ignore_position=True, ignore_spin=True)
    failed = {"success": 0, "ever_success": 0, "return": 0}
    assert outcome_of(7, episode, failed, task).kind == kind
    passed = outcome_of(7, episode, failed | {"ever_success": 1}, task)
    assert passed.kind == ("dropped" if kind == "dropped" else "arrived and left")
    # Seven numbers that are no pose, such as an arm's joints, have no height.
    assert outcome_of(7, episode, failed, PositionTask(0.1)).kind != "dropped"


def test_a_crash_and_the_change_of_the_action():
    crash = outcome(GOAL / 2, terminated=True)
    assert (crash.kind, crash.change, crash.seed) == ("crashed", 0.5, 7)


def test_the_goals_in_the_air_are_named():
    goals = np.random.default_rng(0).uniform(1, 2, (60, 3)) * np.resize([[1, 1, 0], [1, 1, 1]], (60, 3))
    counts, split, _ = explain_failures([outcome(*[goal * [1, 1, 0]] * 2, goal=goal) for goal in goals])
    assert counts == "The failures among 60 episodes: 30 stopped short."
    assert split.startswith("For goals in the air")
    assert split.endswith("0 of 30 succeed. Of the others, 30 of 30 do.")


def test_failures_by_chance_get_no_split():
    random = np.random.default_rng(0)
    goals = random.uniform(1, 2, (200, 3))
    lines = explain_failures([outcome(goal * random.integers(2), goal=goal) for goal in goals])
    assert [line.split()[0] for line in lines] == ["The", "What"]


def test_a_few_failures_get_no_split_even_where_they_lie_together():
    goals = np.linspace(1, 2, 200)[:, None] * np.ones(3)
    lines = explain_failures([outcome(goal * (goal[0] < 1.99), goal=goal) for goal in goals])
    assert [line.split()[0] for line in lines] == ["The", "What"]
