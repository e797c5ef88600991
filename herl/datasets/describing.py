"""The description of a task that has no environment, taken from its log alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from herl.core.spec import Entry, EnvSpec
from herl.core.types import Array
from herl.datasets.fitting import numbers, read_entries
from herl.datasets.reading import Log
from herl.envs import Description, TaskOverrides
from herl.envs.inspection.describing import with_structure
from herl.envs.registry import NO_ENV, Blueprint, find
from herl.errors import require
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
    name, first = log.named_episodes()[0]
    entries = _entries(first.observations, (), name)
    observation = tuple(each for each in entries if each.path[0] not in ("achieved_goal", "desired_goal"))
    achieved = tuple(each for each in entries if each.path[0] == "achieved_goal" and each.size)
    desired = tuple(replace(each, path=("desired_goal", *each.path[1:])) for each in achieved)
    if not achieved or overrides.achieved_goal_indices is not None:
        achieved = (_goal_inside(log, observation, overrides.achieved_goal_indices),)
        desired = (Entry(("desired_goal",), (achieved[0].size,)),)
    limit = overrides.max_episode_steps or max(len(each.actions) for each in log.episodes.values())
    low, high = _action_bounds(log)
    bounds = tuple(low.ravel().tolist()), tuple(high.ravel().tolist())
    tolerance = overrides.tolerance or _tolerance(log, achieved)
    seen, goals = read_entries(observation, first.observations), read_entries(achieved, first.observations)
    holds_goal = len(seen) == len(goals) and (goals[..., None] == seen[:, None]).all(0).any(1).all()
    description = Description(
        EnvSpec(NO_ENV, limit, observation, achieved, desired, *bounds, low.shape),
        Blueprint(NO_ENV, partial(find, NO_ENV), {}),  # type: ignore[arg-type]
        PositionTask(tolerance),
        observation_holds_achieved_goal=bool(holds_goal),
        tolerance=tolerance,
    )
    return with_structure(description, overrides)


def _entries(values: Any, path: tuple[str, ...], name: str) -> list[Entry]:
    if isinstance(values, dict):
        return [entry for key, each in values.items() for entry in _entries(each, (*path, key), name)]
    return [Entry(path, numbers(values, ".".join(map(str, path)), name).shape[1:])]


def _goal_inside(log: Log, observation: tuple[Entry, ...], indices: list[int] | None) -> Entry:
    require(
        len(observation) == 1,
        f"{log.name} has an observation of several arrays, and no 'achieved_goal' among them. Give env.id.",
    )
    (whole,) = observation
    if indices is None:
        log.notes.append("a goal is a whole observation, unless task.achieved_goal_indices names a part")
        return whole
    require(
        indices and set(indices) <= set(range(whole.size)),
        f"task.achieved_goal_indices must lie between 0 and {whole.size - 1}, as in {log.name}.",
    )
    return replace(whole, indices=tuple(indices))


def _action_bounds(log: Log) -> tuple[Array, Array]:
    given = {name: numbers(each.actions, "action", name) for name, each in log.named_episodes()}
    shape = next(iter(given.values())).shape[1:]
    for name, each in given.items():
        require(each.shape[1:] == shape, f"{name}: 'action' has another shape than in the first episode.")
    actions = np.concatenate(list(given.values()))
    if log.action_bounds:
        advice = f"{log.name}: 'action_low' must lie below 'action_high'. Give one number or action for each."
        require(all(each.size == 1 or each.shape == shape for each in log.action_bounds), advice)
        low, high = (np.resize(each, shape).astype(float) for each in log.action_bounds)
        require((low < high).all() and np.isfinite(high - low).all(), advice)
        return low, high
    require(
        (actions != actions.round()).any() or np.abs(actions).max() <= 1,
        f"The actions of {log.name} are whole numbers. If they are discrete, give env.id. If not, save "
        "'action_low' and 'action_high' with them.",
    )
    low, high = actions.min(0), actions.max(0)
    if ((low >= -1) & (low < -0.9) & (high > 0.9) & (high <= 1)).all():
        low, high = -np.ones_like(low), np.ones_like(high)
    least, most = (np.round(each.astype(float), 4).tolist() for each in (low, high))
    log.notes.append(
        f"the policy's actions range from {least} to {most} as the recorded ones do, "
        "unless the file has 'action_low' and 'action_high'"
    )
    return np.asarray(low), np.asarray(high)


def _tolerance(log: Log, achieved: tuple[Entry, ...]) -> float:
    paths = {name: read_entries(achieved, each.observations) for name, each in log.named_episodes()}
    goals = np.concatenate([numbers(path, str(achieved[0].path[0]), name) for name, path in paths.items()])
    gaps = distance(*goals[np.random.default_rng(0).integers(len(goals), size=(2, 10_000))])
    require(gaps.any(), f"The achieved goal never moves in {log.name}, so there is nothing to learn from it.")
    tolerance = float(f"{np.quantile(gaps[gaps > 0], NEAR_SHARE):.2g}")
    log.notes.append(f"a goal is reached within a distance of {tolerance}, unless task.tolerance is given")
    return tolerance
