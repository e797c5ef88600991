"""The archive, on goals along a line. The radius is 1, so a landmark is near within 1.5."""

import numpy as np
import pytest

from herl.extensions.curriculum import FrontierMap
from herl.extensions.curriculum import frontier as curriculum
from herl.extensions.curriculum.frontier import Attempt, Frontier
from herl.tasks.geometric import PositionTask
from herl.training.logging.tensorboard import BLUE, ORANGE

FAR, DRAWS = 28.0, 20_000


def frontier_after(*episodes, unit=1.0, tolerance=None):
    """Each episode is the goals that it achieved, and the one that it pursued."""
    frontier = Frontier()
    frontier.attach(PositionTask(0.1), tolerance)
    for achieved, pursued in episodes:
        goals = unit * np.array([*achieved, pursued, FAR])[:, None]
        frontier.add(Attempt(goals[:-2], goals[-2], goals[-1], pursued in achieved))
    return frontier


def shares(goals):
    values, counts = np.unique(goals, return_counts=True)
    return dict(zip(values.tolist(), counts / len(goals), strict=True))


def chosen(frontier, desired=FAR):
    start = np.zeros((DRAWS, 1))
    return shares(frontier.choose(start, start + desired, np.random.default_rng(0)))


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_landmarks_lie_a_radius_apart_and_count_episodes_in_any_unit(unit):
    frontier = frontier_after(([0, 0.5, 2, 2.5, 4], FAR), ([0, 0.1, 0.2, 2.2], 4), unit=unit)
    assert frontier.radius == pytest.approx(unit)
    assert frontier.landmarks[:, 0] / unit == pytest.approx([0, 2, 4])
    assert (frontier.visits.tolist(), frontier.pursuits.tolist()) == ([2, 2, 1], [0, 0, 1])


def test_the_radius_is_no_finer_than_the_tolerance():
    assert frontier_after(([0, 2, 4], FAR), tolerance=3).landmarks.tolist() == [[0], [4]]


def test_a_rare_landmark_is_preferred_until_pursuing_it_has_failed():
    episodes = [([0, 4], FAR), *[([0], FAR)] * 3]
    assert chosen(frontier_after(*episodes)) == pytest.approx({0: 1 / 9, 4: 8 / 9}, abs=0.01)
    failed = [([0], 4)] * 5
    odds = (9 / 6) ** 1.5
    assert chosen(frontier_after(*episodes, *failed))[4] == pytest.approx(odds / (odds + 1), abs=0.01)


def test_a_landmark_that_leads_away_from_the_goal_waits():
    odds = (28 / 30) ** 16
    expected = {-2: odds / (odds + 3), 0: 1 / (odds + 3), 2: 1 / (odds + 3), 20: 1 / (odds + 3)}
    assert chosen(frontier_after(([0, -2, 2, 20], FAR))) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("desired", "kept"), [(1.4, 9 / 34), (5.4, 1 / 26), (5.6, 0)])
def test_an_own_goal_is_kept_the_more_the_more_often_it_was_reached(desired, kept):
    frontier = frontier_after(([0, 4], FAR), ([0], FAR), ([0], FAR))
    assert chosen(frontier, desired).get(desired, 0) == pytest.approx(kept, abs=0.01)


def test_a_far_goal_is_kept_once_the_tasks_other_goals_are_within_reach():
    frontier = frontier_after(([0, 4], FAR))
    for _ in range(3):
        frontier.add(Attempt(np.array([[0.0], [4.0]]), np.array([4.0]), np.array([4.0]), arrived=True))
    usual = (1 + 3 * 25 / (4**2 + 25)) / 4
    assert chosen(frontier)[FAR] == pytest.approx(1 - usual**2, abs=0.01)


def test_a_full_archive_grows_coarser_and_still_covers_what_was_achieved(monkeypatch):
    monkeypatch.setattr(curriculum, "MOST_LANDMARKS", 5)
    frontier = frontier_after((1.1 * np.arange(9), FAR))
    assert frontier.radius == 1.25
    assert frontier.landmarks[:, 0] == pytest.approx([0, 2.2, 4.4, 6.6, 8.8])


def test_replay_gets_the_current_goals_as_far_as_episodes_left_their_own():
    random = np.random.default_rng(0)
    assert not len(frontier_after(([0, 4], FAR)).relabel(DRAWS, random)[0])
    index, goals = frontier_after(([0, 4], FAR), *[([0], 4)] * 3).relabel(DRAWS, random)
    assert len(index) / DRAWS == pytest.approx(0.4 * 3 / 4, abs=0.01)
    assert shares(goals) == pytest.approx({4: 3 / 4, FAR: 1 / 4}, abs=0.02)


def test_the_metrics():
    metrics = frontier_after(([0, 4], FAR), ([0], 4), ([0, 4], 4), ([0], 0)).metrics()
    expected = {"landmarks": 2, "radius": 1, "gap": 24, "own_goal_share": 0.25, "arrival_rate": 0.5}
    assert metrics == {f"curriculum/{name}": value for name, value in expected.items()}


def test_the_map_puts_each_kind_of_goal_where_it_is():
    image = FrontierMap(None, frontier_after(([0, 14], FAR), ([0], 14))).image()
    # Goals of one number lie on the diagonal, and a unit is 9 pixels.
    start, pursued, desired, empty = image[270, 18], image[144, 144], image[18, 270], image[18, 18]
    np.testing.assert_allclose([start, pursued, desired, empty], [[0.4] * 3, ORANGE, BLUE, [1] * 3])
