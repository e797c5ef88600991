"""The description of a task that has no environment, taken from its log alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from herl.core import Array, Entry, EnvSpec, InputError, require
from herl.datasets.formats import is_image
from herl.datasets.reading import Log
from herl.envs import Description, TaskOverrides
from herl.envs.inspection.describing import with_structure
from herl.envs.registry import NO_ENV, Blueprint, find
from herl.geometry import distance
from herl.tasks.geometric import PositionTask

USABLE = ("achieved_goal_indices", "tolerance", "effector", "structure", "max_episode_steps", "goal_in_info")
"""The keys of `task` that have a meaning without an environment."""
NEAR_SHARE = 0.02
"""By default, this share of all pairs of achieved goals lie within the tolerance of each other."""


def describe_log(log: Log, overrides: TaskOverrides) -> Description:
    """The task is to come within a tolerance of a point. What was assumed is added to the log's notes."""
    for key in (key for key, value in vars(overrides).items() if value is not None):
        require(key in USABLE, f"task.{key} needs an environment. Give env.id, or leave it out.")
    for key, values in log.arrays["observation"].items():
        require(not is_image(values), f"{log.name}: '{key}' holds images, which need env.id to say so.")
    whole, indices = _entry(log, "observation"), overrides.achieved_goal_indices
    observation, paths = replace(whole, indices=_without_clocks(log)), log.joined("observation")
    if indices is None and log.arrays["achieved_goal"]:
        achieved, paths = _entry(log, "achieved_goal"), log.joined("achieved_goal")
    elif indices is None:
        achieved = observation
        log.notes.append("a goal is a whole observation, unless task.achieved_goal_indices names a part")
    else:
        advice = f"task.achieved_goal_indices must lie between 0 and {whole.size - 1}, as in {log.name}."
        require(indices and set(indices) <= set(range(whole.size)), advice)
        achieved = replace(whole, indices=tuple(indices))
    desired = replace(achieved, path=("desired_goal",))
    if achieved.path == whole.path:
        origin = tuple(achieved.origin[at] for at in achieved.indices or range(whole.size) if achieved.origin)
        desired = Entry(desired.path, (achieved.size,), origin=origin)
    goals = achieved.read({achieved.path[0]: paths[:: 1 + len(paths) // 10_000]})
    seen = observation.read({"observation": log.joined("observation")[:: 1 + len(paths) // 10_000]})
    (low, high), tolerance = _action_bounds(log), overrides.tolerance or _tolerance(log, goals)
    limit = overrides.max_episode_steps or int(log.lengths.max())
    bounds = tuple(low.ravel().tolist()), tuple(high.ravel().tolist())
    description = Description(
        EnvSpec(NO_ENV, limit, (observation,), (achieved,), (desired,), *bounds, low.shape),
        Blueprint(NO_ENV, partial(find, NO_ENV), {}),  # type: ignore[arg-type]
        PositionTask(tolerance),
        observation_holds_achieved_goal=bool((goals[:200, :, None] == seen[:200, None]).all(0).any(1).all()),
        tolerance=tolerance,
        interface={role: log.names[role] for role in ("observation", "action")},
    )
    return with_structure(description, overrides)


def _entry(log: Log, role: str) -> Entry:
    """Numbers that float32 would round too coarsely, such as map coordinates, get an origin near them."""
    values = log.joined(role)
    low, high = values.min(0).ravel().astype(float), values.max(0).ravel().astype(float)
    is_far = (np.spacing(np.abs(high).astype(np.float32)) > 1e-5 * (high - low)) & (high > low)
    is_far &= values.dtype != np.float32
    origin = np.where(is_far, (low + high) / 2, 0).tolist() if is_far.any() else []
    return Entry((role,), values.shape[1:], origin=tuple(origin))


def _without_clocks(log: Log) -> tuple[int, ...] | None:
    """The indices of the observation's other numbers, if some rise steadily whatever the robot does."""
    values, before = log.joined("observation"), log.before[:10_000]
    ticks = (values[before + 1] - values[before].astype(float)).reshape(len(before), -1)
    # A crash ends with a copy of its last state.
    ticks = ticks[ticks.any(1)]
    is_clock = (ticks > 0).all(0) & (ticks.std(0) < 0.3 * ticks.mean(0)) if len(ticks) > 20 else np.False_
    if is_clock.all() or not is_clock.any():
        return None
    log.notes.append(f"observation{np.flatnonzero(is_clock).tolist()} is a clock, which the policy ignores")
    return tuple(np.flatnonzero(~is_clock).tolist())


def _action_bounds(log: Log) -> tuple[Array, Array]:
    actions = log.joined("action")
    if log.action_bounds:
        advice = f"{log.name}: 'action_low' must lie below 'action_high'. Give one number or action for each."
        require(all(each.size in (1, actions[0].size) for each in log.action_bounds), advice)
        low, high = (np.resize(each, actions.shape[1:]).astype(float) for each in log.action_bounds)
        require((low < high).all() and np.isfinite(high - low).all(), advice)
        return low, high
    low, high = actions.min(0).astype(np.float32), actions.max(0).astype(np.float32)
    if not (actions % 1).any() and (low.min(), high.max()) != (-1, 1):
        advice = "If they are discrete, give env.id. If not, save 'action_low' and 'action_high' with them."
        raise InputError(f"The actions of {log.name} are whole numbers. {advice}")
    for name, values in zip(log.names["action"], actions.reshape(len(actions), -1).T, strict=False):
        least, most = np.quantile(values, 0.002, method="higher"), np.quantile(values, 0.998, method="lower")
        is_glitch = (np.abs(2 * values - least - most) > 10 * (most - least)) & (most > least)
        for row in np.flatnonzero(is_glitch)[:1]:
            episode, step = log.place("action", row)
            raise InputError(
                f"{episode}: '{name}' is {values[row]:g} at step {step}, but mostly {least:.3g} to "
                f"{most:.3g}. Mend that, or if it is right, save 'action_low' and 'action_high'."
            )
    if ((low >= -1) & (low < -0.9) & (high > 0.9) & (high <= 1)).all():
        low, high = -np.ones_like(low), np.ones_like(high)
    least, most = (np.round(each.astype(float), 4).tolist() for each in (low, high))
    log.notes.append(
        f"the policy's actions range from {least} to {most} as the recorded ones do, "
        "unless the file has 'action_low' and 'action_high'"
    )
    return low, high


def _tolerance(log: Log, goals: Array) -> float:
    gaps = distance(*goals[np.random.default_rng(0).integers(len(goals), size=(2, 10_000))])
    require(gaps.any(), f"The achieved goal never moves in {log.name}, so there is nothing to learn from it.")
    tolerance = float(f"{np.quantile(gaps[gaps > 0], NEAR_SHARE):.2g}")
    log.notes.append(f"a goal is reached within a distance of {tolerance}, unless task.tolerance is given")
    return tolerance
