"""A script that pushes or picks. It shows that a task can be solved, and gives the first successes.

It has no memory, so it can say what it would do in any state and for any goal. It knows nothing of one
particular robot, and every length in it is a multiple of the object's size. The third coordinate points up.
"""

import numpy as np

from herl.core import Array, State
from herl.geometry import effector_position
from herl.structure import TaskStructure
from herl.tool import FEATURES, Tool

GAIN = 0.5
"""The share of a way that a measured effector is asked to cover in one step."""


def script(tool: Tool, state: State) -> Array:
    """The tool's actions [B, ...] for states [B, ...] with the tool's features."""
    arm, (observation, *places) = tool.arm, state
    # Goals without a height lie on the table.
    achieved, goal = (np.pad(each, [(0, 0), (0, 1)], constant_values=arm.low[2])[:, :3] for each in places)
    features = np.split(observation[:, tool.vectors :], np.cumsum([*FEATURES.values()]), axis=1)
    point, lead, _, grip, alignment, _ = features
    gap, way = (achieved - point) / arm.size, (goal - achieved) / arm.size
    if not arm.gripper:
        shift = _push(gap, way, arm.radius / arm.size) if arm.has_object else way
        return _eased((arm.size * shift - lead) / tool.stride)
    (closed, opened), angle = arm.gripper, np.arctan2(alignment[:, 1:], alignment[:, :1]) / 4
    openings = ((each - closed) / (opened - closed) for each in (observation[:, tool.joints[-1:]], grip))
    shift, turn, opening = _pick(gap, way, angle, *openings)
    moves = (arm.size * shift - lead) / tool.stride, turn / tool.joint_stride
    return np.hstack([*map(_eased, moves), opening])


def steered_script(structure: TaskStructure, state: State) -> Array:
    """The environment's actions [B, A] for states [B, ...], by the structure's effector and steering."""
    steering, (observation, achieved, goal) = structure.steering, state
    assert steering
    point = effector_position(observation[:, structure.effector], achieved, structure.effector_offset)
    gap, way = (achieved - point) / steering.size, (goal - achieved) / steering.size
    if steering.opening:
        (closed, held, opened), finger = steering.widths, observation[:, [steering.finger]]
        openings = ((finger - each) / (opened - each) for each in (closed, held))
        shift, _, opening = _pick(gap, way, 0 * finger, *openings)
        grip = opening * steering.opening
    else:
        shift, grip = _push_around(gap, way, steering.radius / steering.size), np.zeros(1)
    move, (*by_state, level) = GAIN * steering.size * shift @ steering.moving, steering.holding
    holding = observation[:, : len(by_state)] @ by_state + level
    return np.clip(holding + move / np.maximum(1, np.abs(move).max(1, keepdims=True)) + grip, -1, 1)


def _pick(gap: Array, way: Array, angle: Array, opening: Array, target: Array) -> tuple[Array, Array, Array]:
    """Come down on the object along a funnel, close, and carry it. Openings go from 0, closed, to 1."""
    miss = _length(gap[:, :2]) + np.abs(angle)
    is_around = _length(gap) < np.where(target < 0.9, 1.3, 0.3)
    is_held = is_around & (target < 0.05) & (opening < 0.8)
    height = np.where(is_around, 0, np.clip(3 * (miss + 1 - opening - 0.25), 0, 1.5))
    shift = np.where(is_held, way, gap + height * [0, 0, 1])
    return shift, np.where(is_around, 0, angle), np.where(is_around, -1.0, 1.0)


def _push(gap: Array, way: Array, radius: float) -> Array:
    """Hop to the object's far side from the goal, come down, and push while keeping to the line."""
    flat, forwards = gap * [1, 1, 0], way * [1, 1, 0] / (_length(way[:, :2]) + 1e-6)
    behind = (flat * forwards).sum(1, keepdims=True)
    aside = flat - behind * forwards
    is_lined_up = (behind > 0.3) & (_length(aside) < 0.5) & (gap[:, 2:] > -0.5)
    to_start = flat - (radius + 1) * forwards
    is_blocked = (behind < radius + 0.3) & (_length(flat) < radius + 1.5) & (gap[:, 2:] > -0.9)
    height = gap[:, 2:] + np.clip(3 * (_length(to_start) - 0.4), -0.2, 1.4)
    hop = np.where(is_blocked, 0, to_start) + height * [0, 0, 1]
    push = 1.5 * aside + np.minimum(_length(way), 0.4) * forwards + (gap - flat) - [0, 0, 0.2]
    return np.where(_length(way) < 0.4, 0, np.where(is_lined_up, push, hop))


def _push_around(gap: Array, way: Array, radius: float) -> Array:
    """Circle the object to its far side from the goal, and push. This needs no third coordinate."""
    place, goal = -gap[:, 0] - 1j * gap[:, 1], way[:, 0] + 1j * way[:, 1]
    forwards = np.exp(1j * np.angle(goal))
    angle, contact = np.angle(-place / forwards), radius + 0.5
    # The further the effector is from the line of the push, the more distance it keeps.
    distance = contact + np.clip(2.5 * np.abs(angle) - 0.3 - np.minimum(np.abs(goal), 0.7), -1, 0.6)
    wanted = -forwards * distance * np.exp(1j * (angle - angle.clip(-0.9, 0.9)))
    shift = np.where(np.abs(goal) < 0.4, 0, wanted - place)
    return np.column_stack([shift.real, shift.imag, gap[:, 2:]])


def _eased(strides: Array) -> Array:
    """The action that covers half of a way [B, ...], or as much of that as one step can."""
    wanted = strides / np.maximum(2, np.abs(strides).max(1, keepdims=True))
    return np.sign(wanted) * np.abs(wanted) ** 0.5


def _length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=1, keepdims=True)
