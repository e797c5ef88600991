"""Turning Gymnasium's spaces into an `EnvSpec`, and refusing those that herl cannot learn."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.core import Array, InputError, require, suggest, user_code
from herl.core.spec import Entry, EnvSpec, Keys
from herl.envs.description import TaskOverrides

GOAL_KEYS = ("achieved_goal", "desired_goal")
FEWEST_PIXELS = 256
"""A smaller array of bytes is read as a vector."""
FEWEST_FLOAT_PIXELS = 4096
"""From this size on, a matrix of another type is taken for an image that should have been bytes."""
MOST_SYMBOLS = 32
"""An image whose space allows no more values than this is a symbolic grid."""


def read_spec(id: str, env: gymnasium.Env, overrides: TaskOverrides) -> EnvSpec:
    """The spec of an environment without herl's wrappers. Its time limit is that of `overrides`, or 0."""
    entries = [_entry(*leaf) for leaf in _leaves(env.observation_space, ())]
    achieved, desired = ([entry for entry in entries if entry.path[:1] == (key,)] for key in GOAL_KEYS)
    observation = [entry for entry in entries if entry not in achieved + desired]
    observation.sort(key=lambda entry: entry.is_image)
    images = [[(each.shape, each.symbols) for each in part if each.is_image] for part in (achieved, desired)]
    require(images[0] == images[1], f"The two goals of {id} hold different images. Give both the same space.")
    hooks = ("achieved_goal_indices", "state_to_goal", "desired_goal_indices", "fixed_goal")
    if any(getattr(overrides, hook) is not None for hook in hooks):
        observation, achieved, desired = _split(env.observation_space, entries, overrides)
    sizes = [sum(entry.size for entry in part) for part in (achieved, desired)]
    sizes[1] += len(overrides.fixed_goal or ())
    cause = f"{id} has {sizes[0]} numbers in achieved_goal and {sizes[1]} in desired_goal"
    require(sizes[0] == sizes[1], f"{cause}. Hindsight swaps one for the other, so give both the same space.")
    leaks, size = overrides.goal_leaks or [], sum(each.size for each in observation if not each.is_image)
    require(set(leaks) <= set(range(size)), f"task.goal_leaks must lie between 0 and {size - 1}.")
    parts, limit = (tuple(observation), tuple(achieved), tuple(desired)), overrides.max_episode_steps or 0
    goal, actions = tuple(map(float, overrides.fixed_goal or ())), _action_fields(id, env.action_space)
    return EnvSpec(id, limit, *parts, fixed_goal=goal, blanked=tuple(leaks), **actions)


def mark_training_only(spec: EnvSpec, keys: Sequence[str]) -> EnvSpec:
    """Mark the entries under these dotted keys, and the achieved goal, which would reveal the same state."""
    if not keys:
        return spec
    entries = spec.observation_entries + spec.achieved_entries
    names = {entry: ".".join(map(str, entry.path)) for entry in entries}
    marked: set[Entry] = set()
    for key in keys:
        under = {entry for entry, name in names.items() if f"{name}.".startswith(f"{key}.")}
        fix = suggest(key, names.values()) if any(names.values()) else "Make the observation a Dict."
        require(under, f"task.training_only names '{key}', which {spec.id} lacks or the policy needs. {fix}")
        marked |= under
    observation = tuple(replace(entry, training_only=entry in marked) for entry in spec.observation_entries)
    achieved = tuple(replace(entry, training_only=True) for entry in spec.achieved_entries)
    require(
        not any(entry.is_image for entry in (*marked, *achieved)) and set(spec.observation_entries) - marked,
        "task.training_only must leave the policy part of the observation. Neither its keys nor the achieved "
        "goal may be images, as a teacher learns from vectors alone. Name fewer keys, or [] for none.",
    )
    return replace(spec, observation_entries=observation, achieved_entries=achieved)


def _action_fields(id: str, space: gymnasium.Space) -> dict[str, Any]:
    """The fields of an `EnvSpec` that describe actions."""
    leaves = _leaves(space, ())
    low, high = map(np.concatenate, zip(*(_action_bounds(id, leaf) for _, leaf in leaves), strict=True))
    is_continuous = [isinstance(leaf, spaces.Box) for _, leaf in leaves]
    require(
        all(is_continuous) or not any(is_continuous),
        f"{id} has the action space {space}, but an agent's actions are all continuous or all discrete. "
        "Use an ActionWrapper that maps one kind to these actions.",
    )
    entries = tuple(Entry(path, tuple(map(int, leaf.shape)), dtype=str(leaf.dtype)) for path, leaf in leaves)
    is_nested = bool(entries[0].path)
    return {
        "action_low": tuple(low.tolist()),
        "action_high": tuple(high.tolist()),
        "action_shape": low.shape if is_nested else entries[0].shape,
        "action_dtype": str(low.dtype) if is_nested else entries[0].dtype,
        "action_choices": () if all(is_continuous) else tuple((high - low + 1).tolist()),
        "action_entries": entries if is_nested else (),
    }


