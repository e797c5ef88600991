"""Checking a log against an environment, and filling in the goals and rewards that it lacks."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from herl.core.notice import warn
from herl.core.spec import Entry, EnvSpec
from herl.core.types import Array, Episode, State
from herl.datasets.formats import progress
from herl.datasets.reading import Log, read_log
from herl.envs import Description, TaskOverrides
from herl.envs.description import GOAL_MOVE, task_number
from herl.envs.gym_backend import begin_episode
from herl.errors import InputError, require, user_code
from herl.geometry import distance

ACTION_LIMIT = 1.001
"""For a recorded action on the scale of [-1, 1], which rounding can put just outside its bounds."""
LEAST_AGREEING_REWARDS = 0.9
"""Rounding can flip a sparse reward at its threshold, so not every transition needs to agree."""


def load_demonstrations(
    source: str, env: Description, task: TaskOverrides, columns: Any = ()
) -> list[Episode]:
    """The fitted episodes of a log. Prints what herl had to assume, if anything."""
    log = read_log(source, columns, env, "demonstrations")
    episodes = fit_log(log, env, task, keep_rewards=True)
    if log.notes:
        print("\n- ".join([f"{log.name} has {len(episodes):,} demonstrations", *log.notes]))
    return episodes


def fit_log(
    log: Log, env: Description, overrides: TaskOverrides, keep_rewards: bool = False
) -> list[Episode]:
    """Episodes with flat states and actions in [-1, 1]. What was assumed is added to the log's notes.

    The task computes the rewards, unless the environment is known to add a bonus that only the recorded ones
    hold. With `keep_rewards`, recorded rewards that mostly agree with the task's are kept too.
    """
    spec, task, lengths = env.spec, env.task, log.episodes.length
    action, observation = _actions(log, spec), read_part(log, "observation", spec.observation_entries)
    achieved = read_part(log, "achieved_goal", spec.achieved_entries)
    desired = read_part(log, "desired_goal", spec.desired_entries)
    if achieved is None and overrides.state_to_goal:
        with user_code("task.state_to_goal"):
            achieved = np.array(
                [np.ravel(overrides.state_to_goal(row)) for row in log.joined("observation")], np.float32
            )
    elif achieved is None:
        achieved = observation[:, _find_achieved_goal(log, env)]
    if spec.fixed_goal:
        desired = np.tile(np.array(spec.fixed_goal, np.float32), (len(achieved), 1))
    lasts = np.cumsum(lengths + 1) - 1
    terminated, has_goals = _terminations(log, env, achieved, desired, lasts), desired is not None
    if not has_goals:
        log.notes.append("it has no desired goals, so each episode's is the goal that it achieved last")
        # A crash must not count as reaching the goal.
        desired = np.repeat(achieved[lasts - lengths * terminated], lengths + 1, axis=0)
    before = np.delete(np.arange(len(achieved), dtype=np.int32), lasts)
    extras, recorded = _extras(log, env, desired, before), log.joined("reward")
    if task and not (env.has_bonus and has_goals and recorded is not None):
        reward = _in_blocks(
            lambda at: task.reward(achieved[before[at] + 1], desired[before[at]], _cut(extras, at)),
            len(before),
        )
        if recorded is not None and keep_rewards and has_goals:
            reward = _if_agreeing(_rewards(log, spec), reward, log, spec)
        elif recorded is not None:
            log.notes.append("its rewards are not used: they follow from the goals")
    else:
        reward = _rewards(log, spec)
    # A guessed last state is of use only where nothing follows it.
    kept, episodes = lengths - (log.episodes.guessed & ~terminated), []
    for number, (first, length) in enumerate(zip((lasts - lengths).tolist(), kept.tolist(), strict=True)):
        states, steps = slice(first, first + length + 1), slice(first - number, first - number + length)
        state, ended = State(observation[states], achieved[states], desired[states]), bool(terminated[number])
        episodes.append(Episode(state, action[steps], reward[steps], ended, _cut(extras, steps)))
    require(kept.any(), f"{log.name} holds no episode with a step and the state after it. Record some.")
    return [each for each in episodes if len(each.reward)]


def in_thousands(episodes: list[Episode]) -> Iterator[list[Episode]]:
    """For storing them under a progress bar, and without a second copy of all."""
    return progress([episodes[at : at + 1000] for at in range(0, len(episodes), 1000)], "Storing episodes")


def _cut(arrays: dict[str, Array], at: slice) -> dict[str, Array]:
    return {key: values[at] for key, values in arrays.items()}


def _in_blocks(function: Callable[[slice], Array], count: int, size: int = 16_384) -> Array:
    """[count, ...] float32. The function gets some rows at a time, so that its own arrays stay small."""
    blocks = [slice(first, first + size) for first in range(0, count, size)]
    return np.concatenate([np.asarray(function(at), np.float32) for at in progress(blocks, "Checking steps")])


def _terminations(log: Log, env: Description, achieved: Array, desired: Array | None, lasts: Array) -> Array:
    """[E] bool. Where the task cannot tell a success from a crash, only the crashes count."""
    ended = log.episodes
    if env.task is None or not ended.terminated.any():
        return ended.terminated
    is_likely = desired is not None or not env.ends_on_success
    crashed = ended.terminated & np.where(np.isnan(ended.crashed), is_likely, ended.crashed == 1)
    if desired is None:
        log.notes.append(
            f"{crashed.sum():,} of its terminations are taken for crashes, unless columns.terminated=[]"
        )
        return crashed
    last, earlier, goal = map(env.task.embed, (achieved[lasts], achieved[lasts - 2], desired[lasts]))
    crashed &= distance(last, goal) > (env.tolerance or 0) + 2 * ended.guessed * distance(last, earlier)
    return np.where(env.has_simulator & ~ended.guessed, ended.terminated, crashed)


def _if_agreeing(recorded: Array, computed: Array, log: Log, spec: EnvSpec) -> Array:
    """The recorded rewards may hold a bonus that only skilled play earns, and that probing never saw."""
    agreeing = np.isclose(recorded, computed, atol=1e-4 * np.abs(recorded).max()).mean()
    if agreeing >= LEAST_AGREEING_REWARDS:
        return recorded
    warn(
        f"only {agreeing:.0%} of the rewards in {log.name} are those that {spec.id} gives for their goals, "
        "so herl computes them anew. Check that they were recorded with the same reward settings."
    )
    return computed


def numbers(log: Log, role: str, values: Array) -> Array:
    """A role's values [rows, ...] as finite float32 numbers."""
    with np.errstate(over="ignore"):
        values = np.asarray(values, np.float32)
    for row, number in np.argwhere(~np.isfinite(values.reshape(len(values), -1)))[:1]:
        (episode, step), names = log.place(role, row), log.names[role]
        where = f", in {names[number]}" if len(names) == values[0].size else ""
        raise InputError(
            f"{episode}: '{role}' holds NaN or infinity at step {step}{where}. Fill in or drop it."
        )
    return values


