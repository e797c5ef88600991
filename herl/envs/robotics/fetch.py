"""The Fetch tasks: their structure, their `Robot` for the direct back end, and its reduced physics.

With an object, the observation holds: gripper position 0:3, object position 3:6, their difference 6:9,
fingers 9:11, object angles 11:14, object velocity 14:17 and spin 17:20, gripper velocity 20:23 and finger
velocities 23:25. Without one: gripper position 0:3, fingers 3:5, and their velocities 5:8 and 8:10.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import mujoco
import numpy as np

from herl.core import Array
from herl.envs.direct_backend import Robot
from herl.envs.simulations import clone
from herl.structure import Reflection, Symmetry, TaskStructure
from herl.tasks.geometric import PositionTask

FINGERS = ("robot0:r_gripper_finger_joint", "robot0:l_gripper_finger_joint")
METRES_PER_ACTION = 0.05
POINT_DOWN = (1.0, 0.0, 1.0, 0.0)

FROZEN_JOINTS = ("slide0", "slide1", "slide2", "torso_lift_joint")
IDLE_BODIES = ("head_pan_link", "gripper_camera_link", "estop_link", "laser_link", "torso_fixed_link")
COLLIDING = ("gripper_link", "gripper_finger_link")
WELD = {(4, True): (0.02983, 0.856), (8, True): (0.02233, 0.958), (8, False): (0.02260, 0.926)}
"""The time constant and damping ratio of the weld between the gripper and its target, by the substeps and
whether the fingers are locked. They are least-squares fits that give the stock paths at longer substeps."""


def describe_fetch(env: Any) -> tuple[PositionTask, TaskStructure, Callable[[int, bool], Robot]]:
    """The task, its structure, and a function that makes its robot. The gripper is the effector."""
    task = PositionTask(env.distance_threshold, dense=env.reward_type != "sparse")
    symmetries = {"left_right": _mirror(env, axis=1)}
    # Slide's goals all lie ahead of the arm, so their mirror images would never be asked for.
    if not np.any(env.target_offset):
        symmetries["front_back"] = _mirror(env, axis=0)
    # A policy can do without absolute positions, the object's orientation and spin, and locked fingers.
    minor = (0, 1, 3, 4, 11, 12, 13, 17, 18, 19, *((9, 10, 23, 24) if env.block_gripper else ()))
    effector, details = ((0, 1, 2), minor) if env.has_object else ((), ())
    return task, TaskStructure(effector, symmetries, details), partial(FetchRobot, env)


def _mirror(env: Any, axis: int) -> Symmetry:
    """The reflection along an axis, through the gripper's starting point."""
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


