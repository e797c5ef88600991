"""Finding the arm in a MuJoCo model, and measuring its tool. Joints, bodies and actuators are given by id."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise, product

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from herl.core.types import Array
from herl.errors import require, suggest
from herl.structure import Chain

HINGE, SLIDE = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE
NAME_THEM = "Name the arm's joints, from the base on, with arm.joints=[FIRST,SECOND,...]."
OPENINGS = 25
"""At how many openings a gripper is measured."""


@dataclass(frozen=True)
class Anatomy:
    """The hinges of an arm from its base on, and the joints beyond them, which are the `fingers`."""

    model: mujoco.MjModel
    joints: list[int]
    fingers: list[int]

    @classmethod
    def of(cls, model: mujoco.MjModel, names: Sequence[str] | None = None) -> "Anatomy":
        """Without `names`, the arm leads to the first fork. If there is none, a short last joint is a jaw."""
        known = [model.joint(each).name for each in range(model.njnt)]
        for name in names or ():
            require(name in known, f"arm.joints names '{name}', which is no joint. {suggest(name, known)}")
        spans = np.where(model.jnt_limited, np.ptp(model.jnt_range, axis=1), np.inf)
        # A hinge that hardly turns stands for backlash.
        moving = np.flatnonzero(
            (model.jnt_type == SLIDE) | (model.jnt_type == HINGE) & (spans > 0.1)
        ).tolist()
        above = {joint: [each for each in _ancestors(model, joint) if each in moving] for joint in moving}
        chains = [[known.index(name) for name in names]] if names else []
        for root in [] if names else [joint for joint in moving if not above[joint]]:
            chain = [root]
            while len(following := [joint for joint in moving if above[joint] == chain]) == 1:
                chain += following
            is_jaw = not following and (spans[chain[-1]] < np.pi or model.jnt_type[chain[-1]] == SLIDE)
            chains += [chain[:-1] if is_jaw else chain] if len(chain) >= 3 else []
        require(
            chains, f"The file has no arm, which is a row of three or more hinges without a fork. {NAME_THEM}"
        )
        firsts = " and ".join(known[chain[0]] for chain in chains)
        require(
            len(chains) == 1, f"The file has several arms, which begin at the joints {firsts}. {NAME_THEM}"
        )
        (joints,) = chains
        for earlier, joint in zip([None, *joints], joints, strict=False):
            require(
                model.jnt_type[joint] == HINGE, f"The arm's joint {known[joint]} is no hinge. {NAME_THEM}"
            )
            is_next = earlier is None or earlier in _ancestors(model, joint)
            require(is_next, f"The joint {known[joint]} is not moved by the one before it. {NAME_THEM}")
        require(len(joints) >= 3, f"An arm needs three or more hinges. {NAME_THEM}")
        return cls(model, joints, [joint for joint in moving if joints[-1] in above[joint]])

    @property
    def hand(self) -> int:
        """The body that the last joint moves."""
        return int(self.model.jnt_bodyid[self.joints[-1]])

    @property
    def reach(self) -> float:
        """About the arm's length from its second joint on."""
        data = posed(self.model)
        end = data.subtree_com[self.hand]
        points = [*data.xanchor[self.joints[1:]], end, 2 * end - data.xanchor[self.joints[-1]]]
        return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())

    @property
    def limits(self) -> Array:
        """[2, J] the least and greatest angles that both the hinges and their servos allow."""
        return np.transpose([servo_range(self.model, each) for each in self.servos(self.joints)])

    def servos(self, joints: Sequence[int]) -> list[int]:
        actuators = {driven_joint(self.model, each): each for each in range(self.model.nu)}
        return [actuators[joint] for joint in joints if joint in actuators]

    def chain(self, tool: Array, indices: Sequence[int]) -> Chain:
        """The chain to a frame [4, 4] in the hand, whose angles the observation holds at these indices."""
        data = posed(self.model, self.joints)
        hinges = [_frame(data.xanchor[joint], data.xaxis[joint]) for joint in self.joints]
        frames = [np.eye(4), *hinges, pose_of(data, self.hand) @ tool]
        links = [np.linalg.solve(first, second)[:3].ravel().round(9) for first, second in pairwise(frames)]
        return Chain(tuple(indices), tuple(tuple(link.tolist()) for link in links))


