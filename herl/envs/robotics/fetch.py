"""All that herl knows of the Fetch tasks: their structure and how to step them without Gymnasium.

With an object, the observation holds: gripper position 0:3, object position 3:6, their difference 6:9,
fingers 9:11, object angles 11:14, object velocity 14:17 and spin 17:20, gripper velocity 20:23 and finger
velocities 23:25. Without one: gripper position 0:3, fingers 3:5, and their velocities 5:8 and 8:10.
"""

from typing import Any

import mujoco
import numpy as np

from herl.core.types import Array
from herl.geometry import euler_angles
from herl.structure import Reflection, Symmetry, TaskStructure

FINGERS = ("robot0:r_gripper_finger_joint", "robot0:l_gripper_finger_joint")
METRES_PER_ACTION = 0.05
POINT_DOWN = (1.0, 0.0, 1.0, 0.0)


def is_fetch(env: Any) -> bool:
    return hasattr(env, "block_gripper")


def fetch_structure(env: Any) -> TaskStructure:
    """The gripper as effector, and mirrors through the point where it starts."""
    symmetries = {"left_right": _mirror(env, axis=1)}
    # Slide's goals all lie ahead of the arm, so their mirror images would never be asked for.
    if not np.any(env.target_offset):
        symmetries["front_back"] = _mirror(env, axis=0)
    if not env.has_object:
        return TaskStructure((), symmetries)
    # Where on the table it all happens, how the object is turned and spins, and fingers that are locked.
    details = (0, 1, 3, 4, 11, 12, 13, 17, 18, 19, *((9, 10, 23, 24) if env.block_gripper else ()))
    return TaskStructure((0, 1, 2), symmetries, details)


def _mirror(env: Any, axis: int) -> Symmetry:
    centre = float(env.initial_gripper_xpos[axis])
    if env.has_object:
        # A mirror reverses vectors along its own axis, and rotations about the two others.
        rotations = [start + other for start in (11, 17) for other in range(3) if other != axis]
        size, points, fingers = 25, [axis, 3 + axis], [(9, 10), (23, 24)]
        negate = [6 + axis, 14 + axis, 20 + axis, *rotations]
    else:
        size, points, fingers, negate = 10, [axis], [(3, 4), (8, 9)], [5 + axis]
    return Symmetry(
        Reflection.of(size, negate, [(point, centre) for point in points], fingers if axis == 1 else []),
        goal=Reflection.of(3, about=[(axis, centre)]),
        action=Reflection.of(4, negate=[axis]),
    )


class FetchRobots:
    """Controls and observations of N Fetch simulators, with the arithmetic done once for all of them."""

    def __init__(self, envs: list[Any]) -> None:
        env, self._model = envs[0], envs[0].model
        self._has_object, self._locked, self._seconds = env.has_object, env.block_gripper, env.dt
        self._data, self._start = [env.data for env in envs], env.initial_time
        wrist = self._model.body("robot0:gripper_link").id
        self._grip = self._model.site("robot0:grip").id
        self._object = self._model.site("object0").id if self._has_object else self._grip
        finger = self._model.joint(FINGERS[0])
        position, self._velocity = int(finger.qposadr[0]), int(finger.dofadr[0])
        # Views into MuJoCo's memory, made once: fetching an attribute costs more than copying its values.
        self._wrists = [view for data in self._data for view in (data.xpos[wrist], data.xquat[wrist])]
        self._controls = [(data.mocap_pos, data.mocap_quat, data.ctrl) for data in self._data]
        self._fingers = [data.qpos[position : position + 2] for data in self._data]
        self._readings = [
            view
            for data, fingers in zip(self._data, self._fingers, strict=True)
            for view in (
                *(data.site_xpos[self._grip], data.site_xpos[self._object]),
                *(fingers, data.site_xmat[self._object], data.qvel),
            )
        ]
        self._jacobians = np.zeros((len(envs), 9, self._model.nv))
        self._jacobian_views = [tuple(np.split(jacobian, 3)) for jacobian in self._jacobians]

    def control(self, actions: Array) -> None:
        """Set the targets for actions [N, 4]."""
        wrists = np.concatenate(self._wrists).reshape(-1, 7)
        positions, rotations = wrists[:, :3] + actions[:, :3] * METRES_PER_ACTION, wrists[:, 3:] + POINT_DOWN
        # The actuators come in the order left, right, and only where the gripper can open.
        openings = np.concatenate(self._fingers).reshape(-1, 2)[:, ::-1] + actions[:, 3:] * (not self._locked)
        targets = zip(positions, rotations, openings[:, : self._model.nu], strict=True)
        for (position, rotation, opening), target in zip(self._controls, targets, strict=True):
            position[:], rotation[:], opening[:] = target

    def observe(self) -> tuple[Array, Array]:
        """Observations [N, O] and achieved goals [N, 3]."""
        model = self._model
        for data, fingers, (grip, moving, turning) in zip(
            self._data, self._fingers, self._jacobian_views, strict=True
        ):
            if self._locked and data.time != self._start:
                fingers.fill(0)
                # The stock environment runs all of mj_forward here, but reads only what these two compute.
                mujoco.mj_kinematics(model, data)
                mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, grip, None, self._grip)
            if self._has_object:
                mujoco.mj_jacSite(model, data, moving, turning, self._object)
        readings = np.concatenate(self._readings).reshape(len(self._data), -1)
        grip, thing, openings, qvel = readings[:, :3], readings[:, 3:6], readings[:, 6:8], readings[:, 17:]
        speeds = (self._jacobians @ qvel[:, :, None])[:, :, 0] * self._seconds
        robot_speeds = [speeds[:, :3], qvel[:, self._velocity : self._velocity + 2] * self._seconds]
        if not self._has_object:
            return np.concatenate([grip, openings, *robot_speeds], axis=1), grip
        angles = euler_angles(readings[:, 8:17].reshape(-1, 3, 3))
        parts = [grip, thing, thing - grip, openings, angles, speeds[:, 3:6] - speeds[:, :3], speeds[:, 6:]]
        return np.concatenate(parts + robot_speeds, axis=1), thing
