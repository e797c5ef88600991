"""The description of a task that has no environment, taken from its log alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from herl.core.spec import Entry, EnvSpec
from herl.core.types import Array
from herl.datasets.fitting import numbers, read_part
from herl.datasets.formats import IMAGES, is_image
from herl.datasets.reading import Log
from herl.envs import Description, TaskOverrides
from herl.envs.inspection.describing import with_structure
from herl.envs.registry import NO_ENV, Blueprint, find
from herl.errors import InputError, require
from herl.geometry import distance
from herl.tasks.geometric import PositionTask

USABLE = ("achieved_goal_indices", "tolerance", "effector", "structure", "max_episode_steps", "goal_in_info")
"""The keys of `task` that have a meaning without an environment."""
NEAR_SHARE = 0.02
"""By default, this share of all pairs of achieved goals lie within the tolerance of each other."""
MOST_NUMBERS, MOST_CHOICES = 1000, 16
"""A larger state is taken for a flattened image, and a whole-numbered action with more values is in doubt."""


def describe_log(log: Log, overrides: TaskOverrides) -> Description:
    """The task is to come within a tolerance of a point. What was assumed is added to the log's notes."""
    for key in (key for key, value in vars(overrides).items() if value is not None):
        require(key in USABLE, f"task.{key} needs an environment. Give env.id, or leave it out.")
    observation, indices, names = _entry(log, "observation"), overrides.achieved_goal_indices, log.names
    if (
        indices is None
        and names["achieved_goal"]
        and set(names["achieved_goal"]) <= set(names["observation"])
    ):
        indices = [names["observation"].index(name) for name in names["achieved_goal"]]
    free = tuple(index for index in range(observation.size) if not _is_clock(log, index))
    if free and len(free) < observation.size:
        clocks = ", ".join(name for index, name in enumerate(names["observation"]) if index not in free)
        log.notes.append(f"{clocks} only counts the time, so the policy ignores it")
    whole = replace(observation, indices=free) if 0 < len(free) < observation.size else observation
    if indices is not None:
        fault = f"task.achieved_goal_indices must lie between 0 and {observation.size - 1}, as in {log.name}."
        require(indices and set(indices) <= set(range(observation.size)), fault)
        achieved = replace(observation, indices=tuple(indices))
    elif log.arrays["achieved_goal"]:
        achieved = _entry(log, "achieved_goal")
    else:
        log.notes.append("a goal is a whole observation, unless task.achieved_goal_indices names a part")
        achieved = whole
    shape = achieved.shape if achieved.path == ("achieved_goal",) else (achieved.size,)
    origin, labels = (
        tuple(each[at] for at in achieved.indices) if each and achieved.indices else each
        for each in (achieved.origin, achieved.names)
    )
    desired = Entry(("desired_goal",), shape, origin=origin, names=labels)  # type: ignore[arg-type]
    seen, goals = read_part(log, "observation", (whole,)), read_part(log, "achieved_goal", (achieved,))
    limit = overrides.max_episode_steps or int(log.episodes.length.max())
    tolerance, first = overrides.tolerance or _tolerance(log, goals), slice(log.episodes.length[0] + 1)
    description = Description(
        EnvSpec(NO_ENV, limit, (whole,), (achieved,), (desired,), **_action_fields(log)),
        Blueprint(NO_ENV, partial(find, NO_ENV), {}),  # type: ignore[arg-type]
        PositionTask(tolerance),
        observation_holds_achieved_goal=set(map(tuple, goals[first].T)) <= set(map(tuple, seen[first].T)),
        tolerance=tolerance,
    )
    return with_structure(description, overrides)


def _entry(log: Log, role: str) -> Entry:
    for values in log.arrays[role].values():
        require(values[0].size <= MOST_NUMBERS and not is_image(values), f"{log.name}: '{role}' {IMAGES}")
    log.arrays[role] = {"": (values := log.joined(role))}
    entry = Entry((role,), values.shape[1:], names=tuple(log.names[role]))
    if values.dtype == np.float32:
        return entry
    middle, spread = values.mean(0).ravel(), np.ptp(values.astype(float), axis=0).ravel()
    is_far = (np.spacing(np.abs(middle).astype(np.float32)) > 1e-3 * spread) & (spread > 0)
    return replace(entry, origin=tuple(np.where(is_far, middle, 0).tolist())) if is_far.any() else entry


