"""Inputs for goals that are poses [..., 7]: a position and a quaternion (w, x, y, z).

With raw quaternions, a network has to learn each turn anew for every orientation that it starts from.
"""

import torch
from torch import Tensor, nn

from herl.agents.nn.touch import Touch
from herl.structure import Body

RADIUS = 0.1
"""A turn counts as the arc that it sweeps at this distance from its axis, in metres."""
EPSILON = 1e-6


class PoseInputs(nn.Module):
    """Products of quaternions are done as one matrix product each, because torch's cost is per call."""

    to_turn: Tensor
    to_matrix: Tensor

    def __init__(self, body: Body, touch: Touch | None = None) -> None:
        super().__init__()
        self.body, self.touch = body, touch
        product = torch.zeros(4, 4, 4)
        for index in range(4):
            product[index, index, 0] = -1
            product[0, index, index] = product[index, 0, index] = 1
        for first, second, third in (1, 2, 3), (2, 3, 1), (3, 1, 2):
            product[first, second, third], product[second, first, third] = 1, -1
        # The pairs of a and b times `to_turn` are a b*. Those of q and q times `to_matrix` are q axis q*.
        to_turn = product * torch.tensor([1, -1, -1, -1])[:, None]
        to_matrix = torch.einsum("iak,kjr->ijra", product, to_turn)[..., 1:, 1:]
        self.register_buffer("to_turn", to_turn.reshape(16, 4), persistent=False)
        self.register_buffer("to_matrix", to_matrix.reshape(16, 9), persistent=False)

    def forward(self, observation: Tensor, pose: Tensor, goal: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The features of the state, and the offsets to the goal. With touch, all are in the palm's frame."""
        offsets = self.offsets(pose, goal)
        if not self.touch:
            return self.attitude(observation, pose), offsets
        matrix = self._matrix(pose)
        felt, palm = self.touch(observation, pose[..., :3], matrix)
        attitude = self._attitude(observation, palm @ matrix)
        return [*attitude, felt], [(palm @ offset[..., None])[..., 0] for offset in offsets]

    def attitude(self, observation: Tensor, pose: Tensor) -> list[Tensor]:
        """How the body lies, and its angular velocity in the world's frame."""
        return self._attitude(observation, self._matrix(pose))

    def _attitude(self, observation: Tensor, matrix: Tensor) -> list[Tensor]:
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
        spin = [(matrix * observation[..., None, list(body.spin)]).sum(-1)] if body.spin else []
        return [lie.flatten(-2), *spin]

    def offsets(self, achieved: Tensor, goal: Tensor) -> list[Tensor]:
        """The turn [..., 3] from one pose to the other in the world's frame, and the shift if it counts.

        The turn is RADIUS * 4 sin(angle / 4) along its axis. The angle goes up to a full turn, from q to -q.
        """
        if self.body.ignore_spin:
            have, want = self._matrix(achieved)[..., 2], self._matrix(goal)[..., 2]
            turn = torch.cat(
                [1 + (have * want).sum(-1, keepdim=True), torch.linalg.cross(have, want)], dim=-1
            )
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
