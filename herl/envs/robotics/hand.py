"""What herl knows of the Shadow Hand tasks, and how to step them without Gymnasium."""

from typing import Any

import mujoco
import numpy as np

from herl.core.types import Array
from herl.structure import Body, Servos, TaskStructure

JOINTS = 24
FINGERTIPS = tuple(f"robot0:S_{finger}tip" for finger in ("ff", "mf", "rf", "lf", "th"))
DROP_HEIGHT = 0.1
"""Metres above the floor. An object that lies in the hand is some 6 cm higher."""


def is_dropped(pose: Array) -> Array:
    return pose[..., 2] < DROP_HEIGHT


def hand_structure(env: Any) -> TaskStructure:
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
    return TaskStructure(details=details, body=body, servos=servos)


class HandRobots:
    """Controls and observations of N Hand simulators, with the arithmetic done once for all of them."""

    def __init__(self, envs: list[Any], reduced: bool) -> None:
        model = envs[0].model
        self._low, self._high = model.actuator_ctrlrange.T
        self._controls = [env.data.ctrl for env in envs]
        holds_object = model.nv > JOINTS
        self._goal_size = 7 if holds_object else 3 * len(FINGERTIPS)
        # Fingertips lag the joints by a substep. Policies learn to rely on a lag as long as the reduced one.
        self._lagging = envs if reduced and not holds_object else []
        self._readings = []
        for data in (env.data for env in envs):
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
        """Set the joint targets for actions [N, 20]."""
        targets = (self._high + self._low) / 2 + actions * ((self._high - self._low) / 2)
        for control, target in zip(self._controls, np.clip(targets, self._low, self._high), strict=True):
            control[:] = target

    def observe(self) -> tuple[Array, Array]:
        """Observations [N, O] and achieved goals [N, G], which are their last numbers."""
        for env in self._lagging:
            mujoco.mj_kinematics(env.model, env.data)
        observations = np.concatenate(self._readings).reshape(len(self._controls), -1)
        return observations, observations[:, -self._goal_size :]