class Hand:
    """The tool of an arm that has its servos, measured by opening it. Places are in the frame of `arm.hand`.

    Attributes:
        controls: [2, F] the controls of the fingers' servos that close the gripper, and that open it fully.
        pointing: [3] the direction from the wrist to the fingertips.
        closed: The simulation with the gripper closed.
        positions: [OPENINGS, nq] the model's positions, from closed to open.
        tips: [OPENINGS, T, 3] where each of the T fingertips takes the point at which they meet when closed.
        gaps: [OPENINGS] the distance between the fingertips.
    """

    def __init__(self, arm: Anatomy) -> None:
        self.arm, self.servos, self._model = arm, arm.servos(arm.fingers), copy(arm.model)
        self._model.opt.disableflags |= (
            mujoco.mjtDisableBit.mjDSBL_CONTACT | mujoco.mjtDisableBit.mjDSBL_GRAVITY
        )
        model, name = self._model, arm.model.body(arm.hand).name
        self._geoms = colliding_geoms(model, arm.hand)
        require(self._geoms, f"The arm's last body, {name}, has no shape that collides. Add one to the file.")
        self._wrist, axis = model.jnt_pos[arm.joints[-1]], model.jnt_axis[arm.joints[-1]]
        outwards = self._points(posed(model))[0].mean(0) - self._wrist
        outwards /= np.linalg.norm(outwards)
        self.pointing = axis * np.sign(axis @ outwards) if abs(axis @ outwards) > 0.5 else outwards
        ends = [control_for(model, each, servo_range(model, each)) for each in self.servos]
        self.controls = np.reshape(ends, (-1, 2)).T.copy()
        for finger in range(len(self.servos)):
            trials = np.tile(self.controls.mean(0), (2, 1))
            trials[:, finger] = self.controls[:, finger]
            first, second = (self._widths(self._points(self._settle(each))[0]).mean() for each in trials)
            self.controls[:, finger] = self.controls[:: 1 if first < second else -1, finger].copy()
        states = [self._settle(each) for each in np.linspace(*self.controls, OPENINGS)]
        self.closed, self.positions = states[0], np.array([data.qpos for data in states])
        points, bodies = self._points(self.closed)
        is_tip = points @ self.pointing > (points @ self.pointing).max() - 0.02 * arm.reach
        ends = {body: points[is_tip & (bodies == body)] for body in np.unique(bodies[is_tip]).tolist()}
        meeting = np.mean([(each.min(0) + each.max(0)) / 2 for each in ends.values()], axis=0)
        held = {body: np.linalg.solve(self._in_hand(self.closed, body), [*meeting, 1]) for body in ends}
        self.tips = np.array([[(self._in_hand(data, at) @ held[at])[:3] for at in ends] for data in states])
        self.gaps = np.linalg.norm(self.tips[:, :, None] - self.tips[:, None], axis=-1).max((1, 2))
        self._depths = np.array([(self._points(data)[0] @ self.pointing).max() for data in states])

    def opening_for(self, size: float) -> int:
        """The index of the first opening that is twice as wide as the object, or else of the widest."""
        return int(np.argmax(self.gaps >= min(2 * size, self.gaps.max())))

    def frame(self, size: float, opening: int) -> Array:
        """[4, 4] the tool, midway between the fingertips at this opening, and a third of `size` behind them."""
        middle, widest = self.tips[opening].mean(0), self.tips[self.opening_for(size)]
        point = middle + (self.depth(opening) - size / 3 - middle @ self.pointing) * self.pointing
        return _frame(point, self.pointing, widest[-1] - widest[0] if self.gaps.any() else None)

    def depth(self, opening: int) -> float:
        """How far the fingertips extend along `pointing` while they close from this opening."""
        return float(self._depths[: opening + 1].max())

    def radius(self, size: float) -> float:
        """How far the closed tool extends to the side, within an object's height of its end."""
        points = self._points(self.closed)[0]
        offsets = points[points @ self.pointing > self.depth(0) - size] - self.tips[0, 0]
        return float(np.linalg.norm(np.cross(offsets, self.pointing), axis=1).max())

    def _settle(self, controls: Array) -> mujoco.MjData:
        data, servos = posed(self._model), self.arm.servos(self.arm.joints)
        data.qpos[self._model.jnt_qposadr[self.arm.joints]] = middle = self.arm.limits.mean(0)
        data.ctrl[servos], data.ctrl[self.servos] = control_for(self._model, servos, middle), controls
        mujoco.mj_step(self._model, data, round(1.5 / self._model.opt.timestep))
        return data

    def _in_hand(self, data: mujoco.MjData, body: int) -> Array:
        return np.linalg.solve(pose_of(data, self.arm.hand), pose_of(data, body))

    def _points(self, data: mujoco.MjData) -> tuple[Array, Array]:
        """The corners [P, 3] of the tool's shapes, and the moving body [P] that each belongs to."""
        model, hand, points, bodies = self._model, pose_of(data, self.arm.hand), [], []
        for geom in self._geoms:
            centre, half = model.geom_aabb[geom].reshape(2, 3)
            corners = centre + half * np.array(list(product((-1, 1), repeat=3)))
            if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
                corners = mesh_of(model, geom)[0]
            points.append(corners @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom])
            bodies += [model.body_weldid[model.geom_bodyid[geom]]] * len(corners)
        return (np.concatenate(points) - hand[:3, 3]) @ hand[:3, :3], np.array(bodies)

    def _widths(self, points: Array) -> Array:
        return np.linalg.norm(np.cross(points - self._wrist, self.pointing), axis=1)