def _actions(log: Log, spec: EnvSpec) -> Array:
    keys, arrays = ["/".join(map(str, each.path)) for each in spec.action_entries], log.arrays["action"]
    if set(keys) == set(arrays):
        log.arrays["action"] = {key: arrays[key] for key in keys}
    given = numbers(log, "action", log.joined("action"))
    require(
        given[0].size == len(spec.action_low),
        f"{log.name}: 'action' has the shape {given.shape[1:]}, but {spec.id} takes {spec.action_shape}. "
        "Give the environment that it was recorded in, or name its columns with columns.action.",
    )
    action = _in_blocks(lambda at: spec.unscale(given[at].reshape(-1, *spec.action_shape)), len(given))
    for row in np.nonzero((action > ACTION_LIMIT) | (action < -ACTION_LIMIT))[0][:1]:
        (episode, step), low, high = (
            log.place("action", row),
            *np.round([spec.action_low, spec.action_high], 4),
        )
        raise InputError(
            f"{episode}: 'action' at step {step} is {given[row].astype(float).round(4).tolist()}, outside "
            f"the bounds {low.tolist()} to {high.tolist()}. Give the actions in the environment's own units, "
            "clipped as the robot clipped them."
        )
    return action.clip(-1, 1, out=action)


def read_part(log: Log, role: str, entries: tuple[Entry, ...]) -> Any:
    """[S + E, size] a part of the states, which the log holds in the environment's form or flat. Or None."""
    count, size = log.episodes.length.sum() + len(log.episodes), sum(each.size for each in entries)
    if not size:
        return np.zeros((count, 0), np.float32)
    found = [(replace(each, path=()), values) for each in entries if (values := _find(log, each)) is not None]
    if len(found) == len(entries):
        if found[1:] or found[0][0] != Entry((), entries[0].shape):
            return numbers(
                log, role, _in_blocks(lambda at: np.hstack([e.read(v[at]) for e, v in found]), count)
            )
        return numbers(log, role, found[0][1].reshape(count, size))
    if (flat := log.joined(role)) is None:
        return None
    require(
        flat.shape[1:] == (size,),
        f"{log.name}: '{role}' does not fit the environment: it has the shape {flat.shape[1:]}, and needs "
        f"{size} numbers. Give the environment that it was recorded in, or set columns.{role}.",
    )
    return numbers(log, role, flat)


