"""A sense of touch that is computed from the joints' angles, for a hand that holds a body.

Tensors keep the batch on their last axis here, because torch is slow along an axis of three.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

PADS = 3
"""The points of a finger that feel: its last two hinges and its tip."""
REACH = 0.02
"""A pad's feeling fades with this distance from the body's surface, in metres."""
EPSILON = 1e-6


class Kinematics(nn.Module):
    """The frames along C chains, from the fields of each `Chain`."""

    joints: Tensor
    frames: Tensor
    is_hinge: Tensor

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
        for name, table in {"joints": joints, "is_hinge": is_hinge, "frames": frames.mT.contiguous()}.items():
            self.register_buffer(name, table, persistent=False)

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
    """Says where the body lies in the hand, and where each finger meets it. The arguments are a `Grip`'s."""

    half_size: Tensor

    def __init__(
        self,
        wrist: Mapping[str, Any],
        fingers: Sequence[Mapping[str, Any]],
        half_size: Sequence[float],
        skin: float,
    ) -> None:
        super().__init__()
        self.wrist, self.fingers, self.skin = Kinematics([wrist]), Kinematics(fingers), skin
        self.register_buffer("half_size", torch.tensor(half_size).float()[:, None], persistent=False)

    def forward(self, observation: Tensor, position: Tensor, rotation: Tensor) -> tuple[Tensor, Tensor]:
        """Features [..., F] in the palm's frame, and the palm's axes as the rows of [..., 3, 3].

        The features are the body's position [..., 3], each fingertip's offset from it, and for each pad the
        surface's outward normal times a nearness, which is 1 on contact.
        """
        leading = observation.shape[:-1]
        joints, place, axes = (
            each.reshape(-1, size).T.contiguous()
            for each, size in ((observation, observation.shape[-1]), (position, 3), (rotation.mT, 9))
        )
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
