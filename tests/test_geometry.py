import numpy as np
import pytest
from gymnasium_robotics.utils import rotations

from herl import geometry

QUARTER_TURN_ABOUT_Z = np.array([1.0, 0, 0, 1]) / np.sqrt(2)


def turn(angle, axis):
    return np.array([np.cos(angle / 2), *np.sin(angle / 2) * np.array(axis)])


@pytest.fixture
def quaternions():
    return np.random.default_rng(0).normal(size=(5, 40, 4))


def test_distance_is_euclidean_over_the_last_axis():
    assert geometry.distance(np.array([[3.0, 4], [1, 1]]), np.array([[0.0, 0], [1, 1]])).tolist() == [5, 0]


def test_an_embedded_rotation_is_its_matrix(quaternions):
    matrices = rotations.quat2mat(quaternions)
    np.testing.assert_allclose(geometry.embed_rotation(quaternions), matrices.reshape(5, 40, 9) / 2**0.5)
    np.testing.assert_allclose(geometry.embed_rotation(quaternions, ignore_spin=True), matrices[..., 2])


@pytest.mark.parametrize("angle", [0.1, 1.0, np.pi])
def test_embedded_rotations_are_a_chord_apart(angle):
    points = geometry.embed_rotation(np.array([turn(0.4, [0.6, 0, 0.8]), turn(0.4 + angle, [0.6, 0, 0.8])]))
    assert geometry.distance(*points) == pytest.approx(2 * np.sin(angle / 2))


def test_a_quaternion_and_its_negative_embed_alike(quaternions):
    np.testing.assert_allclose(geometry.embed_rotation(quaternions), geometry.embed_rotation(-quaternions))


def test_ignoring_spin_keeps_only_the_tilt():
    tilted = turn(0.5, [1, 0, 0])
    spun = rotations.quat_mul(tilted, QUARTER_TURN_ABOUT_Z)
    upright, tilted, spun = geometry.embed_rotation(np.array([[1, 0, 0, 0], tilted, spun]), ignore_spin=True)
    np.testing.assert_allclose(tilted, spun, atol=1e-15)
    assert geometry.distance(upright, tilted) == pytest.approx(2 * np.sin(0.25))
