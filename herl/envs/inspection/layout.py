"""Where an environment has its goals: in the observation, or in the `info` of `reset`, as in OGBench."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from herl.core import Array, Entry, EnvSpec, require
from herl.envs.description import TaskOverrides, Verdict
from herl.envs.inspection.planting import Planter, SeenGoals, numbers_in
from herl.envs.inspection.playing import Play, Spare, play_episode, random_actions
from herl.envs.inspection.statistics import best_threshold
from herl.envs.inspection.task import goal_method
from herl.envs.spaces import GOAL_KEYS, read_spec, select
from herl.envs.wrappers import GoalFromInfo, apply_hooks, replaces_reward, sparse_reward
from herl.geometry import distance

GOAL_FIELDS = ("goal", "desired_goal", "target")
Layout = tuple[EnvSpec, str | None, tuple[Verdict, ...]]
"""The spec, the field of `info` that holds the desired goal if the observation does not, and findings."""


def find_layout(spare: Spare) -> Layout:
    """If herl has to supply the reward for a goal in `info`, this also adds it to `spare.overrides`."""
    env, overrides, space = spare.instance, spare.overrides, spare.instance.observation_space
    keys = set(GOAL_KEYS) & set(space) if isinstance(space, spaces.Dict) else set()
    lacks_goal = keys == {"achieved_goal"}
    is_row = isinstance(space, spaces.Box) and np.prod(space.shape) in space.shape
    is_flat = is_row or (not keys and overrides.achieved_goal_indices is not None)
    hooks = (overrides.desired_goal_indices, overrides.fixed_goal, overrides.state_to_goal)
    may_look = overrides.goal_in_info is not False and all(hook is None for hook in hooks)
    if may_look and (is_flat or lacks_goal):
        _, info = spare.raw_reset(env, seed=0)
        for key in GOAL_FIELDS:
            goal = _as_goal(info.get(key))
            if goal is not None and lacks_goal:
                spec = read_spec(spare.id, GoalFromInfo(env, key, goal.shape, range(goal.size)), overrides)
                return spec, key, (Verdict("ok", f"the desired goal is info['{key}']"),)
            if goal is not None and goal.size in goal.shape and not _is_needless(spare, key):
                return _find_achieved_goal(spare, key, goal.shape)
    return read_spec(spare.id, env, overrides), None, ()


def _as_goal(value: Any) -> Array | None:
    try:
        goal = np.asarray(value)
    except ValueError:
        return None
    return goal if goal.dtype.kind in "biuf" and goal.ndim and goal.size else None


def _observation_and_goal(spare: Spare, key: str, seed: int) -> tuple[Array, Array]:
    observation, info = spare.raw_reset(spare.instance, seed)
    require(key in info, f"Only some resets of {spare.id} give info['{key}']. Give the goal in all of them.")
    flat = spaces.flatten(spare.instance.observation_space, observation)
    return np.array(flat, np.float32), np.array(info[key], np.float32).ravel()


def _is_needless(spare: Spare, key: str) -> bool:
    """Whether a policy can do without the field, because it never changes or the observation repeats it."""
    episodes = [_observation_and_goal(spare, key, seed) for seed in range(8)]
    observations, goals = map(np.array, zip(*episodes, strict=True))
    if not np.ptp(goals, axis=0).any():
        return spare.overrides.achieved_goal_indices is None and not replaces_reward(spare.overrides)
    return bool((observations[:, :, None] == goals[:, None]).all(0).any(0).all())


def _find_achieved_goal(spare: Spare, key: str, shape: tuple[int, ...]) -> Layout:
    """Find which numbers of a plain observation achieve a goal of this shape, and within what distance."""
    env, overrides = spare.instance, spare.overrides
    plain = read_spec(spare.id, env, replace(overrides, achieved_goal_indices=None))
    has_reward = replaces_reward(overrides) or goal_method(env, "compute_reward")
    given, size, count = overrides.achieved_goal_indices, max(shape), plain.without_images().observation_size
    outer = () if isinstance(env.observation_space, spaces.Dict) else ("observation",)
    whole = tuple(replace(entry, path=(*outer, *entry.path)) for entry in plain.observation_entries)
    require(
        given is None or (set(given) <= set(range(count)) and size in (count, len(given))),
        f"task.achieved_goal_indices must lie between 0 and {count - 1}, and match the {size} numbers of "
        f"info['{key}'] unless those are a whole observation.",
    )
    if given is None and has_reward and size == count:
        given = list(range(count))
    for indices in [given] if given else _candidates(spare, key, size, count):
        desired = (Entry(("desired_goal",), shape, indices=tuple(indices) if size == count else None),)
        achieved = tuple(select(whole, indices))
        spec = replace(plain, observation_entries=whole, achieved_entries=achieved, desired_entries=desired)
        text = f"the desired goal is info['{key}'], and the achieved goal is observation{indices}"
        if (given and has_reward) or (tolerance := _measure_tolerance(spare, spec, key)):
            if not has_reward:
                text += f". With no compute_reward, herl's reward is 0 within {tolerance:.3g}, and else -1"
                spare.overrides = replace(overrides, reward=partial(sparse_reward, tolerance))
            return spec, key, (Verdict("ok", text),)
    needs = "task.achieved_goal_indices" if has_reward else "task.achieved_goal_indices and task.tolerance"
    text = f"info['{key}'] may be a goal, but herl cannot tell when it is reached. For hindsight, set {needs}"
    require(not given and not replaces_reward(overrides), f"{text}.")
    return plain, None, (Verdict("warning", text),)


def _candidates(spare: Spare, key: str, size: int, count: int) -> Iterator[list[int]]:
    """Runs of neighbouring indices that may be the achieved goal.

    If the goal is a whole observation, a run counts only if the environment keeps it in an attribute.
    """
    if size != count:
        yield from (list(range(first, first + size)) for first in range(count - size + 1))
        return
    _, goal = _observation_and_goal(spare, key, seed=0)
    runs = {
        (len(kept), first)
        for kept in numbers_in(spare.instance).values()
        for first in range(count - len(kept) + 1)
        if kept.any() and np.array_equal(np.float32(kept), goal[first : first + len(kept)])
    }
    yield from (list(range(first, first + length)) for length, first in sorted(runs))


def _measure_tolerance(spare: Spare, spec: EnvSpec, key: str) -> float:
    """The distance within which planted goals are reported as reached, or 0 if the series disagree."""
    spare.spec, spare.env = spec, apply_hooks(spare.instance, spec, TaskOverrides(), key)
    play = Play.join([play_episode(spare, seed, random_actions(spec, seed, 5)) for seed in range(4)])
    found = []
    for series in Planter(spare, SeenGoals(play)).plant(3):
        steps = series.steps
        gaps = distance(steps.after.achieved_goal, steps.before.desired_goal)
        hit = steps.success | steps.terminated
        # If the observation changes with the goal, it shows the goal already.
        is_shown = series.is_exact and len(np.unique(steps.after.observation[~steps.terminated], axis=0)) > 1
        if hit[0] and not hit.all() and not is_shown:
            found.append(best_threshold(gaps[hit], gaps[~hit]))
    return float(np.median(found)) if len(found) > 1 and max(found) < 1.5 * min(found) else 0.0
