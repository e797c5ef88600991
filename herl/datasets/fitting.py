"""Checking a log against an environment, and filling in the goals and rewards that it lacks."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from herl.core import PARTS, Array, Entry, EnvSpec, Episode, InputError, State, require, user_code, warn
from herl.datasets import LogSettings
from herl.datasets.arm import into_scene
from herl.datasets.reading import Log, in_pieces, read_log
from herl.envs import Description, TaskOverrides
from herl.envs.description import GOAL_MOVE, task_number
from herl.envs.gym_backend import begin_episode

ACTION_LIMIT = 1.001
"""For a recorded action on the scale of [-1, 1], which rounding can put just outside its bounds."""
LEAST_AGREEING_REWARDS = 0.9
"""Rounding can flip a sparse reward at its threshold, so not every transition needs to agree."""


def load_demonstrations(
    source: str, description: Description, overrides: TaskOverrides, settings: LogSettings
) -> list[Episode]:
    """The fitted episodes of a log. Prints what herl had to assume, if anything."""
    log = read_log(source, settings, description, "demonstrations")
    episodes = fit_log(log, description, overrides, keep_rewards=True)
    if log.notes:
        print("\n- ".join([f"{log.name} has {len(episodes):,} demonstrations", *log.notes]))
    return episodes


def fit_log(
    log: Log, description: Description, overrides: TaskOverrides, keep_rewards: bool = False
) -> list[Episode]:
    """Episodes with flat states and actions in [-1, 1]. What was assumed is added to the log's notes.

    The task computes the rewards, unless the environment is known to add a bonus that only the recorded ones
    hold. With `keep_rewards`, recorded rewards that mostly agree with the task's are kept too.
    """
    if description.structure.arm and description.interface:
        into_scene(log, description)
    spec, task, before, stops = description.spec, description.task, log.before, np.cumsum(log.lengths + 1)
    action = _actions(log, spec)
    observation, achieved, desired = map(partial(_part, log, spec), State._fields, PARTS)
    if achieved is None and overrides.state_to_goal:
        with user_code("task.state_to_goal"):
            goals = [np.ravel(overrides.state_to_goal(row)) for row in log.joined("observation")]
        achieved = np.array(goals, np.float32)
    elif achieved is None:
        achieved = observation[:, _find_achieved_goal(log, description)]
    has_goals, recorded = desired is not None, log.joined("reward")
    if not has_goals:
        desired = achieved[stops - 1].repeat(log.lengths + 1, axis=0)
        log.notes.append("it has no desired goals, so each episode's is the goal that it achieved last")
    extras = _extras(log, desired, description)
    if task and not (description.has_bonus and has_goals and recorded is not None):
        reward = np.asarray(task.reward(achieved[1:][before], desired[before], extras), np.float32)
        if recorded is not None and keep_rewards and has_goals:
            reward = _if_agreeing(_rewards(log, spec), reward, log)
        elif recorded is not None:
            log.notes.append("its rewards are not used: they follow from the goals")
    else:
        reward = _rewards(log, spec)
    episodes = []
    for number, (first, stop) in enumerate(pairwise([0, *stops.tolist()])):
        states = State(observation[first:stop], achieved[first:stop], desired[first:stop])
        steps = slice(first - number, stop - number - 1)
        own = {name: values[steps] for name, values in extras.items()}
        episodes.append(Episode(states, action[steps], reward[steps], bool(log.terminated[number]), own))
    return episodes


def _if_agreeing(recorded: Array, computed: Array, log: Log) -> Array:
    """The recorded rewards may hold a bonus that only skilled play earns, and that probing never saw."""
    agreeing = np.isclose(recorded, computed, atol=1e-4 * np.abs(recorded).max()).mean()
    if agreeing >= LEAST_AGREEING_REWARDS:
        return recorded
    warn(
        f"only {agreeing:.0%} of the rewards in {log.name} are those that the environment gives for their "
        "goals, so herl computes them anew. Check that they were recorded with the same reward settings."
    )
    return computed


def _actions(log: Log, spec: EnvSpec) -> Array:
    given = log.joined("action").astype(np.float32, copy=False)
    require(
        given[0].size == len(spec.action_low),
        f"{log.name}: its actions have {given[0].size} numbers ({', '.join(log.names['action'])}), but "
        f"{spec.id} takes {len(spec.action_low)}. Give its own environment, or set columns.action.",
    )
    action = in_pieces(spec.unscale, given.reshape(-1, *spec.action_shape))
    for row in np.nonzero(np.abs(action) > ACTION_LIMIT)[0][:1]:
        (episode, step), bounds = log.place("action", row), np.round([spec.action_low, spec.action_high], 4)
        raise InputError(
            f"{episode}: 'action' at step {step} is {given[row].astype(float).round(4).tolist()}, outside "
            f"the bounds {bounds[0].tolist()} to {bounds[1].tolist()}. Give the actions in the environment's "
            "own units, clipped as the robot clipped them."
        )
    return action.clip(-1, 1, out=action)


def _part(log: Log, spec: EnvSpec, role: str, part: str) -> Any:
    """[S + E, size] one part of the states, or None for a goal that the log lacks.

    The log may hold it flat, under the environment's own keys, or inside a plain observation.
    """
    entries: tuple[Entry, ...] = getattr(spec, part)
    if not entries:
        goal = np.array(spec.fixed_goal if role == "desired_goal" else (), np.float32)
        return np.tile(goal, ((log.lengths + 1).sum(), 1))
    size, own = sum(entry.size for entry in entries), log.arrays[role]
    named = {key: values for each in reversed(State._fields) for key, values in log.arrays[each].items()}
    keys = ["/".join(map(str, entry.path)) or "observation" for entry in entries]
    fits = sum(each[0].size for each in own.values()) == size and not any(entry.origin for entry in entries)
    if fits and (len(own) == 1 or not set(keys) <= set(named)):
        return log.joined(role).reshape(-1, size).astype(np.float32, copy=False)
    if not set(keys) <= set(named):
        named |= {each: log.joined(each) for each in State._fields if log.arrays[each]}
    if not own and not set(keys) <= set(named):
        return None
    try:
        readers = [(key, replace(entry, path=()).read) for entry, key in zip(entries, keys, strict=True)]
        values = [in_pieces(read, named[key]) for key, read in readers]
        flat = np.hstack(values).reshape(len(values[0]), size)
    except (KeyError, ValueError):
        held = f"{sum(each[0].size for each in own.values())} numbers ({', '.join(log.names[role]):.200})"
        raise InputError(
            f"{log.name}: '{role}' does not fit {spec.id}: it has {held}, and each step needs {size}. "
            f"Give the environment that it was recorded in, or set columns.{role}."
        ) from None
    for key, each in zip(keys, values, strict=True):
        log.finite(role, key, each)
    return flat


def _extras(log: Log, goals: Array, description: Description) -> dict[str, Array]:
    """The columns that training stores. The log may name each as herl does, or as the field of `info`."""
    given, extras = log.arrays["info"], {}
    if GOAL_MOVE in description.columns:
        given.setdefault(GOAL_MOVE, np.stack([goals[log.before], goals[log.before + 1]], axis=1))
    for column, (key, shape, dtype) in description.columns.items():
        values = np.asarray(given.get(column, given.get(key)))
        if column == "task" and values.ndim == 1 and values.dtype.kind not in "iu":
            values = np.array([task_number(each) for each in values.astype(str)])
        advice = f"{log.name} lacks info['{key}'] as numbers of the shape {shape}. Record it with each step."
        require(values.ndim and values.shape[1:] == shape and values.dtype.kind in "biuf", advice)
        extras[column] = values.astype(dtype)
    return extras


def _rewards(log: Log, spec: EnvSpec) -> Array:
    require(
        (rewards := log.joined("reward")) is not None and rewards[0].size == 1,
        f"{log.name} lacks 'rewards' with one number for each action, and {spec.id} has no goals that they "
        f"could follow from. Record them, or give it goals: `herl check {spec.id}` says what it lacks.",
    )
    return rewards.ravel().astype(np.float32)


def _find_achieved_goal(log: Log, description: Description) -> list[int]:
    """The indices at which the observation repeats the achieved goal, judged from a few resets."""
    with closing(description.blueprint.make()) as env:
        states = [begin_episode(description.spec, env, seed)[0] for seed in range(8)]
    observation, achieved, _ = map(np.array, zip(*states, strict=True))
    same = np.isclose(achieved[:, :, None], observation[:, None], atol=1e-6 * np.abs(achieved).max()).all(0)
    size, width = same.shape
    # An object's height at the start may equal other entries, so neighbours are preferred.
    runs = [first for first in range(width - size + 1) if same.diagonal(first).all()]
    require(
        len(runs) == 1 or (same.sum(1) == 1).all(),
        f"{log.name} lacks 'achieved_goals', and the observation of {description.spec.id} does not show "
        "them in one clear place. Save them beside the observations.",
    )
    places = list(range(runs[0], runs[0] + size)) if len(runs) == 1 else same.argmax(1).tolist()
    log.notes.append(f"it has no achieved goals, which {description.spec.id} shows in observation{places}")
    return places
