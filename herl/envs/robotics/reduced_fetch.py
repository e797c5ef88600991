"""Faster, slightly different physics for training on the Fetch tasks.

The stock model spends its time on what hardly touches the task: collisions of the arm's meshes, six joints
that damping holds still, and twenty substeps. Evaluation must not use this model.
"""

from typing import Any

import mujoco
import numpy as np

from herl.envs.registry import twin

FROZEN_JOINTS = ("slide0", "slide1", "slide2", "torso_lift_joint")
IDLE_BODIES = ("head_pan_link", "gripper_camera_link", "estop_link", "laser_link", "torso_fixed_link")
COLLIDING = ("gripper_link", "gripper_finger_link")
# Substeps of 5 ms are the longest at which MuJoCo leaves the contacts' time constant of 10 ms alone.
SUBSTEPS = 8
# Longer substeps make the gripper follow its target sooner. These time constants and damping ratios of the
# weld between them are least-squares fits to the stock paths, for a locked and for a working gripper.
WELD = {True: (0.02233, 0.958), False: (0.02260, 0.926)}


def reduced_fetch(template: Any) -> Any:
    """A copy of a Fetch environment with the reduced model."""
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
    model = spec.compile()
    model.opt.timestep = template.dt / SUBSTEPS
    model.eq_data[:], model.eq_solref[:] = stock.eq_data, WELD[template.block_gripper]

    kept = [stock.joint(model.joint(index).name).id for index in range(model.njnt)]
    joint_of_position = np.searchsorted(stock.jnt_qposadr, np.arange(stock.nq), side="right") - 1
    positions, velocities = np.isin(joint_of_position, kept), np.isin(stock.dof_jntid, kept)
    # How soft a constraint is depends on these, which the compiler derives from the joints.
    model.dof_invweight0[:] = stock.dof_invweight0[velocities]
    for index in np.flatnonzero(model.body_weldid):
        model.body_invweight0[index] = stock.body(model.body(index).name).invweight0

    env = twin(template, model)
    env.n_substeps = SUBSTEPS
    env.initial_qpos, env.initial_qvel = template.initial_qpos[positions], template.initial_qvel[velocities]
    return env
