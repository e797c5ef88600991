"""The parts of a `Grip`, read from a MuJoCo model."""

from itertools import pairwise
from typing import Any

import mujoco
import numpy as np

from herl.core.types import Array
from herl.structure import Chain


def chain(model: Any, data: Any, base: int, last: int, end: Array) -> Chain:
    """The hinges between the bodies `base` and `last`, up to the point `end` [3] of the world on the latter.

    `data` has every hinge at 0, and the observation must begin with `qpos`.
    """
    joints: list[int] = []
    body = last
    while body != base:
        joints[:0] = np.flatnonzero(model.jnt_bodyid == body).tolist()
        body = model.body_parentid[body]
    frames = [
        _frame(data.xmat[base], data.xpos[base]),
        *(_frame(_with_z_along(data.xaxis[joint]), data.xanchor[joint]) for joint in joints),
        _frame(data.xmat[last], end),
    ]
    steps = [(np.linalg.inv(before) @ after)[:3].round(7) for before, after in pairwise(frames)]
    return Chain(tuple(model.jnt_qposadr[joints].tolist()), tuple(tuple(s.ravel().tolist()) for s in steps))


def rounded_box(geom: Any) -> tuple[tuple[float, ...], float]:
    """The half sizes of a box and the thickness of a skin that make up a geom, or nearly so for an egg."""
    size, kind = geom.size.tolist(), geom.type[0]
    if kind == mujoco.mjtGeom.mjGEOM_BOX:
        return tuple(size), 0.0
    if kind == mujoco.mjtGeom.mjGEOM_ELLIPSOID:
        return tuple(each - min(size) for each in size), min(size)
    return (0.0, 0.0, size[1]), size[0]


def _with_z_along(axis: Array) -> Array:
    quaternion, matrix = np.zeros(4), np.zeros(9)
    mujoco.mju_quatZ2Vec(quaternion, axis)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix


def _frame(rotation: Array, origin: Array) -> Array:
    frame = np.eye(4)
    frame[:3, :3], frame[:3, 3] = rotation.reshape(3, 3), origin
    return frame
