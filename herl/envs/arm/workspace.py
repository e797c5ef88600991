"""Finding a part of the table that an arm can reach with its tool pointing down, and a home pose above it."""

from collections import Counter
from collections.abc import Callable
from itertools import product

import numpy as np

from herl.core import Array, InputError, require
from herl.envs.arm import ArmSettings
from herl.tool import ArmKinematics

REGION_WIDTH = 5
"""In units of the object's size."""
Pairs = set[tuple[str, str]]


def find_workspace(
    kinematics: ArmKinematics,
    settings: ArmSettings,
    size: float,
    heights: tuple[float, float, float],
    contacts: Callable[[Array], Pairs],
) -> tuple[Array, Array, Pairs]:
    """Try regions around the base, each from several postures, and take the one that is easiest to reach.

    Args:
        heights: Those of the tool at home, at the table and at the highest goal.
        contacts: Gives the pairs of bodies that touch in a posture [J].

    Returns the regions of the starts and of the goals [2, 2, 2], each as its least and its greatest x and y,
    the home posture [J], and the pairs of bodies that overlap by design.
    """
    regions, homes = _candidates(kinematics, settings, size)
    if not settings.home:
        homes = _move(kinematics, homes, np.insert(regions[:, 0].mean(1), 2, heights[0], axis=1), 60)[0]
    choices = product((0, 1), repeat=3)
    corners = [np.insert(regions[:, at, [x, y], [0, 1]], 2, heights[1 + at], axis=1) for at, x, y in choices]
    moves = [_move(kinematics, homes, each, 25) for each in corners]
    angles, misses, tilts = map(np.array, zip(*moves, strict=True))
    low, high = kinematics.low, kinematics.high
    crowding = (((2 * homes - low - high) / (high - low)) ** 4).max(1)
    travel = abs(angles - homes).max((0, 2))
    # Of equally good candidates, the one in front of the arm wins.
    costs = 4 * tilts[:4].max(0) + tilts[4:].max(0) + travel + crowding + np.linspace(0, 0.5, len(homes))

    postures = np.random.default_rng(0).uniform(low, high, (40, len(low)))
    counts = Counter(pair for posture in postures for pair in contacts(posture))
    overlapping = {pair for pair, count in counts.items() if count > 0.9 * len(postures)}
    obstacle = f"the tool misses a corner by {misses.max(0).min():.2g} m"
    for index in (at for at in np.argsort(costs) if misses[:, at].max() < size / 4):
        collisions = set().union(*map(contacts, [homes[index], *angles[:, index]])) - overlapping
        if not collisions:
            return regions[index], homes[index], overlapping
        obstacle = " would collide with ".join(max(collisions)).replace("world", "the table or the scene")
    raise InputError(
        f"The arm cannot reach a region of the table: {obstacle}. Set arm.table_height or arm.region, or "
        "lower arm.object_size, which shrinks the region."
    )


def _candidates(kinematics: ArmKinematics, settings: ArmSettings, size: float) -> tuple[Array, Array]:
    """Regions [B, 2, 2, 2], each with a posture [B, J] to reach it from."""
    low, high = kinematics.low, kinematics.high
    spread = np.random.default_rng(0).uniform(-1, 1, (12, len(low)))
    spread[0] = spread[:, -1] = 0
    postures = (low + high) / 2 + spread * np.minimum((high - low) / 2, 2)
    ways = np.array([(1, 0), (0, 1), (0, -1), (-1, 0)])[:, None] * np.c_[[0.5, 0.4, 0.6, 0.3, 0.7]]
    centres = kinematics.frames(postures)[0, 0, :2, 3] + kinematics.reach * ways.reshape(-1, 2)
    if home := settings.home:
        fits = len(home) == len(low) and (low <= home).all() and (high >= home).all()
        require(fits, f"arm.home needs {len(low)} angles between {as_typed(low)} and {as_typed(high)}.")
        postures = np.array([home])
        centres = kinematics.frames(postures)[:, -1, :2, 3]
    starts = centres[:, None] + REGION_WIDTH * size / 2 * np.c_[[-1, 1]]
    starts = np.reshape(settings.region, (1, 2, 2)) if settings.region else starts
    goals = np.reshape(settings.goal_region, (1, 2, 2)) if settings.goal_region else starts
    regions = np.stack(np.broadcast_arrays(starts, goals), axis=1)
    is_ordered = (regions[:, :, 0] <= regions[:, :, 1]).all()
    require(is_ordered, "arm.region and arm.goal_region must be [least x, least y, greatest x, greatest y].")
    return regions.repeat(len(postures), 0), np.tile(postures, (len(regions), 1))


def _move(kinematics: ArmKinematics, angles: Array, points: Array, steps: int) -> tuple[Array, Array, Array]:
    """The angles [B, J] that bring the tool to points [B, 3], and the distances and tilts [B] left over."""
    for _ in range(steps):
        frames = kinematics.frames(angles)
        angles = kinematics.step(angles, frames, points - frames[:, -1, :, 3], 0 * points[:, :1], most=0.3)
    tool = kinematics.frames(angles)[:, -1]
    return angles, np.linalg.norm(points - tool[..., 3], axis=1), np.arccos(np.clip(-tool[:, 2, 2], -1, 1))


def as_typed(values: Array) -> str:
    """Numbers as a list that can be typed as an override."""
    return f"[{','.join(f'{value + 0:.3g}' for value in np.ravel(values).round(4))}]"
