"""Features for goals that are poses: a position and a quaternion (w, x, y, z), or x, y and an angle.

With raw quaternions, a network has to learn each turn anew for every orientation that it starts from. For a
hand that holds the body, there is also a sense of touch, which is computed from the joints' angles.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from herl.structure import Body

RADIUS = 0.1
"""A turn counts as the arc that it sweeps at this distance from its axis, in metres."""
PADS = 3
"""How many points of a finger sense touch: its last two hinges and its tip."""
REACH = 0.02
"""A pad's signal decays over this distance from the body's surface, in metres."""
EPSILON = 1e-6


def turned(vector: Tensor, angle: Tensor) -> Tensor:
    """Vectors [..., N] whose first two numbers are turned by angles [..., 1]."""
    x, y, cosine, sine = vector[..., :1], vector[..., 1:2], angle.cos(), angle.sin()
    return torch.cat([cosine * x - sine * y, sine * x + cosine * y, vector[..., 2:]], dim=-1)


class PlanarInputs(nn.Module):
    """As `PoseInputs`, for poses [..., 3] in a plane."""

    def __init__(self, body: Body) -> None:
        super().__init__()
        self.body = body

    def forward(self, observation: Tensor, pose: Tensor, goal: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        angle, (shift, turn) = pose[..., 2:], (goal - pose).split(2, dim=-1)
        attitude = [] if self.body.orientation else [angle.cos(), angle.sin()]
        return attitude, [self.seen(shift, pose), torch.cat([turn.sin(), turn.cos()], dim=-1)]

    def seen(self, shift: Tensor, pose: Tensor) -> Tensor:
        """[..., 2] in the frame in which the policy acts. In the body's, one push serves at every angle."""
        return turned(shift, -pose[..., 2:]) if self.body.orientation else shift


