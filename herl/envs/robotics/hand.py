"""The Shadow Hand tasks: their structure, their `Robot` for the direct back end, and its reduced physics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco
import numpy as np
from gymnasium_robotics.utils.mujoco_utils import MujocoModelNames

from herl.core import Array, require
from herl.envs.direct_backend import Robot
from herl.envs.simulations import clone
from herl.structure import Body, Chain, Grip, Servos, TaskStructure
from herl.tasks.geometric import PoseTask, PositionTask

JOINTS = 24
FINGERS = ("ff", "mf", "rf", "lf", "th")
FINGERTIPS = tuple(f"robot0:S_{finger}tip" for finger in FINGERS)
FINGER_RADIUS = 0.008
REDUCED_SUBSTEPS = 5
COUPLING_TENDON = "J1c"
TARGET_ROTATIONS = ("z", "parallel", "xyz")


def describe_hand(env: Any) -> tuple[Any, TaskStructure, Callable[[int, bool], Robot] | None]:
    """The task, its structure, and a function that makes its robot if the direct back end can step it."""
    dense = env.reward_type != "sparse"
    task: PoseTask | PositionTask = PositionTask(env.distance_threshold, dense)
    if env.model.nv > JOINTS:
        require(
            env.target_rotation in TARGET_ROTATIONS,
            f"gymnasium-robotics fails to draw a goal with target_rotation={env.target_rotation}. "
            f"Set env.kwargs.target_rotation to one of: {', '.join(TARGET_ROTATIONS)}.",
        )
        ignored = env.target_position == "ignore", env.ignore_z_target_rotation
        task = PoseTask(env.distance_threshold, env.rotation_threshold, *ignored, dense)
    is_supported = not (env.relative_control or type(env).__module__.endswith("touch_sensors"))
    return task, _structure(env), partial(HandRobot, env) if is_supported else None


def _structure(env: Any) -> TaskStructure:
    """An observation holds the joints' angles, their speeds, and then the object's velocities and pose."""
    # The fingers are damped so strongly that their speeds hardly outlast a step.
    details = tuple(range(JOINTS, 2 * JOINTS))
    joints, (low, high) = env.model.actuator_trnid[:, 0], env.model.actuator_ctrlrange.T
    servos = None if env.relative_control else Servos(*(tuple(each.tolist()) for each in (joints, low, high)))
    if env.model.nv == JOINTS:
        return TaskStructure(details=details, servos=servos)
    spin, orientation = 2 * JOINTS + 3, 2 * JOINTS + 9
    body = Body(
        orientation=tuple(range(orientation, orientation + 4)),
        spin=tuple(range(spin, spin + 3)),
        shape="cube" if np.ptp(env.model.geom("object").size) == 0 else "round",
        ignore_position=env.target_position == "ignore",
        ignore_spin=env.ignore_z_target_rotation,
    )
    return TaskStructure(details=details, body=body, servos=servos, grip=_grip(env.model))


def _grip(model: Any) -> Grip:
    """The hand's kinematic chains, and the object's shape as a box with a rounded skin."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    palm = data.body("robot0:palm")
    # A finger's chain ends in the centre of its rounded tip, whereas the model's site lies on the surface.
    tips = [model.geom(f"robot0:C_{finger}distal") for finger in FINGERS]
    ends = [data.geom_xpos[tip.id] + tip.size[1] * data.geom_xmat[tip.id, 2::3] for tip in tips]
    fingers = [_chain(model, data, palm.id, tip.bodyid[0], end) for tip, end in zip(tips, ends, strict=True)]
    wrist, geom = _chain(model, data, 0, palm.id, palm.xpos), model.geom("object")
    size = geom.size.tolist()
    if geom.type[0] == mujoco.mjtGeom.mjGEOM_BOX:
        half_size, skin = size, 0.0
    elif geom.type[0] == mujoco.mjtGeom.mjGEOM_ELLIPSOID:
        half_size, skin = [each - min(size) for each in size], min(size)
    else:
        half_size, skin = [0.0, 0.0, size[1]], size[0]
    return Grip(wrist, tuple(fingers), tuple(half_size), skin + FINGER_RADIUS)


