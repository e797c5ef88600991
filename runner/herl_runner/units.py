"""Converting between a robot's numbers and the units of the arm's file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from herl_runner.arm import ArmPolicy, Array

UNITS = ("degrees", "percent", "radians")


class Units:
    """For each joint, the file's value is `zero + scale * (reading - offset)`.

    The gripper goes from 0, closed, to 100, as LeRobot's does. With `radians`, it too has the file's unit.
    """

    def __init__(
        self,
        arm: ArmPolicy,
        unit: str,
        offsets: Mapping[str, float],
        signs: Mapping[str, int],
        names: Mapping[str, str],
    ) -> None:
        if unit not in UNITS:
            raise ValueError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}.")
        if unknown := sorted({*offsets, *signs, *names} - set(arm.joints)):
            raise ValueError(f"The arm has no joint {unknown[0]!r}. Its joints are {', '.join(arm.joints)}.")
        if not (set(signs.values()) <= {-1, 1} and np.isfinite(list(offsets.values())).all()):
            raise ValueError("Each of the signs must be 1 or -1, and each of the offsets a number.")
        self.keys = [f"{names.get(joint, joint)}.pos" for joint in arm.joints]
        self._offsets = np.array([offsets.get(joint, 0.0) for joint in arm.joints])
        self._zero, self._scale = np.zeros(len(arm.joints)), np.ones(len(arm.joints))
        if unit == "degrees":
            self._scale *= np.pi / 180
        if unit == "percent":
            self._zero, self._scale = (arm.high + arm.low) / 2, (arm.high - arm.low) / 200
        self._scale *= [signs.get(joint, 1) for joint in arm.joints]
        if arm.gripper and unit != "radians":
            closed, opened = arm.gripper[:: signs.get(arm.joints[-1], 1)]
            self._zero[-1], self._scale[-1] = closed, (opened - closed) / 100

    def from_robot(self, message: Mapping[str, Any]) -> Array:
        """[A] the joints' values, with NaN for those that are missing."""
        readings = np.array([message.get(key) for key in self.keys], float)
        return np.asarray(self._zero + self._scale * (readings - self._offsets))

    def to_robot(self, values: Array) -> dict[str, float]:
        readings = (values - self._zero) / self._scale + self._offsets
        return dict(zip(self.keys, readings.tolist(), strict=True))
