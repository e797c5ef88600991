"""What an environment would have told, taken from a log alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from herl.core.spec import Entry, EnvSpec
from herl.core.types import Array
from herl.datasets.fitting import numbers
from herl.datasets.log import Log
from herl.envs import Description, TaskOverrides
from herl.envs.discovery import with_structure
from herl.envs.registry import NO_ENV, Blueprint, find
from herl.errors import require
from herl.geometry import distance
from herl.tasks.geometric import PositionTask

USED = ("achieved_goal_indices", "tolerance", "effector", "structure", "max_episode_steps", "goal_in_info")
NEAR_SHARE = 0.02
"""By default, this share of all pairs of achieved goals lie within the tolerance of each other."""


def describe_log(log: Log, overrides: TaskOverrides) -> Description:
    """Its task is to come within a tolerance of a point. What was assumed is added to the log's notes."""
    for key, value in vars(overrides).items():
        require(
            value is None or key in USED, f"task.{key} needs an environment. Give env.id, or leave it out."
        )
    number, first = next(iter(log.episodes.items()))
    entries = _entries(first.observations, (), log.blame(number))
    observation = tuple(each for each in entries if each.path[0] not in ("achieved_goal", "desired_goal"))
    achieved = tuple(each for each in entries if each.path[0] == "achieved_goal" and each.size)
    is_apart = bool(achieved) and overrides.achieved_goal_indices is None
    if not is_apart:
        achieved = (_goal_inside(log, observation, overrides.achieved_goal_indices),)
    desired = tuple(replace(each, path=("desired_goal", *each.path[1:])) for each in achieved)
    if not is_apart:
        desired = (Entry(("desired_goal",), (achieved[0].size,)),)
    limit = overrides.max_episode_steps or max(len(each.actions) for each in log.episodes.values())
    low, high = _action_bounds(log)
    bounds = (tuple(each.ravel().tolist()) for each in (low, high))
    spec = EnvSpec(NO_ENV, limit, observation, achieved, desired, next(bounds), next(bounds), low.shape)
    tolerance = overrides.tolerance or _tolerance(log, achieved)
    description = Description(
        spec,
        Blueprint(NO_ENV, partial(find, NO_ENV), {}),  # type: ignore[arg-type]
        PositionTask(tolerance),
        observation_holds_achieved_goal=_holds_goal(spec, first.observations),
        tolerance=tolerance,
    )
    return with_structure(description, overrides)


def _holds_goal(spec: EnvSpec, observations: dict[str, Any]) -> bool:
    observation, achieved = (
        np.concatenate([each.read(observations) for each in part], -1)
        for part in (spec.observation_entries, spec.achieved_entries)
    )
    return len(observation) == len(achieved) and bool(
        (achieved[..., None] == observation[:, None]).all(0).any(1).all()
    )


def _entries(values: Any, path: tuple[str, ...], name: str) -> list[Entry]:
    if isinstance(values, dict):
        return [entry for key, each in values.items() for entry in _entries(each, (*path, key), name)]
    return [Entry(path, numbers(values, ".".join(path), name).shape[1:])]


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
    given = [numbers(each.actions, "action", log.blame(number)) for number, each in log.episodes.items()]
    shape = given[0].shape[1:]
    for number, each in zip(log.episodes, given, strict=True):
        require(each.shape[1:] == shape, f"{log.blame(number)}: 'action' has another shape than before.")
    actions = np.concatenate(given)
    if log.action_bounds:
        advice = (
            f"{log.name}: 'action_low' must lie below 'action_high', and each be one number or one action."
        )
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
    shown = (np.round(each.astype(float), 4).tolist() for each in (low, high))
    log.notes.append(
        "the policy's actions range from {} to {} as the recorded ones do, ".format(*shown)
        + "unless the file has 'action_low' and 'action_high'"
    )
    return np.asarray(low), np.asarray(high)


def _tolerance(log: Log, achieved: tuple[Entry, ...]) -> float:
    goals = []
    for number, each in log.episodes.items():
        parts = np.concatenate([entry.read(each.observations) for entry in achieved], -1)
        goals.append(
            numbers(
                parts,
                "achieved_goal" if achieved[0].path[0] != "observation" else "observation",
                log.blame(number),
            )
        )
    joined = np.concatenate(goals)
    gaps = distance(*joined[np.random.default_rng(0).integers(len(joined), size=(2, 10_000))])
    require(gaps.any(), f"The achieved goal never moves in {log.name}, so there is nothing to learn from it.")
    tolerance = float(f"{np.quantile(gaps[gaps > 0], NEAR_SHARE):.2g}")
    log.notes.append(
        f"a goal is reached within a distance of {tolerance}, unless task.tolerance says otherwise"
    )
    return tolerance
