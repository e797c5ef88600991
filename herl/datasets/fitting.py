"""Checking a log against an environment, and filling in the goals and rewards that it lacks."""

from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from herl.core.notice import warn
from herl.core.spec import PARTS, Entry, EnvSpec
from herl.core.types import Array, Episode, State
from herl.datasets.reading import Log, Recording, read_log
from herl.envs import Description, TaskOverrides
from herl.envs.description import GOAL_MOVE, task_number
from herl.envs.gym_backend import begin_episode
from herl.errors import InputError, require, user_code

ACTION_LIMIT = 1.001
"""For a recorded action on the scale of [-1, 1], which rounding can put just outside its bounds."""
LEAST_AGREEING_REWARDS = 0.9
"""Rounding can flip a sparse reward at its threshold, so not every transition needs to agree."""


def load_demonstrations(source: str, description: Description, overrides: TaskOverrides) -> list[Episode]:
    """The fitted episodes of a file or a Minari id. Prints what herl had to assume, if anything."""
    log = read_log(source, description.task is not None, "demonstrations")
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
    spec, task = description.spec, description.task
    episodes, places = [], None
    for name, recording in log.named_episodes():
        action = _actions(recording, spec, name)
        observation, achieved, desired = _states(recording, spec, len(action), name)
        if achieved is None and overrides.state_to_goal:
            with user_code("task.state_to_goal"):
                rows = recording.observations["observation"]
                achieved = np.array([np.ravel(overrides.state_to_goal(row)) for row in rows], np.float32)
        elif achieved is None:
            places = places or _find_achieved_goal(log, description)
            achieved = observation[:, places]
        has_goals, has_rewards = desired is not None, recording.rewards is not None
        desired = desired if has_goals else achieved[[-1] * len(achieved)]
        extras = _extras(recording, desired, description, name)
        is_computed = task is not None and not (description.has_bonus and has_goals and has_rewards)
        if task and is_computed:
            reward = np.asarray(task.reward(achieved[1:], desired[:-1], extras), np.float32)
        else:
            reward = _rewards(recording, spec, len(action), name)
        # Without the goal that was pursued, a termination might as well be a success as a crash.
        terminated = recording.terminated and has_goals and description.has_simulator
        episodes.append(Episode(State(observation, achieved, desired), action, reward, terminated, extras))
    if not has_goals:
        log.notes.append("it has no desired goals, so each episode's is the goal that it achieved last")
    if is_computed and has_rewards:
        if keep_rewards and has_goals:
            return _with_agreeing_rewards(episodes, log, spec)
        log.notes.append("its rewards are not used: they follow from the goals")
    return episodes


def _with_agreeing_rewards(episodes: list[Episode], log: Log, spec: EnvSpec) -> list[Episode]:
    """The recorded rewards may hold a bonus that only skilled play earns, and that probing never saw."""
    pairs = zip(log.named_episodes(), episodes, strict=True)
    kept = [replace(each, reward=_rewards(own, spec, len(each.action), name)) for (name, own), each in pairs]
    recorded, computed = (np.concatenate([each.reward for each in version]) for version in (kept, episodes))
    agreeing = np.isclose(recorded, computed, atol=1e-4 * np.abs(recorded).max()).mean()
    if agreeing >= LEAST_AGREEING_REWARDS:
        return kept
    warn(
        f"only {agreeing:.0%} of the rewards in {log.name} are those that {spec.id} gives for their goals, "
        "so herl computes them anew. Check that they were recorded with the same reward settings."
    )
    return episodes


def numbers(values: Any, field: str, name: str) -> Array:
    """The `field` of the episode `name` as finite float32 numbers [T, ...]."""
    try:
        with np.errstate(over="ignore"):
            values = np.atleast_1d(np.asarray(values, np.float32))
    except (TypeError, ValueError):
        raise InputError(f"{name}: '{field}' is ragged or not numeric. Give rows of equal size.") from None
    if not np.isfinite(values).all():
        step = np.nonzero(~np.isfinite(values))[0][0]
        raise InputError(f"{name}: '{field}' holds NaN or infinity at step {step}. Mend or drop the episode.")
    return values


def read_entries(entries: tuple[Entry, ...], observations: dict[Any, Any]) -> Array:
    """[T + 1, size] the numbers of these entries, side by side."""
    return np.concatenate([entry.read(observations) for entry in entries], axis=-1)


def _actions(recording: Recording, spec: EnvSpec, name: str) -> Array:
    is_nested = isinstance(recording.actions, dict | tuple)
    given = numbers(spec.unnest(recording.actions) if is_nested else recording.actions, "action", name)
    require(len(given), f"{name} has no step. Drop it.")
    require(
        given[0].size == len(spec.action_low),
        f"{name}: 'action' has the shape {given.shape[1:]}, but {spec.id} takes {spec.action_shape}. "
        "Give the environment that it was recorded in.",
    )
    action = spec.unscale(given.reshape(-1, *spec.action_shape))
    if len(outside := np.nonzero(np.abs(action) > ACTION_LIMIT)[0]):
        step, low, high = outside[0], np.round(spec.action_low, 4), np.round(spec.action_high, 4)
        raise InputError(
            f"{name}: 'action' at step {step} is {given[step].astype(float).round(4).tolist()}, outside the "
            f"bounds {low.tolist()} to {high.tolist()}. Give the actions in the environment's own units, "
            "clipped as the robot clipped them."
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
                f"each step needs {size} numbers. Give the environment that it was recorded in."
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
    """One part of the states, which the log may hold flat or in the environment's own form."""
    flat = observations.get(field)
    if isinstance(flat, np.ndarray) and flat.shape[1:] == (size,):
        return flat
    entries = tuple(replace(each, path=each.path or ("observation",)) for each in entries)
    if entries and all(each.path[0] in observations for each in entries):
        return read_entries(entries, observations)
    if flat is not None and size:
        raise InputError(f"it has the shape {np.shape(flat)}")
    return None


def _extras(recording: Recording, goals: Array, description: Description, name: str) -> dict[str, Array]:
    """The columns that training stores. The log may name each as herl does, or as the field of `info`."""
    given, extras = {GOAL_MOVE: np.stack([goals[:-1], goals[1:]], axis=1), **recording.extras}, {}
    for column, (key, shape, dtype) in description.columns.items():
        values, wanted = np.asarray(given.get(column, given.get(key))), (len(goals) - 1, *shape)
        if column == "task" and values.ndim == 1 and values.dtype.kind not in "iu":
            values = np.array([task_number(each) for each in values.astype(str)])
        require(
            values.shape == wanted and values.dtype.kind in "biuf",
            f"{name} lacks info['{key}'] as numbers of the shape {wanted}. Record it with each step.",
        )
        extras[column] = values.astype(dtype)
    return extras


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
