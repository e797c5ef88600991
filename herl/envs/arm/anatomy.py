"""Finding the arm in a MuJoCo model. Joints, bodies and actuators are given by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from herl.core import Array, InputError, require, suggest
from herl.structure import Chain

HINGE, SLIDE = mujoco.mjtJoint.mjJNT_HINGE, mujoco.mjtJoint.mjJNT_SLIDE
NAME_THEM = "Name the arm's joints, from the base on, with arm.joints=[FIRST,SECOND,...]."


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
        spans = np.where(model.jnt_limited, np.ptp(model.jnt_range, axis=1), np.inf)
        # A hinge that hardly turns stands for backlash.
        is_hinge, is_slide = (model.jnt_type == HINGE) & (spans > 0.1), model.jnt_type == SLIDE
        moving = np.flatnonzero(is_hinge | is_slide).tolist()
        above = {joint: [each for each in _ancestors(model, joint) if each in moving] for joint in moving}
        if names:
            for name in names:
                if name not in known:
                    raise InputError(f"arm.joints names '{name}', which is no joint. {suggest(name, known)}")
            joints = [known.index(name) for name in names]
        else:
            rows = [_row_from(joint, above) for joint in moving if not above[joint]]
            rows = [row for row in rows if len(row) >= 3]
            require(rows, f"The file has no arm, which is a row of three or more hinges. {NAME_THEM}")
            firsts = " and ".join(known[row[0]] for row in rows)
            require(len(rows) == 1, f"The file has several arms, which begin at {firsts}. {NAME_THEM}")
            joints, last = rows[0], rows[0][-1]
            if len(joints) > 3 and joints not in above.values() and (spans[last] < np.pi or is_slide[last]):
                joints = joints[:-1]
        for index, joint in enumerate(joints):
            is_next = is_hinge[joint] and set(joints[:index]) <= set(above[joint]) and len(joints) >= 3
            require(is_next, f"{known[joint]} is not in a row of three or more hinges. {NAME_THEM}")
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
        hinges = [frame_at(data.xanchor[joint], data.xaxis[joint]) for joint in self.joints]
        frames = [np.eye(4), *hinges, pose_of(data, self.hand) @ tool]
        links = [np.linalg.solve(first, second)[:3].ravel().round(9) for first, second in pairwise(frames)]
        return Chain(tuple(indices), tuple(tuple(link.tolist()) for link in links))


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


def frame_at(origin: Array, z: Array, x: Array | None = None) -> Array:
    """[4, 4] a frame with this z axis, and an x axis as near to `x` as possible."""
    wanted = ([z], [[0, 0, 1]]) if x is None else ([z, x], [[0, 0, 1], [1, 0, 0]], [np.inf, 1])
    return np.block([[Rotation.align_vectors(*wanted)[0].as_matrix(), origin[:, None]], [0, 0, 0, 1]])


def _ancestors(model: mujoco.MjModel, joint: int) -> list[int]:
    """The joints that move this one, from the base on."""
    parent = model.dof_parentid[model.jnt_dofadr[joint]]
    return [] if parent < 0 else [*_ancestors(model, model.dof_jntid[parent]), int(model.dof_jntid[parent])]


def _row_from(root: int, above: dict[int, list[int]]) -> list[int]:
    """The joints from this one to the first fork, given the joints `above` each."""
    row = [root]
    while len(following := [joint for joint in above if above[joint] == row]) == 1:
        row += following
    return row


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
    """[2] the least and the greatest position that a servo and its joint allow, or else a turn each way."""
    joint, (zero, one) = driven_joint(model, servo), control_for(model, servo, np.arange(2))
    bounds = np.array([-2 * np.pi, 2 * np.pi])
    if model.actuator_ctrllimited[servo]:
        bounds = np.sort((model.actuator_ctrlrange[servo] - zero) / (one - zero))
    is_limited = model.jnt_limited[joint] and model.actuator_trntype[servo] == mujoco.mjtTrn.mjTRN_JOINT
    return bounds.clip(*model.jnt_range[joint]) if is_limited else bounds
