"""Distances and rotations, batched over leading axes. Quaternions are (w, x, y, z)."""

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


def embed_rotation(quaternion: Array, ignore_spin: bool = False) -> Array:
    """Points [..., 9] at distances of 2 sin(angle / 2), or with `ignore_spin` the body's z axis [..., 3]."""
    unit = (quaternion / distance(quaternion, 0 * quaternion)[..., None])[..., None, :]
    w, vector, axes = unit[..., :1], unit[..., 1:], np.eye(3, dtype=unit.dtype)[2 * ignore_spin :]
    turned = axes + 2 * np.cross(vector, np.cross(vector, axes) + w * axes)
    return turned[..., 0, :] if ignore_spin else turned.mT.reshape(*turned.shape[:-2], 9) * 0.5**0.5


def effector_position(entries: Points, achieved: Points, offset: int) -> Points:
    """[..., G] the effector's position, from its `entries` of the observation. See `TaskStructure`."""
    return achieved + entries * offset if offset else entries
