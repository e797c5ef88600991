"""Control of an arm's tool: the policy moves a point, and inverse kinematics turns that into joint targets.

Training runs this code on NumPy arrays and the deployed policy on torch tensors, so it uses only what the two
share and what ONNX can express. Shapes use B states, J hinges and A joint targets.
"""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from herl.structure import Arm, Chain, Servos

Values = Any
"""An array or a tensor."""
TILT_WEIGHT = 0.05
"""A tilt of a radian weighs as this share of the reach. Five joints cannot hold every orientation."""
DAMPING = 0.01
RIGHTING = 0.3
"""The share of its tilt that the tool loses in a step."""
GRIP_SECONDS = 0.25
"""The shortest time in which the gripper's target goes from open to closed."""
JOINT_SPEED = 3.0
FEATURES = {"point": 3, "lead": 3, "heading": 2, "grip": 1, "alignment": 2}
"""The sizes of the tool's position, the way from it to its target, the direction in which the fingers close,
the gripper's target and the alignment with the object."""


class ArmKinematics:
    """The forward and inverse kinematics of a chain whose hinges stay between `low` and `high` [J]."""

    def __init__(self, chain: Chain, low: Sequence[float], high: Sequence[float], xp: Any = np) -> None:
        frames = np.tile(np.eye(4), (len(chain.frames), 1, 1))
        frames[:, :3] = np.reshape(chain.frames, (-1, 3, 4))
        self.low, self.high = (xp.asarray(each, dtype=xp.float32) for each in (low, high))
        self.reach = float(np.linalg.norm(frames[2:, :3, 3], axis=1).sum())
        """The length of the arm from its second hinge on."""
        quarter_turn = np.pad([[0, -1], [1, 0]], (0, 2))
        # A turn about z is the sum of these three, times 1, its cosine and its sine.
        terms = [each @ frames[1:] for each in (np.diag([0, 0, 1, 1]), np.diag([1, 1, 0, 0]), quarter_turn)]
        arrays = (xp.asarray(np.array(each), dtype=xp.float32) for each in (frames[0], terms, np.eye(6)))
        self._base, self._terms, self._eye = arrays

    @property
    def xp(self) -> Any:
        """NumPy or torch. An attribute that held the module could not be copied or pickled."""
        return sys.modules[type(self.low).__module__]

    def frames(self, angles: Values) -> Values:
        """[B, J + 1, 3, 4] each hinge's frame in the world and then the tool's, for angles [B, J]."""
        xp, (fixed, by_cosine, by_sine), angles = self.xp, self._terms, angles[..., None, None]
        links = fixed + xp.cos(angles) * by_cosine + xp.sin(angles) * by_sine
        frames = [self._base + 0 * links[:, 0]]
        for hinge in range(len(fixed)):
            frames.append(frames[-1] @ links[:, hinge])
        return xp.stack(frames, 1)[:, :, :3]

    def step(self, angles: Values, frames: Values, shift: Values, turn: Values, most: float) -> Values:
        """[B, J] the angles after the tool has shifted [B, 3], and turned [B, 1] about the vertical.

        The tool also comes nearer to pointing down. A joint that would pass its limit stops there, and the
        others make up for it. The whole move is shortened so that no angle changes by more than `most`.
        """
        xp, axes, tool = self.xp, frames[:, :-1, :, 2], frames[:, -1]
        levers = (tool[:, None, :, 3] - frames[:, :-1, :, 3]) / self.reach
        jacobian = xp.concatenate([xp.linalg.cross(axes, levers), TILT_WEIGHT * axes], 2)
        spin = xp.concatenate([-RIGHTING * tool[:, 1:2, 2], RIGHTING * tool[:, 0:1, 2], turn], 1)
        wanted = xp.concatenate([shift / self.reach, TILT_WEIGHT * spin], 1)
        free = angles + self._solve(jacobian, wanted)
        is_stopped = (free < self.low) | (free > self.high)
        forced = (xp.clip(free, self.low, self.high) - angles) * is_stopped
        rest = self._solve(jacobian * ~is_stopped[..., None], wanted - (forced[..., None] * jacobian).sum(1))
        change = xp.clip(angles + forced + rest, self.low, self.high) - angles
        return angles + change / xp.clip(xp.amax(abs(change), 1)[:, None] / most, 1, None)

    def _solve(self, jacobian: Values, wanted: Values) -> Values:
        """Damped least squares for a Jacobian [B, J, 6]. It eliminates by hand, as ONNX has no solver."""
        rows = self.xp.concatenate([jacobian.mT @ jacobian + DAMPING**2 * self._eye, wanted[..., None]], 2)
        for at in (slice(index, index + 1) for index in range(6)):
            rows = rows - (rows[:, :, at] - self._eye[:, at]) * (rows[:, at] / rows[:, at, at])
        return (jacobian @ rows[:, :, 6:])[..., 0]


