"""Distances and rotations, batched over leading axes.

Quaternions are (w, x, y, z). Euler angles (a, b, c) stand for Rx(a) Ry(b) Rz(c), as in gymnasium-robotics.
"""

from typing import Any, TypeVar

import numpy as np

from herl.core import Array

Points = TypeVar("Points", bound=Any)
"""An array or a tensor."""


def distance(first: Array, second: Array) -> Array:
    """[...] Euclidean distances between points [..., G]."""
    difference = first - second
    # Several times faster than np.linalg.norm over a short last axis.
    return np.sqrt(np.einsum("...i,...i->...", difference, difference))


def rotation_matrix(quaternion: Array) -> Array:
    """[..., 3, 3] matrices of quaternions [..., 4] of any length. q and -q give the same matrix."""
    length = np.sqrt(np.einsum("...i,...i->...", quaternion, quaternion))
    w, x, y, z = (quaternion[..., part] / length for part in range(4))
    rows = [
        [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
    ]
    return 2 * np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def euler_angles(matrix: Array) -> Array:
    """[..., 3] angles of rotation matrices [..., 3, 3]. Where b is a right angle, a is 0."""
    cosine = np.hypot(matrix[..., 2, 2], matrix[..., 1, 2])
    angles = np.empty(matrix.shape[:-1], matrix.dtype)
    angles[..., 0] = -np.arctan2(matrix[..., 1, 2], matrix[..., 2, 2])
    angles[..., 1] = np.arctan2(matrix[..., 0, 2], cosine)
    angles[..., 2] = -np.arctan2(matrix[..., 0, 1], matrix[..., 0, 0])
    if (locked := cosine <= 4 * np.finfo(np.float64).eps).any():
        angles[..., 0] = np.where(locked, 0, angles[..., 0])
        angles[..., 2] = np.where(locked, np.arctan2(matrix[..., 1, 0], matrix[..., 1, 1]), angles[..., 2])
    return angles


def euler_quaternion(angles: Array) -> Array:
    """[..., 4] quaternions of Euler angles [..., 3]."""
    halves = np.moveaxis(angles / 2, -1, 0)
    (cos_a, cos_b, cos_c), (sin_a, sin_b, sin_c) = np.cos(halves), np.sin(halves)
    parts = [
        cos_a * cos_b * cos_c - sin_a * sin_b * sin_c,
        sin_a * cos_b * cos_c + cos_a * sin_b * sin_c,
        cos_a * sin_b * cos_c - sin_a * cos_b * sin_c,
        cos_a * cos_b * sin_c + sin_a * sin_b * cos_c,
    ]
    return np.stack(parts, axis=-1)


def embed_rotation(quaternion: Array, ignore_spin: bool = False) -> Array:
    """Map quaternions [..., 4] to points whose distance is 2 sin(angle / 2), the angle itself when small.

    With `ignore_spin`, only the direction of the body's own z axis counts: [..., 3] instead of [..., 9].
    """
    matrix = rotation_matrix(quaternion)
    return matrix[..., 2] if ignore_spin else matrix.reshape(*matrix.shape[:-2], 9) * 0.5**0.5


def effector_position(entries: Points, achieved: Points, offset: int) -> Points:
    """[..., G] the effector's position, from its `entries` of the observation. See `TaskStructure`."""
    return achieved + entries * offset if offset else entries