class FetchRobot:
    """N simulations of a Fetch task, as a `Robot`. It repeats the stock environment's reset and step."""

    relative_control, parallel_resets = True, False

    def __init__(self, template: Any, count: int, reduced: bool) -> None:
        self._env = env = _reduced_fetch(template) if reduced else clone(template)
        self.model, self.substeps = env.model, env.n_substeps
        self.data = [mujoco.MjData(env.model) for _ in range(count)]
        self._has_object, self._locked, self._seconds = env.has_object, env.block_gripper, env.dt
        wrist = self.model.body("robot0:gripper_link").id
        self._grip = self.model.site("robot0:grip").id
        self._object = self.model.site("object0").id if self._has_object else self._grip
        finger = self.model.joint(FINGERS[0])
        position, self._velocity = int(finger.qposadr[0]), int(finger.dofadr[0])
        # Views into MuJoCo's memory, made once: fetching an attribute costs more than copying its values.
        self._wrists = [view for data in self.data for view in (data.xpos[wrist], data.xquat[wrist])]
        self._controls = [(data.mocap_pos, data.mocap_quat, data.ctrl) for data in self.data]
        self._fingers = [data.qpos[position : position + 2] for data in self.data]
        self._readings = []
        for data, fingers in zip(self.data, self._fingers, strict=True):
            self._readings += [data.site_xpos[self._grip], data.site_xpos[self._object], fingers]
            self._readings += [data.site_xmat[self._object], data.qvel]
        # Three rows each for the gripper's velocity, the object's velocity and the object's spin.
        self._jacobians = np.zeros((count, 9, self.model.nv))
        self._jacobian_views = [tuple(np.split(jacobian, 3)) for jacobian in self._jacobians]

    def reset(self, index: int, random: np.random.Generator) -> Array:
        env, data = self._env, self.data[index]
        mujoco.mj_resetData(self.model, data)
        data.time, data.qpos, data.qvel = env.initial_time, env.initial_qpos, env.initial_qvel
        if self._has_object:
            place = gripper = env.initial_gripper_xpos[:2]
            while np.linalg.norm(place - gripper) < 0.1:
                place = gripper + random.uniform(-env.obj_range, env.obj_range, 2)
            data.joint("object0:joint").qpos[:2] = place
        mujoco.mj_forward(self.model, data)
        env.np_random = random
        return env._sample_goal()

    def control(self, actions: Array) -> None:
        wrists = np.concatenate(self._wrists).reshape(-1, 7)
        positions, rotations = wrists[:, :3] + actions[:, :3] * METRES_PER_ACTION, wrists[:, 3:] + POINT_DOWN
        # The actuators are in the order left, right. A model whose fingers are locked has none.
        openings = np.concatenate(self._fingers).reshape(-1, 2)[:, ::-1]
        if not self._locked:
            openings = openings + actions[:, 3:]
        targets = zip(positions, rotations, openings[:, : self.model.nu], strict=True)
        for (position, rotation, opening), target in zip(self._controls, targets, strict=True):
            position[:], rotation[:], opening[:] = target

    def observe(self) -> tuple[Array, Array]:
        model = self.model
        simulations = zip(self.data, self._fingers, self._jacobian_views, strict=True)
        for data, fingers, (grip, moving, turning) in simulations:
            if self._locked and data.time != self._env.initial_time:
                fingers.fill(0)
                # The stock environment runs all of mj_forward here, but reads only what these two compute.
                mujoco.mj_kinematics(model, data)
                mujoco.mj_comPos(model, data)
            mujoco.mj_jacSite(model, data, grip, None, self._grip)
            if self._has_object:
                mujoco.mj_jacSite(model, data, moving, turning, self._object)
        readings = np.concatenate(self._readings).reshape(len(self.data), -1)
        grip, block, openings, qvel = readings[:, :3], readings[:, 3:6], readings[:, 6:8], readings[:, 17:]
        speeds = (self._jacobians @ qvel[:, :, None])[:, :, 0] * self._seconds
        robot_speeds = [speeds[:, :3], qvel[:, self._velocity : self._velocity + 2] * self._seconds]
        if not self._has_object:
            return np.concatenate([grip, openings, *robot_speeds], axis=1), grip
        from gymnasium_robotics.utils.rotations import mat2euler  # At the top, it would print its notice.

        angles = mat2euler(readings[:, 8:17].reshape(-1, 3, 3))
        parts = [grip, block, block - grip, openings, angles, speeds[:, 3:6] - speeds[:, :3], speeds[:, 6:]]
        return np.concatenate(parts + robot_speeds, axis=1), block


def _reduced_fetch(template: Any) -> Any:
    """A copy of a Fetch environment with faster, slightly different physics, for training only.

    The stock model spends its time on what hardly affects the task: collisions of the arm's meshes, six
    joints that damping holds still, and twenty substeps.
    """
    stock, spec = template.model, mujoco.MjSpec.from_file(template.fullpath)
    for name in FROZEN_JOINTS:
        joint = spec.joint(f"robot0:{name}")
        joint.parent.pos += joint.axis * template.initial_qpos[stock.joint(joint.name).qposadr[0]]
        spec.delete(joint)
    for name in IDLE_BODIES:
        spec.delete(spec.body(f"robot0:{name}"))
    for geom in list(spec.geoms):
        if geom.name.endswith(COLLIDING):
            # These still meet the table and the object, but no longer each other.
            geom.contype = 0
        elif geom.parent.name.startswith("robot0:"):
            spec.delete(geom)
    is_slide = np.any(template.target_offset)
    if is_slide:
        # At long substeps a cylinder can rattle on a box, which scatters the strikes. On a plane it cannot.
        table = spec.geom("table0")
        table.type, table.pos = mujoco.mjtGeom.mjGEOM_PLANE, [0, 0, table.size[2]]
    model = spec.compile()
    # Substeps over 5 ms soften the contacts. A struck puck then slides differently, and grasps come later.
    substeps = 4 if template.block_gripper and not is_slide else 8
    model.opt.timestep = template.dt / substeps
    model.eq_data[:], model.eq_solref[:] = stock.eq_data, WELD[substeps, template.block_gripper]

    kept = [stock.joint(model.joint(index).name).id for index in range(model.njnt)]
    joint_of_position = np.searchsorted(stock.jnt_qposadr, np.arange(stock.nq), side="right") - 1
    positions, velocities = np.isin(joint_of_position, kept), np.isin(stock.dof_jntid, kept)
    # How soft a constraint is depends on these, which the compiler derives from the joints.
    model.dof_invweight0[:] = stock.dof_invweight0[velocities]
    for index in np.flatnonzero(model.body_weldid):
        model.body_invweight0[index] = stock.body(model.body(index).name).invweight0

    env = clone(template, model)
    env.n_substeps = substeps
    env.initial_qpos, env.initial_qvel = template.initial_qpos[positions], template.initial_qvel[velocities]
    return env
