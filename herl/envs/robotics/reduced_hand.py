"""Faster, slightly different physics for training on the Shadow Hand tasks.

The stock model takes twenty substeps, and simulates a ghost of the target, sensors, joint friction too weak
to matter and tendons that never reach their limits. Evaluation must not use this model.
"""

from typing import Any

import mujoco
import numpy as np
from gymnasium_robotics.utils.mujoco_utils import MujocoModelNames

from herl.envs.registry import twin

SUBSTEPS = 5
COUPLING_TENDON = "J1c"


def reduced_hand(template: Any) -> Any:
    """A copy of a Hand environment with the reduced model."""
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
    spec.option.timestep = template.dt / SUBSTEPS
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_EULERDAMP
    for joint in spec.joints:
        joint.armature += np.ravel(joint.damping)[0] * spec.option.timestep
    model = spec.compile()
    model.dof_frictionloss[:] = 0

    env = twin(template, model)
    env.n_substeps, env._model_names = SUBSTEPS, MujocoModelNames(model)
    env.initial_qpos, env.initial_qvel = template.initial_qpos[: model.nq], template.initial_qvel[: model.nv]
    return env
