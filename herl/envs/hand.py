"""How to step the Shadow Hand tasks without Gymnasium."""

from typing import Any

import numpy as np

from herl.types import Array

JOINTS = 24
FINGERTIPS = tuple(f"robot0:S_{finger}tip" for finger in ("ff", "mf", "rf", "lf", "th"))


class HandRobots:
    """Controls and observations of N Hand simulators, with the arithmetic done once for all of them."""

    def __init__(self, envs: list[Any]) -> None:
        model = envs[0].model
        self._low, self._high = model.actuator_ctrlrange.T
        self._controls = [env.data.ctrl for env in envs]
        holds_object = model.nv > JOINTS
        self._goal_size = 7 if holds_object else 3 * len(FINGERTIPS)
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
        observations = np.concatenate(self._readings).reshape(len(self._controls), -1)
        return observations, observations[:, -self._goal_size :]
