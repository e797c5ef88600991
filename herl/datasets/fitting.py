"""Checking a log against an environment, and filling in what it lacks: goals and rewards."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from herl.core.spec import PARTS, Entry, EnvSpec
from herl.core.types import Array, Episode, State
from herl.datasets.log import Log, Recording
from herl.demonstrations import ACTION_LIMIT, fit_extras
from herl.envs import Description, TaskOverrides
from herl.envs.gym.host import begin_episode
from herl.envs.registry import user_code
from herl.errors import InputError, require


def fit_log(log: Log, description: Description, overrides: TaskOverrides) -> list[Episode]:
    """Episodes with flat states and actions in [-1, 1]. What was assumed is added to the log's notes."""
    spec, task = description.spec, description.task
    episodes, places = [], None
    for number, recording in log.episodes.items():
        name = log.blame(number)
        action = _actions(recording, spec, name)
        observation, achieved, desired = _states(recording, spec, len(action), name)
        if achieved is None and overrides.state_to_goal:
            with user_code("task.state_to_goal"):
                rows = recording.observations["observation"]
                achieved = np.array([np.ravel(overrides.state_to_goal(row)) for row in rows], np.float32)
        elif achieved is None:
            places = places or _find_achieved_goal(log, description)
            achieved = observation[:, places]
        has_goals = desired is not None
        states = State(observation, achieved, desired if has_goals else achieved[[-1] * len(achieved)])
        # Without the goal that was pursued, a termination might as well be a success as a crash.
        terminated = recording.terminated and has_goals and description.has_simulator
        episode = Episode(states, action, np.zeros(len(action), np.float32), terminated, recording.extras)
        extras = fit_extras(episode, description.columns, name)
        if task and not (description.has_bonus and has_goals and recording.rewards is not None):
            reward = task.reward(achieved[1:], states.desired_goal[:-1], extras)
        else:
            reward = _rewards(recording, spec, len(action), name)
        episodes.append(replace(episode, reward=np.asarray(reward, np.float32), extras=extras))
    if not has_goals:
        log.notes.append("it has no desired goals, so each episode's is the goal that it achieved last")
    if task and recording.rewards is not None and not (description.has_bonus and has_goals):
        log.notes.append("its rewards are not used: they follow from the goals")
    return episodes


def numbers(values: Any, field: str, name: str) -> Array:
    """[T, ...] finite float32 numbers."""
    try:
        with np.errstate(over="ignore"):
            values = np.atleast_1d(np.asarray(values, np.float32))
    except (TypeError, ValueError):
        raise InputError(f"{name}: '{field}' is ragged or not numeric. Give rows of equal size.") from None
    if not np.isfinite(values).all():
        step = np.nonzero(~np.isfinite(values))[0][0]
        raise InputError(
            f"{name}: '{field}' holds NaN or infinity at step {step}. Mend or drop that episode."
        )
    return values


def _actions(recording: Recording, spec: EnvSpec, name: str) -> Array:
    is_nested = isinstance(recording.actions, dict | tuple)
    given = numbers(spec.unnest(recording.actions) if is_nested else recording.actions, "action", name)
    require(len(given), f"{name} has no step. Drop it.")
    require(
        given[0].size == len(spec.action_low),
        f"{name}: 'action' has the shape {given.shape[1:]}, but {spec.id} takes {spec.action_shape}. "
        "Give the environment that the dataset was recorded in.",
    )
    action = spec.unscale(given.reshape(-1, *spec.action_shape))
    if len(outside := np.nonzero(np.abs(action) > ACTION_LIMIT)[0]):
        bounds = (
            np.round(each, 4).tolist() for each in (given[outside[0]], spec.action_low, spec.action_high)
        )
        raise InputError(
            "{}: 'action' at step {} is {}, outside the bounds {} to {}. ".format(name, outside[0], *bounds)
            + "Give the actions in the environment's own units, clipped as the robot clipped them."
        )
    return action.clip(-1, 1)


def _states(recording: Recording, spec: EnvSpec, steps: int, name: str) -> list[Any]:
    """[T + 1, ...] the three parts of the states. A goal that the recording lacks is None."""
    sizes = (spec.observation_size, spec.goal_size, spec.goal_size)
    parts = []
    for field, part, size in zip(State._fields, PARTS, sizes, strict=True):
        try:
            values = _read(recording.observations, field, getattr(spec, part), size)
        except InputError as error:
            raise InputError(
                f"{name}: '{field}' does not fit {spec.id}: {str(error).split('. Expected')[0]}, and "
                f"each step needs {size} numbers. Give the environment that the dataset was recorded in."
            ) from None
        if not size or (field == "desired_goal" and spec.fixed_goal):
            values = np.tile(spec.fixed_goal if size else (), (steps + 1, 1))
        require(values is not None or field != "observation", f"{name} lacks the observation of {spec.id}.")
        if values is not None:
            values = numbers(values, field, name)
            require(
                values.shape == (steps + 1, size),
                f"{name}: '{field}' has the shape {values.shape}, but its {steps} actions need "
                f"{(steps + 1, size)}: a row before each action, and one after the last.",
            )
        parts.append(values)
    return parts


def _read(observations: dict[str, Any], field: str, entries: tuple[Entry, ...], size: int) -> Array | None:
    """A part that is flat already, or else its entries as the environment gives them."""
    flat = observations.get(field)
    if isinstance(flat, np.ndarray) and flat.shape[1:] == (size,):
        return flat
    entries = tuple(replace(each, path=each.path or ("observation",)) for each in entries)
    if entries and all(each.path[0] in observations for each in entries):
        return np.concatenate([each.read(observations) for each in entries], axis=-1)
    if flat is not None and size:
        raise InputError(f"it has the shape {np.shape(flat)}")
    return None


def _rewards(recording: Recording, spec: EnvSpec, steps: int, name: str) -> Array:
    require(
        recording.rewards is not None,
        f"{name} lacks 'rewards', and {spec.id} has no goals that they could follow from. Record them, "
        f"or give it goals: `herl check {spec.id}` says what it lacks.",
    )
    rewards = numbers(recording.rewards, "reward", name)
    require(rewards.size == steps, f"{name}: 'reward' has {rewards.size} numbers for {steps} actions.")
    return rewards.ravel()


def _find_achieved_goal(log: Log, description: Description) -> list[int]:
    """Where the first observations of some episodes repeat the achieved goal."""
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
