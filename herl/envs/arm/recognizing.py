"""Recognizing an arm and its object in the MuJoCo simulation of a user's own environment."""

from collections.abc import Iterator
from dataclasses import replace

import gymnasium
import mujoco
import numpy as np

from herl.core import Array, EnvSpec, InputError, require
from herl.envs.arm.anatomy import Anatomy, control_for, is_servo, servo_range
from herl.envs.arm.hand import Hand
from herl.envs.gym_backend import begin_episode, take_step
from herl.structure import Servos, TaskStructure, as_tuples

EPISODES = 50


def guess_structures(spec: EnvSpec, env: gymnasium.Env, data: mujoco.MjData) -> Iterator[TaskStructure]:
    """Structures with an arm that grasps the object, and that pushes it.

    The observation must hold the joints as they are, each action must set or change the target of one of
    them, in their order, and the achieved goal must be a free body's position, or its x and y. Some real
    steps test that, and an `InputError` names the first condition that does not hold.
    """
    try:
        model, arm = data.model, Anatomy.of(data.model)
    except InputError:
        # Its advice is about the keys under `arm`, which a user's own environment does not have.
        raise InputError("it must have exactly one row of three or more hinges") from None
    require(spec.goal_size in (2, 3), "a goal must be an object's position, or its x and y")
    joints = arm.joints + [each for each in arm.fingers if arm.servos([each])][:1]
    servos, rows = [each for each in arm.servos(joints) if is_servo(model, each)], []
    names = ", ".join(model.joint(each).name or f"joint {each}" for each in joints)
    require(len(servos) == len(joints), f"each of {names} must have a position actuator")
    as_targets = f"the action must set or change one target for each of {names}, in that order"
    require(spec.action_size == len(joints), as_targets)
    actions = np.random.default_rng(0).uniform(-1, 1, (2, EPISODES, spec.action_size))
    for seed, action in enumerate(actions[0]):
        start, begun = begin_episode(spec, env, seed)[0], data.time
        after = take_step(spec, env, spec.scale(action))[0]
        rows.append([*start[1:], *after[:2], data.qpos.copy(), data.time - begun, data.ctrl[servos]])
        take_step(spec, env, spec.scale(actions[1, seed]))
        rows[-1].append(data.ctrl[servos])
    columns = zip(*rows, strict=True)
    starts, goals, observations, achieved, positions, seconds, *controls = map(np.array, columns)

    zero, one = (control_for(model, servos, np.full(len(servos), angle)) for angle in (0, 1))
    last, targets = (np.array(controls) - zero) / (one - zero)
    angles = positions[:, model.jnt_qposadr[joints]]
    drive = np.transpose([*map(_fit_drive, actions[1].T, targets.T, angles.T, last.T)])
    require(np.isfinite(drive).all() and seconds.min() > 0, as_targets)
    indices = [at for each in angles.T for at in _find(observations, each[:, None])]
    require(len(indices) == len(joints), f"the observation must hold the qpos of {names} unchanged")
    as_body = "the achieved goal must be the position in qpos of a body with a free joint and a shape"
    require(addresses := _find(positions, achieved, tolerance=0.005), as_body)
    address = addresses[0]
    body = model.jnt_bodyid[np.searchsorted(model.jnt_qposadr, address, side="right") - 1]
    size = 2 * float(model.geom_aabb[model.geom_bodyid == body, 3:].max(initial=0))
    require(model.body_dofnum[body] == 6 and size, as_body)
    orientation = _find(observations, positions[:, address + 3 : address + 7])
    is_absolute = np.abs(drive[1:3] / drive[0]).max() < 0.01
    limits = np.transpose([servo_range(model, each) for each in servos])
    low, high = as_tuples(([[-1], [1]] - drive[3]) / drive[0] if is_absolute else limits)
    facts = Servos(tuple(indices), low, high, () if is_absolute else as_tuples(drive))
    hand, rest, places = Hand(arm), positions[:, address + 2].min(), np.vstack([starts, goals])
    places, table = np.c_[places, np.full(len(places), rest)][:, :3], rest - size / 2
    for grasps in (True, False) if hand.can_grasp and size < hand.gaps.max() else (False,):
        hinges = indices[: len(arm.joints)]
        found = hand.describe(hand.fit(size, grasps), hinges, places, table, float(seconds[0]))
        yield TaskStructure(details=orientation, servos=facts, arm=replace(found, orientation=orientation))


def _fit_drive(action: Array, target: Array, position: Array, last: Array) -> Array:
    """[4] one joint's `Servos.drive` from N steps, or NaN. The outermost targets may have been clipped."""
    free = (target > target.min()) & (target < target.max())
    inputs = np.column_stack([target, position, last, np.ones_like(last)])[free]
    weights = np.linalg.lstsq(inputs, action[free])[0]
    fits = free.sum() > 10 and np.allclose(inputs @ weights, action[free], atol=1e-3)
    return weights if fits else np.full(4, np.nan)


def _find(table: Array, columns: Array, tolerance: float = 1e-5) -> tuple[int, ...]:
    """The neighbouring indices at which a table [N, ...] holds these columns [N, C], if it does."""
    count = columns.shape[1]
    for first in range(table.shape[1] - count + 1):
        if np.allclose(table[:, first : first + count], columns, atol=tolerance):
            return tuple(range(first, first + count))
    return ()
