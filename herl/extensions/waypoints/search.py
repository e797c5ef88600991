"""A search over waypoints, which breaks a long trip into short ones that a policy can make."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from herl.agents.policy import PolicyPart, Tensors
from herl.core import Array
from herl.geometry import distance

REACH = 20
"""The steps to the waypoint that the policy is sent to."""
NO_ROUTE = 1e6
MOST_GOALS = 50_000
"""Waypoints are chosen among about this many of the recorded goals."""


class Waypoints(PolicyPart):
    """A map of recorded goals, with the length of the shortest route between each two.

    Attributes:
        points: [K, G]
        steps: [K, K] from one to another, or `NO_ROUTE`.
    """

    def __init__(self, points: Tensor, steps: Tensor) -> None:
        super().__init__()
        self.points = nn.Buffer(points)
        self.steps = nn.Buffer(steps)

    def load_state_dict(self, state_dict: Mapping[str, Any], *options: Any, **named: Any) -> Any:
        """Take over another map, which may have another number of points."""
        for name, own in dict(self.named_buffers()).items():
            setattr(self, name, own.new_empty(state_dict[name].shape))
        return super().load_state_dict(state_dict, *options, **named)

    def forward(self, achieved: Tensor, goal: Tensor) -> Tensor:
        """Return goals [B, G]: the waypoint within reach that has the shortest route to the goal.

        A route ends at the nearest waypoint to the goal that any route leads to. Once that is within reach,
        the goal stays as it is.
        """
        outward = self.steps[self._gaps(achieved).argmin(dim=1)]
        last = torch.where(outward < NO_ROUTE, self._gaps(goal), torch.inf).argmin(dim=1)
        best = torch.where(outward <= REACH, self.steps.T[last], NO_ROUTE).argmin(dim=1)
        return torch.where(outward.gather(1, last[:, None]) > REACH, self.points[best], goal)

    def before(self, state: Tensors, kept: Tensor) -> Tensors:
        observation, achieved, goal = state
        return observation, achieved, self.to(goal.device)(achieved, goal)

    def entries(self) -> dict[str, Any]:
        return {"waypoints": {name: value.cpu() for name, value in self.state_dict().items()}}

    def _gaps(self, goals: Tensor) -> Tensor:
        return (goals[:, None] - self.points).square().sum(dim=-1)

    @property
    def typical_trip(self) -> float:
        """The median steps of a route."""
        return float(self.steps[self.steps < NO_ROUTE].median())


def map_waypoints(paths: list[Array], count: int) -> Waypoints:
    """At most `count` waypoints, from each episode's achieved goals [T + 1, G].

    Each goal belongs to its nearest waypoint. Two waypoints are joined if a recorded step led from one to the
    other, so no route relies on a learned value. The join takes as long as their distance does at the speed
    of those steps.
    """
    # Here, since a policy that is only played needs no SciPy.
    from scipy.sparse import csgraph, csr_array

    goals = np.concatenate(paths, dtype=np.float32)
    points = _spread_out(goals[:: 1 + len(goals) // MOST_GOALS], count)
    centred, lengths = points - points.mean(0), np.square(points - points.mean(0)).sum(1)
    parts = np.array_split(goals - points.mean(0), 1 + len(goals) // 256)
    nearest = np.concatenate([(lengths - 2 * part @ centred.T).argmin(1) for part in parts])
    crosses = np.append(nearest[1:] != nearest[:-1], False)
    crosses[np.cumsum([len(path) for path in paths]) - 1] = False
    (step,) = crosses.nonzero()
    joins, join = np.unique(nearest[step] * len(points) + nearest[step + 1], return_inverse=True)
    ends = np.divmod(joins, len(points))
    speed = np.bincount(join, distance(goals[step], goals[step + 1])) / np.bincount(join)
    durations = np.clip(distance(points[ends[0]], points[ends[1]]) / speed, 1, REACH)
    steps = csgraph.dijkstra(csr_array((durations, ends), shape=(len(points), len(points))))
    return Waypoints(torch.from_numpy(points), torch.from_numpy(steps.clip(max=NO_ROUTE).astype(np.float32)))


def _spread_out(goals: Array, count: int) -> Array:
    """Distinct goals by farthest-point sampling, which covers rare places as well as crowded ones."""
    chosen, gaps, columns = [0], np.full(len(goals), np.inf, np.float32), goals.T.copy()
    while len(chosen) < count:
        np.minimum(gaps, np.square(columns - goals[chosen[-1], :, None]).sum(0), out=gaps)
        if not gaps.any():
            break
        chosen.append(int(gaps.argmax()))
    return goals[chosen]
