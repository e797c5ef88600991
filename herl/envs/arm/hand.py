"""Measuring an arm's gripper, or its bare end, by opening and closing it in a simulation."""

from collections.abc import Sequence
from copy import copy
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from herl.core import Array, require
from herl.envs.arm import anatomy
from herl.envs.arm.anatomy import Anatomy, control_for, pose_of, posed
from herl.structure import Arm

OPENINGS = 25
"""At how many openings a gripper is measured."""
CLEARANCE = 0.2
"""The least distance between the fingertips and the table, as a share of the object's size."""


class Fit(NamedTuple):
    """How a hand handles an object of some `size`."""

    size: float
    frame: Array
    """[4, 4] the tool's frame in that of the hand."""
    opening: int
    """The index of the opening with which it comes to the object."""
    clearance: float
    """The least height of the tool's point above the table."""
    radius: float
    """How far the closed tool extends to the side, at the height of the object."""


class Hand:
    """The end of an arm that has its servos. Places are in the frame of the body `arm.hand`.

    Attributes:
        pointing: [3] the direction from the wrist to the fingertips.
        controls: [2, F] the controls of the fingers' `servos` that close the gripper, and that open it fully.
        states: The simulation at each opening, from closed to open.
        tips: [OPENINGS, T, 3] where each of the T fingertips takes the point at which they meet when closed.
        gaps: [OPENINGS] the distance between the fingertips.
    """

    def __init__(self, arm: Anatomy) -> None:
        self.arm, self.servos, self._model = arm, arm.servos(arm.fingers), copy(arm.model)
        model, disabled = self._model, mujoco.mjtDisableBit
        model.opt.disableflags |= disabled.mjDSBL_CONTACT | disabled.mjDSBL_GRAVITY
        self.geoms, name = anatomy.colliding_geoms(model, arm.hand), model.body(arm.hand).name
        require(self.geoms, f"The arm's last body, {name}, has no shape that collides. Add one to the file.")
        wrist, axis = model.jnt_pos[arm.joints[-1]], model.jnt_axis[arm.joints[-1]]
        outwards = self._points(posed(model))[0].mean(0) - wrist
        outwards /= np.linalg.norm(outwards)
        self.pointing = axis * np.sign(axis @ outwards) if abs(axis @ outwards) > 0.5 else outwards

        ends = [control_for(model, each, anatomy.servo_range(model, each)) for each in self.servos]
        self.controls = np.reshape(ends, (-1, 2)).T.copy()
        for finger, pair in enumerate(ends):
            # A finger closes at the end of its range at which the hand is narrower.
            trials = np.tile(self.controls.mean(0), (2, 1))
            trials[:, finger] = pair
            widths = [self._distances(self._points(self._settle(each))[0], wrist).mean() for each in trials]
            self.controls[:, finger] = pair[np.argsort(widths)]
        self.states = list(map(self._settle, np.linspace(self.controls[0], self.controls[1], OPENINGS)))

        points, bodies = self._points(self.states[0])
        is_tip = points @ self.pointing > (points @ self.pointing).max() - 0.02 * arm.reach
        tips = {body: points[is_tip & (bodies == body)] for body in np.unique(bodies[is_tip]).tolist()}
        meeting = [*np.mean([(each.min(0) + each.max(0)) / 2 for each in tips.values()], axis=0), 1]
        hands = np.array([[pose_of(data, arm.hand)] for data in self.states])
        poses = np.linalg.solve(hands, [[pose_of(data, body) for body in tips] for data in self.states])
        self.tips = (poses @ np.linalg.inv(poses[0]) @ meeting)[..., :3]
        self.gaps = np.linalg.norm(self.tips[:, :, None] - self.tips[:, None], axis=-1).max((1, 2))
        self.can_grasp = bool(self.gaps.max() > 0.01 * arm.reach)

    def fit(self, size: float, grasps: bool, point: Array | None = None) -> Fit:
        """To grasp, the hand opens to twice the object's size if it can. Otherwise it stays closed.

        Unless the tool's `point` [3] is given, it lies between the fingertips, a third of `size` behind them.
        """
        wide = int(np.argmax(self.gaps >= min(2 * size, self.gaps.max())))
        opening = wide if grasps else 0
        clouds = [self._points(data)[0] for data in self.states[: opening + 1]]
        depth, middle = max((each @ self.pointing).max() for each in clouds), self.tips[opening].mean(0)
        if point is None:
            point = middle + (depth - size / 3 - middle @ self.pointing) * self.pointing
        closing = self.tips[wide, -1] - self.tips[wide, 0] if self.can_grasp else None
        closed = clouds[0] @ self.pointing
        radius = self._distances(clouds[0][closed > closed.max() - size], self.tips[0, 0]).max()
        clearance = depth - point @ self.pointing + CLEARANCE * size
        return Fit(size, anatomy.frame_at(point, self.pointing, closing), opening, clearance, radius)

    def describe(self, fit: Fit, indices: Sequence[int], places: Array, table: float, seconds: float) -> Arm:
        """The arm, whose angles are observed at `indices`, with room for the starts and goals [N, 3]."""
        margin = 2.5 * fit.size + (0 if fit.opening else fit.radius)
        low, high = places.min(0) - margin, places.max(0) + margin
        low[2], high[2] = table + fit.clearance, max(places[:, 2].max(), table + 3 * fit.size) + fit.size / 2
        fingers = [self._model.jnt_qposadr[each] for each in self.arm.fingers if self.arm.servos([each])]
        gripper = [float(self.states[at].qpos[fingers[0]]) for at in (0, fit.opening) if fit.opening]
        chain, box = self.arm.chain(fit.frame, indices), (tuple(low.tolist()), tuple(high.tolist()))
        return Arm(chain, *box, fit.size, seconds, float(fit.radius), tuple(gripper))

    def _settle(self, controls: Array) -> mujoco.MjData:
        data, servos = posed(self._model), self.arm.servos(self.arm.joints)
        data.qpos[self._model.jnt_qposadr[self.arm.joints]] = middle = self.arm.limits.mean(0)
        data.ctrl[servos], data.ctrl[self.servos] = control_for(self._model, servos, middle), controls
        mujoco.mj_step(self._model, data, round(1.5 / self._model.opt.timestep))
        return data

    def _points(self, data: mujoco.MjData) -> tuple[Array, Array]:
        """The corners [P, 3] of the hand's shapes, and the moving body [P] that each belongs to."""
        model, hand, points, bodies = self._model, pose_of(data, self.arm.hand), [], []
        for geom in self.geoms:
            centre, half = model.geom_aabb[geom].reshape(2, 3)
            corners = centre + half * np.array(list(product((-1, 1), repeat=3)))
            if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
                corners = anatomy.mesh_of(model, geom)[0]
            points.append(corners @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
            bodies += [model.body_weldid[model.geom_bodyid[geom]]] * len(corners)
        return (np.concatenate(points) - hand[:3, 3]) @ hand[:3, :3], np.array(bodies)

    def _distances(self, points: Array, origin: Array) -> Array:
        """[P] how far points lie from the line along which the hand points."""
        return np.linalg.norm(np.cross(points - origin, self.pointing), axis=1)
