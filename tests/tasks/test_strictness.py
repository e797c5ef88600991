import numpy as np

from herl.tasks.geometric import PoseTask, PositionTask
from herl.tasks.task import TrainingTask

IN_HAND = np.array([0, 0, 0.15, 0, 0, 0, 0])


def tightened(task, strictness):
    return TrainingTask(task, gamma=0.9, strictness=strictness)


def test_the_edge_of_the_tolerance_earns_nothing_in_training():
    achieved = np.array([[0.07, 0], [0.1, 0], [0.13, 0]])
    assert tightened(PositionTask(0.12), 1.5).reward(achieved, np.zeros((3, 2)), {}).tolist() == [0, -1, -1]


def turned(angles, shifts=0):
    """Poses that are turned about x and shifted along it."""
    poses = np.zeros((len(angles), 7))
    poses[:, 0], poses[:, 3], poses[:, 4] = shifts, np.cos(np.array(angles) / 2), np.sin(np.array(angles) / 2)
    return poses


def test_a_pose_is_tightened_in_its_angle_and_its_position():
    stricter = tightened(PoseTask(0.01, 0.1), 2)
    achieved = turned([0.04, 0.06, 0.04, 2 * np.pi], [0.004, 0.004, 0.006, 0])
    assert stricter.reward(achieved, turned([0] * 4), {}).tolist() == [0, -1, -1, -1]


def test_a_pen_reaches_its_own_pose_in_training_whatever_the_sign():
    pen, pose = PoseTask(0.05, 0.1, ignore_position=True, ignore_spin=True), IN_HAND - turned([0.5])
    assert (pen.reward(pose, pose, {}), tightened(pen, 1.2).reward(pose, pose, {})) == (-1, 0)


def test_a_dropped_pen_earns_nothing_in_training_but_keeps_its_stock_success():
    pen = PoseTask(0.05, 0.1, ignore_position=True, ignore_spin=True)
    poses = turned([0.5] * 3)
    poses[:, 2] = 0.15, 0.05, 0.03
    assert tightened(pen, 1).reward(poses, poses, {}).tolist() == [0, 0, -1]
    assert pen.success(poses, poses).all()


def test_the_way_to_a_pose_follows_the_arc_and_goes_the_long_way_where_the_sign_demands_it():
    stricter = tightened(PoseTask(0.01, 0.1), 2)
    way = stricter.distance(turned([1, 3, 5], [0.02, 0, 0]), turned([0] * 3))
    np.testing.assert_allclose(way, [0.12, 0.3, 0.5])


def test_the_way_to_a_pens_pose_shrinks_evenly_as_it_swings_past_the_x_axis():
    yaws = np.array([0, 1, 1.5, 1.7, 3.0])
    cosine, sine = np.cos(yaws / 2), np.sin(yaws / 2)
    # A pen that lies along y, and is then turned about z.
    poses = np.column_stack([np.zeros((5, 3)), cosine, cosine, sine, sine]) * 0.5**0.5
    pen = PoseTask(0.05, 0.1, ignore_position=True, ignore_spin=True)
    np.testing.assert_allclose(pen.distance(poses, poses[[-1] * 5]), 0.5 * (3 - yaws), atol=1e-6)