def posed(model: mujoco.MjModel, at_zero: Sequence[int] = ()) -> mujoco.MjData:
    """The model in its default pose, but with some joints at an angle of 0."""
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[list(at_zero)]] = 0
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def pose_of(data: mujoco.MjData, body: int) -> Array:
    """[4, 4] a body's frame in the world."""
    return np.block([[data.xmat[body].reshape(3, 3), data.xpos[body, :, None]], [0, 0, 0, 1]])


def _frame(origin: Array, z: Array, x: Array | None = None) -> Array:
    """[4, 4] a frame with this z axis, and an x axis as near to `x` as possible."""
    wanted = ([z], [[0, 0, 1]]) if x is None else ([z, x], [[0, 0, 1], [1, 0, 0]], [np.inf, 1])
    return np.block([[Rotation.align_vectors(*wanted)[0].as_matrix(), origin[:, None]], [0, 0, 0, 1]])


def _ancestors(model: mujoco.MjModel, joint: int) -> list[int]:
    """The joints that move this one, from the base on."""
    parent = model.dof_parentid[model.jnt_dofadr[joint]]
    return [] if parent < 0 else [*_ancestors(model, model.dof_jntid[parent]), int(model.dof_jntid[parent])]


def colliding_geoms(model: mujoco.MjModel, root: int) -> list[int]:
    """Those of a body and of all bodies beyond it."""
    bodies = [root]
    for body in range(root + 1, model.nbody):
        if model.body_parentid[body] in bodies:
            bodies.append(body)
    collides = (model.geom_contype | model.geom_conaffinity) > 0
    return np.flatnonzero(np.isin(model.geom_bodyid, bodies) & collides).tolist()


def mesh_of(model: mujoco.MjModel, geom: int) -> tuple[Array, Array]:
    """A mesh geom's vertices [V, 3] in its own frame, and its faces [F, 3]."""
    mesh = model.mesh(model.geom_dataid[geom])
    vertices, faces = model.mesh_vert[mesh.vertadr[0] :], model.mesh_face[mesh.faceadr[0] :]
    return vertices[: model.mesh_vertnum[mesh.id]].astype(float), faces[: model.mesh_facenum[mesh.id]]


def driven_joint(model: mujoco.MjModel, actuator: int) -> int | None:
    """The joint that an actuator drives, or the first joint of its tendon."""
    kind, target = model.actuator_trntype[actuator], int(model.actuator_trnid[actuator, 0])
    if kind == mujoco.mjtTrn.mjTRN_TENDON:
        first = model.tendon_adr[target]
        return int(model.wrap_objid[first]) if model.wrap_type[first] == mujoco.mjtWrap.mjWRAP_JOINT else None
    return target if kind == mujoco.mjtTrn.mjTRN_JOINT else None


def is_servo(model: mujoco.MjModel, actuator: int) -> bool:
    """Whether the actuator's control is a target for its position."""
    is_affine = model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE
    integrates = model.actuator_dyntype[actuator] == mujoco.mjtDyn.mjDYN_INTEGRATOR
    return bool(is_affine and model.actuator_biasprm[actuator, 1] < 0 and not integrates)


def control_for(model: mujoco.MjModel, servos: int | Sequence[int], positions: Array) -> Array:
    """The controls at which servos exert no force in these positions."""
    bias, lengths = model.actuator_biasprm[servos].T, model.actuator_gear[servos, 0] * positions
    return -(bias[0] + bias[1] * lengths) / model.actuator_gainprm[servos, 0]


def servo_range(model: mujoco.MjModel, servo: int) -> Array:
    """[2] the least and the greatest position that a servo and its joint allow, and at most a turn each way."""
    joint, (zero, one) = driven_joint(model, servo), control_for(model, servo, np.arange(2))
    bounds = np.array([-2 * np.pi, 2 * np.pi])
    if model.actuator_ctrllimited[servo]:
        bounds = np.sort((model.actuator_ctrlrange[servo] - zero) / (one - zero))
    is_limited = model.jnt_limited[joint] and model.actuator_trntype[servo] == mujoco.mjtTrn.mjTRN_JOINT
    return bounds.clip(*model.jnt_range[joint]) if is_limited else bounds
