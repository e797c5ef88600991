"""Distances and positions, batched over leading axes."""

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


def effector_position(entries: Points, achieved: Points, offset: int) -> Points:
    """[..., G] the effector's position, from its `entries` of the observation. See `TaskStructure`."""
    return achieved + entries * offset if offset else entries