def _action_bounds(id: str, space: Any) -> tuple[Array, Array]:
    """[D] the least and the greatest value of each number."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        entry = _entry((), space)
        return np.array(entry.first), np.add(entry.first, entry.categories) - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int).ravel(), np.ones(space.shape, int).ravel()
    require(
        isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating),
        f"{id} has the action space {space}, which no agent takes. Use a Box of floats, Discrete, "
        "MultiDiscrete or MultiBinary, or an ActionWrapper that maps one of them to these actions.",
    )
    is_bounded = float(np.abs([space.low, space.high]).max()) < 1e30
    require(is_bounded, f"{id} has unbounded actions. Give its action space finite bounds.")
    return space.low.ravel(), space.high.ravel()


def _leaves(space: gymnasium.Space, path: Keys) -> list[tuple[Keys, Any]]:
    """The spaces inside Dicts and Tuples with their paths, in the order of `gymnasium.spaces.flatten`."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    children = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [leaf for key, child in children for leaf in _leaves(child, (*path, key))]


def _entry(path: Keys, space: gymnasium.Space) -> Entry:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        categories, first = (tuple(np.ravel(each).tolist()) for each in (counts, space.start))
        return Entry(path, np.shape(counts), categories, first)
    name = Entry(path, ()).name
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        raise InputError(f"{name} is a {type(space).__name__} space. Turn it into numbers, or leave it out.")
    shape = tuple(map(int, space.shape))
    if isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(shape) > 1:
        values = int(space.high.max()) + 1
        if np.prod(shape) >= FEWEST_PIXELS:
            return Entry(path, shape, is_image=True, symbols=values if values <= MOST_SYMBOLS else 0)
    if len(shape) > 1 and np.prod(shape) >= FEWEST_FLOAT_PIXELS:
        advice = "Make it a Box of uint8 from 0 to 255, with an ObservationWrapper if need be."
        raise InputError(f"{name} looks like an image, with shape {shape}, but holds {space.dtype}. {advice}")
    return Entry(path, shape)


def select(entries: Sequence[Entry], indices: Sequence[int]) -> list[Entry]:
    """Entries that read only these indices of the flat array of `entries`, in this order."""
    places = [(entry, index) for entry in entries if not entry.is_image for index in range(entry.size)]
    runs = groupby((places[index] for index in indices), lambda place: place[0])
    return [replace(entry, indices=tuple(index for _, index in run)) for entry, run in runs]


def _split(space: gymnasium.Space, entries: list[Entry], overrides: TaskOverrides) -> tuple[list[Entry], ...]:
    """Divide entries into observation, achieved goal and desired goal. The goal indices skip any images."""
    if isinstance(space, spaces.Dict) and set(GOAL_KEYS) <= set(space):
        advice = "Leave out the goal indices, task.state_to_goal and task.fixed_goal."
        raise InputError(f"The observation has the keys achieved_goal and desired_goal already. {advice}")
    for first, second in [("achieved_goal_indices", "state_to_goal"), ("desired_goal_indices", "fixed_goal")]:
        if (getattr(overrides, first) is None) == (getattr(overrides, second) is None):
            raise InputError(f"Set exactly one of task.{first} and task.{second}.")
    numbers = range(sum(entry.size for entry in entries if not entry.is_image))
    achieved, desired = overrides.achieved_goal_indices or [], overrides.desired_goal_indices or []
    require(
        set(achieved + desired) <= set(numbers) and not set(achieved) & set(desired),
        f"The goal indices must lie between 0 and {len(numbers) - 1}, and the two goals cannot share one.",
    )
    if overrides.state_to_goal:
        entries = [replace(entry, path=("observation", *entry.path)) for entry in entries]
        with user_code("task.state_to_goal"):
            goal = [Entry(("achieved_goal",), (np.size(overrides.state_to_goal(space.sample())),))]
    else:
        goal = select(entries, achieved)
    # A copy of the desired goal left in the observation would contradict every relabelled goal.
    rest = select(entries, [number for number in numbers if number not in desired])
    return rest + [entry for entry in entries if entry.is_image], goal, select(entries, desired)