class PoseInputs(nn.Module):
    """Describes a body's orientation, and the turn and the shift that remain to its goal."""

    def __init__(self, body: Body, touch: "Touch | None" = None) -> None:
        super().__init__()
        self.body, self.touch, self.spin = body, touch, nn.Buffer(torch.tensor(body.spin), persistent=False)
        product = torch.zeros(4, 4, 4)
        for index in range(4):
            product[index, index, 0] = -1
            product[0, index, index] = product[index, 0, index] = 1
        for first, second, third in (1, 2, 3), (2, 3, 1), (3, 1, 2):
            product[first, second, third], product[second, first, third] = 1, -1
        # A product of quaternions becomes one matrix product, because each torch call has a fixed cost.
        # The pairs of a and b times `to_turn` are a b*. Those of q and q times `to_matrix` are q axis q*.
        to_turn = product * torch.tensor([1, -1, -1, -1])[:, None]
        to_matrix = torch.einsum("iak,kjr->ijra", product, to_turn)[..., 1:, 1:]
        self.to_turn = nn.Buffer(to_turn.reshape(16, 4), persistent=False)
        self.to_matrix = nn.Buffer(to_matrix.reshape(16, 9), persistent=False)

    def forward(self, observation: Tensor, pose: Tensor, goal: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The features of the state, and the offsets to the goal. With touch, all are in the palm's frame."""
        matrix, offsets = self._matrix(pose), self.offsets(pose, goal)
        if not self.touch:
            return self._attitude(observation, matrix), offsets
        felt, palm = self.touch(observation, pose[..., :3], matrix)
        attitude = self._attitude(observation, palm @ matrix)
        return [*attitude, felt], [(palm @ offset[..., None])[..., 0] for offset in offsets]

    def _attitude(self, observation: Tensor, matrix: Tensor) -> list[Tensor]:
        """The body's orientation up to its symmetries, and its angular velocity in the matrix's frame."""
        body = self.body
        if body.shape == "cube":
            # The lowest moments of the three axes that tell a cube's orientations apart are of fourth order.
            squares, neighbours = matrix * matrix, matrix * matrix.roll(1, -2)
            lie = (squares[..., None, :] * neighbours[..., None, :, :]).sum(-1)
            lie = torch.cat([lie, (squares * squares).sum(-1, keepdim=True)], dim=-1)
        elif body.shape == "round":
            lie = matrix[..., 2:] * matrix[..., None, :, 2]
        else:
            lie = matrix
        spin = [(matrix * observation[..., None, self.spin]).sum(-1)] if body.spin else []
        return [lie.flatten(-2), *spin]

    def offsets(self, achieved: Tensor, goal: Tensor) -> list[Tensor]:
        """The turn [..., 3] from one pose to the other in the world's frame, and the shift if it counts.

        The turn is RADIUS * 4 sin(angle / 4) along its axis. The angle goes up to a full turn, from q to -q.
        """
        if self.body.ignore_spin:
            have, want = self._matrix(achieved)[..., 2], self._matrix(goal)[..., 2]
            cosine = (have * want).sum(-1, keepdim=True)
            turn = torch.cat([1 + cosine, torch.linalg.cross(have, want)], dim=-1)
        else:
            turn = _pairs(goal[..., 3:], achieved[..., 3:]) @ self.to_turn
        turn = _unit(turn)
        arc = turn[..., 1:] * ((1 + turn[..., :1]).clamp(min=EPSILON) / (8 * RADIUS**2)).rsqrt()
        return [arc] if self.body.ignore_position else [arc, goal[..., :3] - achieved[..., :3]]

    def _matrix(self, pose: Tensor) -> Tensor:
        """[..., 3, 3], whose columns are the body's axes."""
        quaternion = _unit(pose[..., 3:])
        return (_pairs(quaternion, quaternion) @ self.to_matrix).unflatten(-1, (3, 3))


def _pairs(first: Tensor, second: Tensor) -> Tensor:
    return (first[..., :, None] * second[..., None, :]).flatten(-2)


def _unit(vector: Tensor) -> Tensor:
    return nn.functional.normalize(vector, dim=-1, eps=EPSILON)


class Kinematics(nn.Module):
    """Computes the frames along C chains, from the fields of each `Chain`.

    Here and in `Touch`, the batch is the last axis, because torch is slow along an axis of three.
    """

    def __init__(self, chains: Sequence[Mapping[str, Any]]) -> None:
        super().__init__()
        length = max(len(chain["joints"]) for chain in chains)
        joints = torch.zeros(length, len(chains), dtype=torch.long)
        is_hinge = torch.zeros(length, len(chains), 1)
        frames = torch.eye(4).repeat(length + 1, len(chains), 1, 1)
        for index, chain in enumerate(chains):
            # A short chain begins with hinges that never turn.
            first = length - len(chain["joints"])
            joints[first:, index], is_hinge[first:, index] = torch.tensor(chain["joints"]), 1
            frames[first:, index, :3] = torch.tensor(chain["frames"]).reshape(-1, 3, 4)
        self.joints, self.is_hinge = (nn.Buffer(each, persistent=False) for each in (joints, is_hinge))
        self.frames = nn.Buffer(frames.mT.contiguous(), persistent=False)

    def forward(self, observation: Tensor) -> list[Tensor]:
        """From [O, B] to [C, 4, 3, B] for each frame after the first hinge's: three axes and the origin."""
        angles = observation[self.joints] * self.is_hinge
        frame = self.frames[0, :, :, :3, None].expand(-1, -1, -1, observation.shape[-1])
        frames = []
        for cosine, sine, fixed in zip(angles.cos(), angles.sin(), self.frames[1:], strict=True):
            x, y, z, origin = frame.unbind(1)
            cosine, sine = cosine[:, None], sine[:, None]
            turned = torch.stack([cosine * x + sine * y, cosine * y - sine * x, z, origin], dim=1)
            frame = (fixed @ turned.flatten(2)).reshape(turned.shape)
            frames.append(frame)
        return frames


class Touch(nn.Module):
    """Says where the body lies in the hand, and where each finger meets it, from the fields of a `Grip`."""

    def __init__(self, grip: Mapping[str, Any]) -> None:
        super().__init__()
        self.wrist, self.fingers = Kinematics([grip["wrist"]]), Kinematics(grip["fingers"])
        self.half_size = nn.Buffer(torch.tensor(grip["half_size"]).float()[:, None], persistent=False)
        self.skin = grip["skin"]

    def forward(self, observation: Tensor, position: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
        """Features [..., F] in the palm's frame, and the palm's axes as the rows of [..., 3, 3].

        The features are the body's position [..., 3], each fingertip's offset from it, and for each pad the
        surface's outward normal times a nearness, which is 1 on contact.
        """
        leading = observation.shape[:-1]
        sized = (observation, observation.shape[-1]), (position, 3), (rotation.mT, 9)
        joints, place, axes = (each.reshape(-1, size).T.contiguous() for each, size in sized)
        palm = self.wrist(joints)[-1][0]
        place = _apply(palm[:3], place - palm[3])
        axes = _apply(palm[:3], axes.reshape(3, 3, -1))
        pads = torch.cat([frame[:, 3] for frame in self.fingers(joints)[-PADS:]]) - place
        local = _apply(axes, pads)
        beyond = local - local.minimum(self.half_size).maximum(-self.half_size)
        gap = (beyond * beyond).sum(1, keepdim=True).sqrt() + EPSILON
        nearness = ((self.skin - gap).clamp(max=0) / REACH).exp()
        normals = _apply(axes.transpose(0, 1), beyond * (nearness / gap))
        tips = pads[-len(pads) // PADS :]
        features = torch.cat([place, tips.flatten(0, 1), normals.flatten(0, 1)])
        return features.T.reshape(*leading, -1), palm[:3].permute(2, 0, 1).reshape(*leading, 3, 3)


def _apply(rows: Tensor, vectors: Tensor) -> Tensor:
    """Matrices [3, 3, B] times vectors [..., 3, B]."""
    x, y, z = (rows[:, axis] * vectors[..., axis : axis + 1, :] for axis in range(3))
    return x + y + z
