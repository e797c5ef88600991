"""Where an environment has its goals: in the observation, or in the `info` of `reset`, as in OGBench."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.core.spec import Entry, EnvSpec
from herl.core.types import Array
from herl.envs.description import TaskOverrides, Verdict
from herl.envs.goal_wrappers import GoalFromInfo, apply_hooks, replaces_reward, sparse_reward
from herl.envs.gym.host import reset
from herl.envs.probing.attributes import numbers_in
from herl.envs.probing.evidence import best_threshold, success_keys
from herl.envs.probing.goals import Goals
from herl.envs.probing.planting import Planter
from herl.envs.probing.playing import play, random_actions
from herl.envs.probing.task import GoalFunction
from herl.envs.spaces import GOAL_KEYS, read_spec, select
from herl.errors import require
from herl.geometry import distance

GOAL_FIELDS = ("goal", "desired_goal", "target")


class Layout(NamedTuple):
    spec: EnvSpec
    overrides: TaskOverrides
    """The user's, with a reward from the measured tolerance if the environment has none for other goals."""
    goal_key: str | None = None
    """The field of `info` that holds the desired goal, if the observation does not."""
    verdicts: tuple[Verdict, ...] = ()


def find_layout(id: str, env: gymnasium.Env, overrides: TaskOverrides) -> Layout:
    space = env.observation_space
    keys = set(GOAL_KEYS) & set(space) if isinstance(space, spaces.Dict) else set()
    lacks_goal = keys == {"achieved_goal"}
    is_row = isinstance(space, spaces.Box) and np.prod(space.shape) in space.shape
    is_flat = is_row or (not keys and overrides.achieved_goal_indices is not None)
    hooks = (overrides.desired_goal_indices, overrides.fixed_goal, overrides.state_to_goal)
    if (
        (is_flat or lacks_goal)
        and overrides.goal_in_info is not False
        and all(hook is None for hook in hooks)
    ):
        _, info = reset(id, env, seed=0)
        for key in GOAL_FIELDS:
            goal = _as_goal(info.get(key))
            if goal is not None and lacks_goal:
                spec = read_spec(id, GoalFromInfo(env, key, goal.shape, range(goal.size)), overrides)
                return Layout(spec, overrides, key, (Verdict("ok", f"the goal arrives in info['{key}']"),))
            if goal is not None and goal.size in goal.shape and not _is_needless(id, env, key, overrides):
                return _split(id, env, overrides, key, goal.shape)
    return Layout(read_spec(id, env, overrides), overrides)


def _as_goal(value: Any) -> Array | None:
    try:
        goal = np.asarray(value)
    except ValueError:
        return None
    return goal if goal.dtype.kind in "biuf" and goal.ndim and goal.size else None


def _first_sight(id: str, env: gymnasium.Env, key: str, seed: int) -> tuple[Array, Array]:
    """An episode's first observation and its goal."""
    observation, info = reset(id, env, seed)
    require(key in info, f"Only some resets of {id} give info['{key}']. Give the goal in all of them.")
    flat = spaces.flatten(env.observation_space, observation)
    return np.array(flat, np.float32), np.array(info[key], np.float32).ravel()


def _is_needless(id: str, env: gymnasium.Env, key: str, overrides: TaskOverrides) -> bool:
    """Whether a policy can do without the field: the observation repeats it, or it is always the same."""
    episodes = [_first_sight(id, env, key, seed) for seed in range(8)]
    observations, goals = map(np.array, zip(*episodes, strict=True))
    if not np.ptp(goals, axis=0).any():
        return overrides.achieved_goal_indices is None and not replaces_reward(overrides)
    return bool((observations[:, :, None] == goals[:, None]).all(0).any(0).all())


def _split(id: str, env: gymnasium.Env, overrides: TaskOverrides, key: str, shape: tuple[int, ...]) -> Layout:
    """Find which numbers of a plain observation achieve a goal of this shape, and within what distance."""
    plain = read_spec(id, env, replace(overrides, achieved_goal_indices=None))
    has_reward = replaces_reward(overrides) or (
        env.has_wrapper_attr("compute_reward")
        and GoalFunction("", env.get_wrapper_attr("compute_reward"), None).takes_goals
    )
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
    for indices in [given] if given else _candidates(id, env, key, size, count):
        desired = Entry(("desired_goal",), shape, indices=tuple(indices) if size == count else None)
        achieved = tuple(select(whole, indices))
        spec = replace(
            plain, observation_entries=whole, achieved_entries=achieved, desired_entries=(desired,)
        )
        text = f"the goal arrives in info['{key}'], and the observation's indices {indices} achieve it"
        if given and has_reward:
            return Layout(spec, overrides, key, (Verdict("ok", text),))
        if tolerance := _measure_tolerance(spec, apply_hooks(env, spec, TaskOverrides(), key), overrides):
            if not has_reward:
                text += (
                    f". It has no compute_reward, so herl's reward is 0 within {tolerance:.3g}, or else -1"
                )
                overrides = replace(overrides, reward=partial(sparse_reward, tolerance))
            return Layout(spec, overrides, key, (Verdict("ok", text),))
    needs = " and ".join(["task.achieved_goal_indices"] * (not given) + ["task.tolerance"] * (not has_reward))
    text = f"info['{key}'] may be a goal, but it is unknown when that is reached. For hindsight, set {needs}"
    require(not given and not replaces_reward(overrides), f"{text}.")
    return Layout(plain, overrides, verdicts=(Verdict("warning", text),))


def _candidates(id: str, env: gymnasium.Env, key: str, size: int, count: int) -> Iterator[list[int]]:
    """Runs of the observation. If the goal is a whole one, only runs that the environment keeps apart."""
    if size != count:
        yield from (list(range(first, first + size)) for first in range(count - size + 1))
        return
    goal = _first_sight(id, env, key, seed=0)[1]
    runs = {
        (len(kept), first)
        for kept in numbers_in(env).values()
        for first in range(count - len(kept) + 1)
        if kept.any() and np.array_equal(np.float32(kept), goal[first : first + len(kept)])
    }
    yield from (list(range(first, first + length)) for length, first in sorted(runs))


def _measure_tolerance(spec: EnvSpec, env: gymnasium.Env, overrides: TaskOverrides) -> float | None:
    """The distance within which planted goals are reported as reached, if every series agrees on one."""
    keys = success_keys(overrides)
    goals = Goals(
        [each for seed in range(4) for each in play(spec, env, seed, random_actions(spec, seed, 5))]
    )
    found = []
    for series in Planter(spec, env, goals, keys).plant(3):
        gaps = np.array(
            [distance(each.reached.achieved_goal, each.before.desired_goal) for each in series.steps]
        )
        hit = np.array([each.reports(keys) or each.terminated for each in series.steps])
        going_on = {each.reached.observation.tobytes() for each in series.steps if not each.terminated}
        # An observation that follows the goal shows it already.
        if hit[0] and not hit.all() and not (series.is_exact and len(going_on) > 1):
            found.append(best_threshold(gaps[hit], gaps[~hit]))
    return float(np.median(found)) if len(found) > 1 and max(found) < 1.5 * min(found) else None