def _is_clock(log: Log, index: int) -> bool:
    """Whether this number of the observation rises at each step: evenly, or on through all episodes."""
    states, stops = log.joined("observation"), np.cumsum(log.episodes.length + 1)
    values = states.reshape(len(states), -1)[: stops[:50][-1], index].astype(float)
    ticks = np.delete(np.diff(values), np.union1d(stops[:50] - 1, stops[:50] - 2)[:-1].clip(0))
    is_rising = len(ticks) >= 20 and ticks.min() > 0
    return bool(
        is_rising
        and (
            np.ptp(np.quantile(ticks, (0.1, 0.9))) < 0.2 * ticks.mean()
            or (len(stops) > 1 and np.diff(values).min() >= 0)
        )
    )


def _action_fields(log: Log) -> dict[str, Any]:
    """The fields of an `EnvSpec` that describe actions."""
    given = numbers(log, "action", log.joined("action"))
    actions, choices, notes = given.reshape(len(given), -1), log.choices, log.notes
    low, high, is_discrete = actions.min(0), actions.max(0), choices.get("discrete")
    if "action_low" in choices or "action_high" in choices:
        advice = f"{log.name}: 'action_low' must lie below 'action_high'. Give one number or action for each."
        bounds = [np.ravel(choices.get(key, np.nan)).astype(float) for key in ("action_low", "action_high")]
        low, high = (np.resize(each, low.size) for each in bounds)
        require(
            {each.size for each in bounds} <= {1, low.size}
            and (high - low > 0).all()
            and np.isfinite(high - low).all(),
            advice,
        )
    else:
        _refuse_glitch(log, actions)
        if is_discrete is None and (is_discrete := bool((actions == actions.round()).all())):
            fault = f"The actions of {log.name} are whole numbers. Set columns.discrete to true or false."
            require((high - low < MOST_CHOICES).all(), fault)
            notes.append("its actions are whole numbers, and so are choices unless columns.discrete=false")
        if ((low >= -1) & (low < -0.9) & (high > 0.9) & (high <= 1)).all():
            low, high = -np.ones_like(low), np.ones_like(high)
        least, most = (np.round(each.astype(float), 4).tolist() for each in (low, high))
        notes.append(f"actions range from {least} to {most}, unless columns.action_low and action_high say")
    fields = {"action_low": tuple(low.tolist()), "action_high": tuple(high.tolist())}
    if is_discrete:
        fields |= {"action_dtype": "int64", "action_choices": tuple((high - low + 1).astype(int).tolist())}  # type: ignore[dict-item]
    return fields | {"action_shape": given.shape[1:], "action_names": tuple(log.names["action"])}


def _refuse_glitch(log: Log, actions: Array) -> None:
    """One wild number among the actions [S, D] would stretch the range within which the policy acts."""
    for name, values in zip(log.names["action"], actions.T, strict=True) if len(actions) >= 50 else ():
        low, high = np.quantile(values, 0.02, method="higher"), np.quantile(values, 0.98, method="lower")
        beyond = np.maximum(low - values, values - high)
        if beyond.max() > 3 * (high - low) > 0:
            episode, step = log.place("action", int(beyond.argmax()))
            raise InputError(
                f"{episode}: 'action' at step {step} has {values[beyond.argmax()]:g} in {name}, but nearly "
                f"all lie from {low:.3g} to {high:.3g}. Mend it, or set columns.action_low and action_high."
            )


def _tolerance(log: Log, goals: Array) -> float:
    gaps = distance(*goals[np.random.default_rng(0).integers(len(goals), size=(2, 10_000))])
    require(gaps.any(), f"The achieved goal never moves in {log.name}, so there is nothing to learn from it.")
    tolerance = float(f"{np.quantile(gaps[gaps > 0], NEAR_SHARE):.2g}")
    log.notes.append(f"a goal is reached within a distance of {tolerance}, unless task.tolerance is given")
    return tolerance