def _chain(model: Any, data: Any, base: int, last: int, end: Array) -> Chain:
    """The hinges between the bodies `base` and `last`, up to the point `end` [3] in world coordinates.

    `data` must have every hinge at 0, and the observation must begin with `qpos`.
    """
    joints: list[int] = []
    body = last
    while body != base:
        joints[:0] = np.flatnonzero(model.jnt_bodyid == body).tolist()
        body = model.body_parentid[body]
    # Each hinge turns about the z axis of its own frame.
    quaternion, rotations = np.zeros(4), np.zeros((len(joints), 9))
    for joint, rotation in zip(joints, rotations, strict=True):
        mujoco.mju_quatZ2Vec(quaternion, data.xaxis[joint])
        mujoco.mju_quat2Mat(rotation, quaternion)
    frames = np.tile(np.eye(4), (len(joints) + 2, 1, 1))
    frames[:, :3, :3] = np.reshape([data.xmat[base], *rotations, data.xmat[last]], (-1, 3, 3))
    frames[:, :3, 3] = [data.xpos[base], *data.xanchor[joints], end]
    steps = (np.linalg.inv(frames[:-1]) @ frames[1:])[:, :3].round(7).reshape(-1, 12)
    return Chain(tuple(model.jnt_qposadr[joints].tolist()), tuple(map(tuple, steps.tolist())))


class HandRobot:
    """N simulations of a Shadow Hand task, as a `Robot`. Episodes begin as in the stock environment."""

    relative_control, parallel_resets = False, True

    def __init__(self, template: Any, count: int, reduced: bool) -> None:
        env = _reduced_hand(template) if reduced else template
        model, self._envs = env.model, [clone(env) for _ in range(count)]
        self.model, self.substeps, self.data = model, env.n_substeps, [each.data for each in self._envs]
        self._low, self._high = model.actuator_ctrlrange.T
        self._controls = [data.ctrl for data in self.data]
        holds_object = model.nv > JOINTS
        self._goal_size = 7 if holds_object else 3 * len(FINGERTIPS)
        # Fingertips lag the joints by a substep. A policy would rely on the reduced model's longer lag.
        self._lagging = self.data if reduced and not holds_object else []
        self._readings = []
        for data in self.data:
            if holds_object:
                pose = data.qpos[JOINTS : JOINTS + 7]
                self._readings += [data.qpos[:JOINTS], data.qvel[: JOINTS + 6], pose]
            else:
                tips = [data.site_xpos[model.site(name).id] for name in FINGERTIPS]
                self._readings += [data.qpos, data.qvel, *tips]

    def reset(self, index: int, random: np.random.Generator) -> Array:
        env = self._envs[index]
        env.np_random = random
        # The attempt fails if the object does not come to rest in the palm.
        while not env._reset_sim():
            pass
        return env._sample_goal()

    def control(self, actions: Array) -> None:
        targets = (self._high + self._low) / 2 + actions * ((self._high - self._low) / 2)
        for control, target in zip(self._controls, np.clip(targets, self._low, self._high), strict=True):
            control[:] = target

    def observe(self) -> tuple[Array, Array]:
        for data in self._lagging:
            mujoco.mj_kinematics(self.model, data)
        observations = np.concatenate(self._readings).reshape(len(self._controls), -1)
        return observations, observations[:, -self._goal_size :]


def _reduced_hand(template: Any) -> Any:
    """A copy of a Hand environment with faster, slightly different physics, for training only.

    The stock model takes twenty substeps, and simulates a ghost of the target, sensors, joint friction too
    weak to matter and tendons that never reach their limits.
    """
    spec = mujoco.MjSpec.from_file(template.fullpath)
    unused = [
        *spec.sensors,
        *(tendon for tendon in spec.tendons if not tendon.name.endswith(COUPLING_TENDON)),
        *(geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_MESH),
        *(site for site in spec.sites if site.name.startswith("robot0:T")),
    ]
    for element in unused:
        spec.delete(element)
    if ghost := spec.body("target"):
        spec.delete(ghost)
    # MuJoCo's implicit damping adds inertia that the contact solver does not see, which weakens contacts at
    # long substeps. So it is switched off, and the same inertia is added as armature.
    spec.option.timestep = template.dt / REDUCED_SUBSTEPS
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    for joint in spec.joints:
        joint.armature += np.ravel(joint.damping)[0] * spec.option.timestep
    model = spec.compile()
    model.dof_frictionloss[:] = 0

    env = clone(template, model)
    env.n_substeps, env._model_names = REDUCED_SUBSTEPS, MujocoModelNames(model)
    env.initial_qpos, env.initial_qvel = template.initial_qpos[: model.nq], template.initial_qvel[: model.nv]
    return env