def _find(log: Log, entry: Entry) -> Array | None:
    """The array that an entry of the environment's observation reads, if the log has one of its shape."""
    path = list(map(str, entry.path))
    role = path.pop(0) if path and path[0] in State._fields[1:] else "observation"
    values = log.arrays[role].get("/".join(path), log.joined(role) if path in ([], ["observation"]) else None)
    if values is not None and not entry.is_image and values[0].size == prod(entry.shape):
        return values.reshape(-1, *entry.shape)
    return values if values is not None and values.shape[1:] == entry.shape else None


def _extras(log: Log, env: Description, goals: Array, before: Array) -> dict[str, Array]:
    """The columns that training stores. The log may name each as herl does, or as the field of `info`."""
    given, extras = dict(log.arrays["info"]), {}
    if GOAL_MOVE in env.columns:
        given.setdefault(GOAL_MOVE, np.stack([goals[before], goals[before + 1]], axis=1))
    for column, (key, shape, dtype) in env.columns.items():
        require(column in given or key in given, f"{log.name} lacks info['{key}']. Record it with each step.")
        values = np.asarray(given.get(column, given.get(key)))
        if column == "task" and values.dtype.kind not in "iu":
            values = np.array([task_number(each) for each in values.astype(str)])
        fits = values.shape[1:] == shape and values.dtype.kind in "biuf"
        require(fits, f"{log.name}: info['{key}'] must hold numbers of the shape {shape} for each step.")
        extras[column] = values.astype(dtype)
    return extras


def _rewards(log: Log, spec: EnvSpec) -> Array:
    require(
        log.arrays["reward"],
        f"{log.name} lacks 'rewards', and {spec.id} has no goals that they could follow from. Name them with "
        f"columns.reward, or give it goals: `herl check {spec.id}` says what it lacks.",
    )
    rewards = numbers(log, "reward", log.joined("reward"))
    require(rewards.size == len(rewards), f"{log.name}: 'reward' has several numbers for each action.")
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
        "them in one clear place. Save them, or name them with columns.achieved_goal.",
    )
    places = list(range(runs[0], runs[0] + size)) if len(runs) == 1 else same.argmax(1).tolist()
    log.notes.append(f"it has no achieved goals, which {description.spec.id} shows in observation{places}")
    return places
