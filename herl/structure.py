"""What can be known of a task beyond its reward: its effector, its symmetries and its geometry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from herl.core import Array


def as_tuples(matrix: Array) -> tuple[tuple[float, ...], ...]:
    """A measured matrix as the parts of a structure hold it, and short enough to read in a config."""
    return tuple(tuple(float(f"{each:.6g}") for each in row) for row in matrix)


@dataclass(frozen=True)
class Reflection:
    """The map x -> x[order] * sign + offset over the last axis."""

    order: Array
    sign: Array
    offset: Array

    @classmethod
    def of(
        cls,
        size: int,
        negate: Sequence[int] = (),
        about: Sequence[tuple[int, float]] = (),
        swap: Sequence[tuple[int, int]] = (),
    ) -> "Reflection":
        """Negate some numbers, reflect others `about` (index, centre), and exchange the pairs in `swap`."""
        order, sign, offset = np.arange(size), np.ones(size, np.float32), np.zeros(size, np.float32)
        sign[list(negate)] = -1
        for index, centre in about:
            sign[index], offset[index] = -1, 2 * centre
        for first, second in swap:
            order[first], order[second] = second, first
        return cls(order, sign, offset)

    def __call__(self, values: Array) -> Array:
        return values[..., self.order] * self.sign + self.offset


@dataclass(frozen=True)
class Symmetry:
    """A reflection of the world that maps possible transitions to possible ones with the same reward."""

    observation: Reflection
    goal: Reflection
    action: Reflection


@dataclass(frozen=True)
class Body:
    """A rigid body whose pose is the goal: a position and a quaternion (w, x, y, z), or x, y and an angle."""

    orientation: tuple[int, ...] = ()
    """Where the observation repeats the quaternion or the angle, if it does. With an angle's place, the
    policy sees shifts in the body's frame, as suits `actions.heading`."""
    spin: tuple[int, ...] = ()
    """Where the observation holds the angular velocity in the body's own frame, if it does."""
    shape: Literal["any", "cube", "round"] = "any"
    """Which orientations a hand cannot tell apart. A `round` body is the same turned or flipped about z."""
    ignore_position: bool = False
    ignore_spin: bool = False
    """Whether the goal is only the direction of the body's z axis."""


@dataclass(frozen=True)
class Servos:
    """Actions that are targets for joints whose positions are observed. One entry for each action number."""

    joints: tuple[int, ...]
    """Where the observation holds the joint's position."""
    low: tuple[float, ...]
    """The position that the least action aims for."""
    high: tuple[float, ...]
    drive: tuple[tuple[float, ...], ...] = ()
    """[4, A] if actions change the targets: the weights that give an action from the new target, the joint's
    position, the last target and 1. `low` and `high` are then the limits of the targets."""

    def action(self, target: Any, position: Any, last: Any, xp: Any) -> Any:
        """[..., A] the action that sets these targets. `xp` is NumPy or torch."""
        if not self.drive:
            low, high = (xp.asarray(each, dtype=target.dtype) for each in (self.low, self.high))
            return (2 * target - low - high) / (high - low)
        weights = xp.asarray(self.drive, dtype=target.dtype)
        return weights[0] * target + weights[1] * position + weights[2] * last + weights[3]

    def holding(self, observation: Array) -> Array:
        """[..., A] the action in [-1, 1] whose targets are the joints' current positions."""
        positions = observation[..., list(self.joints)].astype(float)
        return np.asarray(self.action(positions, positions, positions, np))


@dataclass(frozen=True)
class Chain:
    """Hinges in a row. Each turns its frame about that frame's z axis."""

    joints: tuple[int, ...]
    """Where the observation holds their angles."""
    frames: tuple[tuple[float, ...], ...]
    """Each hinge's frame relative to the one before, then the tip's: [rotation | shift], 3 x 4 by rows."""

    def has_links_of(self, frames: Sequence[Sequence[float]]) -> bool:
        """Whether other `frames` put the hinges in the same places. The tip may differ."""
        return len(frames) == len(self.frames) and np.allclose(frames[:-1], self.frames[:-1], atol=1e-5)


@dataclass(frozen=True)
class Grip:
    """The hand that holds the `Body`, and the body's surface, which is a box with a rounded skin."""

    wrist: Chain
    """From the world to the palm."""
    fingers: tuple[Chain, ...]
    """From the palm to each fingertip, with at least three hinges."""
    half_size: tuple[float, ...]
    """Half the box's size along each axis. A ball has 0 along all three axes, and a rod along two."""
    skin: float
    """How far from the box the middle of a finger is when it touches the body."""


@dataclass(frozen=True)
class Arm:
    """An arm over a table. The first actions are targets for its chain's hinges. Lengths are in metres."""

    chain: Chain
    """From the world to the tool's point. The tool points along z, and its fingers close along x."""
    low: tuple[float, ...]
    """The lowest corner of the box in which the tool's point may move without touching the table."""
    high: tuple[float, ...]
    size: float
    """The width of the object, or in a task without one, about the tolerance."""
    seconds: float
    """The duration of a step."""
    radius: float = 0.0
    """How far the closed tool extends to the side of its point."""
    gripper: tuple[float, ...] = ()
    """If the object is to be grasped, the last action's targets that close the gripper and that open it."""
    orientation: tuple[int, ...] = ()
    """Where the observation holds the object's quaternion (w, x, y, z), if it does."""
    has_object: bool = True
    """If not, the achieved goal is the tool's point."""


@dataclass(frozen=True)
class Steering:
    """What a script needs in order to push or grasp with the effector. Lengths are in the goal's units."""

    holding: tuple[tuple[float, ...], ...]
    """[O + 1, A] `[*observation, 1] @ holding` is the action that keeps the effector where it is."""
    moving: tuple[tuple[float, ...], ...]
    """[G, A] `step @ moving` is what an action needs on top of that to take this step."""
    size: float
    """About the width of the object."""
    radius: float
    """How far the effector extends to the side."""
    opening: tuple[float, ...] = ()
    """[A] if the object is to be grasped, the action that opens the gripper. Its negative closes it."""
    finger: int = 0
    """Where the observation then holds a finger's position."""
    widths: tuple[float, ...] = ()
    """That position when the gripper is closed, when it holds the object, and when it is open."""


@dataclass(frozen=True)
class TaskStructure:
    """Optional knowledge of a task."""

    effector: tuple[int, ...] = ()
    """Where the observation holds the effector's position, in the coordinates of the goal."""
    symmetries: Mapping[str, Symmetry] = field(default_factory=dict)
    """Reflections by name."""
    details: tuple[int, ...] = ()
    """Entries of the observation that hardly matter. A policy learns sooner if it does not see them."""
    body: Body | None = None
    """Given if goals are poses."""
    servos: Servos | None = None
    """Given if actions are joint targets."""
    effector_offset: Literal[-1, 0, 1] = 0
    """1 if the effector's entries hold its position minus the achieved goal, and -1 if the reverse."""
    grip: Grip | None = None
    """Given if a hand holds the body."""
    arm: Arm | None = None
    """Given, together with `servos`, if the kinematics of an arm are known."""
    steering: Steering | None = None
    """Given, together with `effector`, if a script can solve the task."""