class Tool:
    """Turns steps of the tool into joint targets, and adds the tool's features to the observation.

    An action in [-1, 1] is a shift along x, y and z. With a gripper, a turn about the vertical and an opening
    of the fingers follow. Each moves the last targets, so 0 holds still however late or weak the servos are.
    A shift and a turn grow with the square of their numbers, which makes small ones precise.

    The caller keeps a memory [B, memory_size] of the targets and a 1. It is 0 as an episode begins.

    Args:
        vectors: The size of the observation without its images. The features are inserted at this index.
        speed: The tool's highest speed along each axis, in metres a second.
        joint_speed: The highest speed of a joint's target, in radians a second.
    """

    def __init__(
        self, arm: Arm, servos: Servos, vectors: int, speed: float, joint_speed: float, xp: Any = np
    ) -> None:
        self.arm, self.servos, self.vectors, self.hinges = arm, servos, vectors, len(arm.chain.joints)
        self.arguments = {"arm": asdict(arm), "servos": asdict(servos), "vectors": vectors}
        self.arguments |= {"speed": speed, "joint_speed": joint_speed}
        self.joints, self.memory_size = list(servos.joints), len(servos.joints) + 1
        self.action_size = 5 if arm.gripper else 3
        self.stride, self.joint_stride = speed * arm.seconds, joint_speed * arm.seconds
        if servos.drive:  # An action can change a target by only so much.
            self.joint_stride = min(self.joint_stride, 1 / float(np.abs(np.sum(servos.drive[1:3], 0)).max()))
        low, high = np.sort([servos.low, servos.high], axis=0)[:, : self.hinges]
        self.kinematics = ArmKinematics(arm.chain, low, high, xp)
        self._box_low, self._box_high = (xp.asarray(each, dtype=xp.float32) for each in (arm.low, arm.high))

    def observe(self, observation: Values, memory: Values) -> Values:
        """The observations [B, O] with the features that `FEATURES` lists."""
        joints, targets = observation[:, self.joints], self._targets(observation, memory)
        real, aimed = (self.kinematics.frames(each[:, : self.hinges])[:, -1] for each in (joints, targets))
        grip = targets[:, -1:] if self.arm.gripper else 0 * targets[:, -1:]
        alignment = self._alignment(observation, aimed[:, 0, 0], aimed[:, 1, 0])
        features = [real[..., 3], aimed[..., 3] - real[..., 3], aimed[:, :2, 0], grip, alignment]
        vectors, images = observation[:, : self.vectors], observation[:, self.vectors :]
        return self.kinematics.xp.concatenate([vectors, *features, images], 1)

    def command(self, action: Values, observation: Values, memory: Values) -> tuple[Values, Values]:
        """The environment's actions [B, A] in [-1, 1] for the tool's, and the next memory."""
        xp, last = self.kinematics.xp, self._targets(observation, memory)
        angles, fingers, eased = last[:, : self.hinges], last[:, self.hinges :], action * abs(action)
        frames = self.kinematics.frames(angles)
        point = frames[:, -1, :, 3]
        shift = xp.clip(point + self.stride * eased[:, :3], self._box_low, self._box_high) - point
        turn = self.joint_stride * eased[:, 3:4] if self.arm.gripper else 0 * point[:, :1]
        angles = self.kinematics.step(angles, frames, shift, turn, self.joint_stride)
        if self.arm.gripper:
            closed, opened = self.arm.gripper
            stride = min(abs(opened - closed) * self.arm.seconds / GRIP_SECONDS, self.joint_stride)
            wanted = fingers + (stride if opened > closed else -stride) * action[:, 4:]
            fingers = xp.clip(xp.clip(wanted, *sorted(self.arm.gripper)), fingers - stride, fingers + stride)
        targets = xp.concatenate([angles, fingers], 1)
        memory = xp.concatenate([targets, xp.ones_like(turn)], 1)
        return xp.clip(self.servos.action(targets, observation[:, self.joints], last, xp), -1, 1), memory

    def _targets(self, observation: Values, memory: Values) -> Values:
        """[B, A] the last targets. An episode begins with the joints' own positions."""
        return self.kinematics.xp.where(memory[:, -1:] > 0, memory[:, :-1], observation[:, self.joints])

    def _alignment(self, observation: Values, cosine: Values, sine: Values) -> Values:
        """[B, 2] the cosine and sine of four times the angle from the tool's heading to a cube's edges."""
        stack = self.kinematics.xp.stack
        if not self.arm.orientation:
            return stack([0 * cosine, 0 * sine], 1)
        w, x, y, z = (observation[:, index] for index in self.arm.orientation)
        # The horizontal parts of the object's three axes. Whichever stands upright adds nothing.
        along_x = stack([1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)])
        along_y = stack([2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)])
        real, imaginary = along_x * cosine + along_y * sine, along_y * cosine - along_x * sine
        for _ in range(2):
            real, imaginary = real * real - imaginary * imaginary, 2 * real * imaginary
        return stack([real.sum(0), imaginary.sum(0)], 1) / 2
