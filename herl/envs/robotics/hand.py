"""The Shadow Hand tasks: their structure, their `Robot` for the direct back end, and its reduced physics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco
import numpy as np
from gymnasium_robotics.utils.mujoco_utils import MujocoModelNames

from herl.core.types import Array
from herl.envs.mujoco.kinematics import chain, rounded_box
from herl.envs.mujoco.robot import Robot
from herl.envs.robotics.clones import ClonedRobot, clone
from herl.errors import require
from herl.structure import Body, Grip, Servos, TaskStructure
from herl.tasks.geometric import PoseTask, PositionTask

JOINTS = 24
FINGERS = ("ff", "mf", "rf", "lf", "th")
FINGERTIPS = tuple(f"robot0:S_{finger}tip" for finger in FINGERS)
FINGER_RADIUS = 0.008
PALM = "robot0:palm"
DROP_HEIGHT = 0.1
"""Metres above the floor. An object that lies in the hand is some 6 cm higher."""
REDUCED_SUBSTEPS = 5
COUPLING_TENDON = "J1c"
TARGET_ROTATIONS = ("z", "parallel", "xyz")


def describe_hand(
    env: Any,
) -> tuple[PoseTask | PositionTask, TaskStructure, Callable[[int, bool], Robot] | None]:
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


def is_dropped(pose: Array) -> Array:
    return pose[..., 2] < DROP_HEIGHT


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
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    palm = data.body(PALM)
    # A pad is the centre of a finger's rounded end, and the site of a fingertip lies on its surface.
    tips = [model.geom(f"robot0:C_{finger}distal") for finger in FINGERS]
    ends = [data.geom_xpos[tip.id] + tip.size[1] * data.geom_xmat[tip.id, 2::3] for tip in tips]
    fingers = [chain(model, data, palm.id, tip.bodyid[0], end) for tip, end in zip(tips, ends, strict=True)]
    half_size, radius = rounded_box(model.geom("object"))
    wrist = chain(model, data, 0, palm.id, palm.xpos)
    return Grip(wrist, tuple(fingers), half_size, radius + FINGER_RADIUS)


class HandRobot(ClonedRobot):
    """N simulations of a Shadow Hand task, as a `Robot`."""

    relative_control, parallel_resets = False, True

    def __init__(self, template: Any, count: int, reduced: bool) -> None:
        super().__init__(_reduced_hand(template) if reduced else template, count)
        model = self.model
        self._low, self._high = model.actuator_ctrlrange.T
        self._controls = [data.ctrl for data in self.data]
        holds_object = model.nv > JOINTS
        self.has_dropped: Callable[[Array], Array] | None = is_dropped if holds_object else None
        self._goal_size = 7 if holds_object else 3 * len(FINGERTIPS)
        # Fingertips lag the joints by a substep. Policies learn to rely on a lag as long as the reduced one.
        self._lagging = self.data if reduced and not holds_object else []
        self._readings = []
        for data in self.data:
            if holds_object:
                self._readings += [
                    data.qpos[:JOINTS],
                    data.qvel[: JOINTS + 6],
                    data.qpos[JOINTS : JOINTS + 7],
                ]
            else:
                tips = [data.site_xpos[model.site(name).id] for name in FINGERTIPS]
                self._readings += [data.qpos, data.qvel, *tips]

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
    # MuJoCo's implicit damping adds this inertia behind the back of the contact solver. At long substeps that
    # leaves contacts too weak, so it is added openly instead.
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
