"""A log of an arm's joints, brought into the order and the units of that arm's scene."""

import numpy as np

from herl.core import Array, require
from herl.datasets.reading import Log, in_pieces
from herl.envs import Description
from herl.tool import ArmKinematics

SLACK = 0.25
"""A real arm's calibration may put a joint this many radians beyond the limits in its file."""


def into_scene(log: Log, description: Description) -> None:
    """Convert the log in place. If the task has no object, the achieved goal is the tool's position."""
    arm, spec, facts = description.structure.arm, description.spec, description.interface
    assert arm
    if len(log.arrays["observation"]) > 1 and spec.has_images:
        return
    joints, low, high = facts["action"], np.array(spec.action_low), np.array(spec.action_high)
    states, actions = (_in_order(log, role, joints) for role in ("observation", "action"))
    require(
        states.shape[1] >= spec.observation_size and actions.shape[1] == len(joints),
        f"{log.name} observes {', '.join(log.names['observation'])}, and the task needs "
        f"{', '.join(facts['observation'])}, with an action for each joint. Without an object's pose, set "
        "arm.task=reach. To pick the joints, set columns.observation and columns.action.",
    )
    rate = log.rate or facts["rate"]
    require(rate == facts["rate"], f"{log.name} has {rate:g} rows a second. Set arm.control_rate={rate:g}.")
    hinges, states = len(arm.chain.joints), states[:, : spec.observation_size]
    if log.unit in ("degrees", "percent"):
        for values in states[:, : len(joints)], actions:
            angles = values[:, :hinges]
            middle, half = (low + high)[:hinges] / 2, (high - low)[:hinges] / 2
            angles[:] = np.radians(angles) if log.unit == "degrees" else middle + half * angles / 100
            # In either unit, LeRobot's gripper goes from 0, closed, to 100.
            values[:, hinges:] = np.interp(values[:, hinges:], [0, 100], facts["gripper"] or [0, 0])
    beyond = np.maximum(low - actions, actions - high).max(0)
    require(
        beyond.max() < SLACK,
        f"{log.name}: the targets of {joints[beyond.argmax()]} pass the limits in the arm's file by "
        f"{beyond.max():.3g}, if they are in {log.unit or 'radians'}. Set columns.unit to degrees, or to "
        "percent for LeRobot's -100 to 100. If the unit is right, the arm's zeros differ from its file's.",
    )
    log.replace("observation", states)
    log.replace("action", actions.clip(low, high))
    achieved = states[:, len(joints) : len(joints) + 3]
    if not arm.has_object:
        frames = ArmKinematics(arm.chain, (), ()).frames
        achieved = in_pieces(lambda piece: frames(piece[:, :hinges])[:, -1, :, 3], states)
    log.replace("achieved_goal", achieved)


def _in_order(log: Log, role: str, joints: list[str]) -> Array:
    """A copy of the role's numbers that begins with the joints. Without their names, the order stays."""
    names = [name.removesuffix(".pos") for name in log.names[role]]
    first = [names.index(joint) for joint in joints] if set(joints) <= set(names) else []
    return log.joined(role)[:, first + [at for at in range(len(names)) if at not in first]].astype(np.float32)
