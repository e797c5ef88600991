"""Tasks whose goals are positions or poses, with the rewards of Fetch and the Shadow Hand."""

from dataclasses import dataclass, replace

import numpy as np

from herl import geometry
from herl.core import Array, Extras
from herl.tasks.task import Task

PALM_HEIGHT = 0.04
"""In metres. The stock environment takes an object that lies lower to have left the hand."""


@dataclass(frozen=True)
class PositionTask(Task):
    """Come within `tolerance` of a point. The reward is -1 until then, or minus the distance if `dense`."""

    tolerance: float
    dense: bool = False

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return None if self.dense else (-1.0, 0.0)

    def success(self, achieved: Array, goal: Array) -> Array:
        return geometry.distance(achieved, goal) <= self.tolerance

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        if self.dense:
            return -geometry.distance(achieved, goal)
        return self.success(achieved, goal) - np.float32(1)


@dataclass(frozen=True)
class PoseTask(Task):
    """Bring an object to a pose: three numbers of position and a quaternion."""

    tolerance: float
    """In metres."""
    angle_tolerance: float
    """In radians."""
    ignore_position: bool = False
    ignore_spin: bool = False
    """Whether turning the object about its own z axis makes no difference, as with a pen."""
    dense: bool = False
    signed: bool = True
    """Whether q is a full turn from -q, as in the stock environment."""

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return None if self.dense else (-1.0, 0.0)

    def success(self, achieved: Array, goal: Array) -> Array:
        is_near = self._offset(achieved, goal) < self.tolerance
        return is_near & (self._angle(achieved, goal) < self.angle_tolerance)

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        if self.dense:
            return -(10 * self._offset(achieved, goal) + self._angle(achieved, goal))
        return self.success(achieved, goal) - np.float32(1)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        """Points in metres. A turn by `angle_tolerance` moves a point as far as a shift by `tolerance`."""
        rotation = geometry.embed_rotation(goals[..., 3:], self.ignore_spin)
        rotation = rotation * (self.tolerance / self.angle_tolerance)
        if rotation_only or self.ignore_position:
            return rotation
        return np.concatenate([goals[..., :3], rotation], axis=-1)

    def distance(self, achieved: Array, goal: Array) -> Array:
        """In the units of `embed`, but along the arc of the turn. From q to -q, that is a full turn."""
        if self.ignore_spin:
            # The stock angle compares Euler angles, which jump as the pen swings past the x axis.
            axes = (geometry.embed_rotation(each[..., 3:], ignore_spin=True) for each in (achieved, goal))
            angle = 2 * np.arcsin(np.minimum(geometry.distance(*axes) / 2, 1))
        else:
            angle = self._for_training(1)._angle(achieved, goal)
        return self._offset(achieved, goal) + angle * (self.tolerance / self.angle_tolerance)

    def strict_reward(self, achieved: Array, goal: Array, extras: Extras, strictness: float) -> Array:
        # Hindsight would reward a dropped pen for wherever it rolls to, and so teach the hand to drop it.
        is_dropped = (achieved[..., 2] < PALM_HEIGHT) & (self.ignore_spin and not self.dense)
        return np.where(is_dropped, -1, self._for_training(strictness).reward(achieved, goal, extras))

    def _for_training(self, strictness: float) -> "PoseTask":
        """Divide the tolerances. For a pen, treat q and -q as equal, or it could miss its own pose."""
        tolerance, angle = self.tolerance / strictness, self.angle_tolerance / strictness
        return replace(self, tolerance=tolerance, angle_tolerance=angle, signed=not self.ignore_spin)

    def _offset(self, achieved: Array, goal: Array) -> Array:
        offset = geometry.distance(achieved[..., :3], goal[..., :3])
        return np.zeros_like(offset) if self.ignore_position else offset

    def _angle(self, achieved: Array, goal: Array) -> Array:
        """The angle between two poses, as the stock environment scores it."""
        have, want = achieved[..., 3:], goal[..., 3:]
        if self.ignore_spin:
            from gymnasium_robotics.utils.rotations import euler2quat, quat2euler  # It loads MuJoCo.

            have = euler2quat(np.concatenate([quat2euler(have)[..., :2], quat2euler(want)[..., 2:]], axis=-1))
        # The quaternion of a jittered or partway goal is not of length 1.
        cosine = np.einsum("...i,...i->...", have, want) / geometry.distance(want, 0 * want)
        return 2 * np.arccos(np.clip(cosine if self.signed else np.abs(cosine), -1, 1))
