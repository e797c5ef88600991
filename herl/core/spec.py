"""How an environment's observations and actions map to flat arrays.

A spec holds only plain values, so that a saved policy can carry it and needs no Gymnasium.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from herl.core.types import Array, State
from herl.errors import InputError, RunError, require

PARTS = ("observation_entries", "achieved_entries", "desired_entries")
Keys = tuple[str | int, ...]
"""The keys of Dicts and the indices of Tuples that lead to an array. Empty if the array is not nested."""


@dataclass(frozen=True)
class Entry:
    """One array inside an observation, or inside a Dict or a Tuple of actions."""

    path: Keys
    shape: tuple[int, ...]
    categories: tuple[int, ...] = ()
    """For a discrete entry, how many values each of its numbers can take. Each becomes a one-hot vector."""
    first: tuple[int, ...] = ()
    """For a discrete entry, the least value of each number."""
    indices: tuple[int, ...] | None = None
    """Which of its numbers to keep, if not all."""
    is_image: bool = False
    """Whether it is an array of bytes that a convolutional encoder reads."""
    symbols: int = 0
    """If the image is a symbolic grid, how many values its numbers can take."""
    training_only: bool = False
    """Whether only training reads it, and the deployed policy does not."""
    dtype: str | None = None
    """For an array of actions, the type in which the environment takes it."""
    origin: tuple[float, ...] = ()
    """It is subtracted from numbers that lie too far from 0 for float32, such as map coordinates."""

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def size(self) -> int:
        if self.indices is not None:
            return len(self.indices)
        return sum(self.categories) or math.prod(self.shape)

    def read(self, observation: Any) -> Array:
        """This entry's numbers [..., size] in a single observation or a batch."""
        try:
            for key in self.path:
                observation = observation[key]
        except (LookupError, TypeError):
            raise InputError(f"{self.name} is missing. Pass the observation with all of its keys.") from None
        try:
            values = np.asarray(observation, None if self.is_image else np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{self.name} must be an array of numbers with shape {self.shape}.") from None
        leading = values.ndim - len(self.shape)
        if leading < 0 or values.shape[leading:] != self.shape:
            raise InputError(f"{self.name} has shape {values.shape}. Expected {self.shape}, or a batch.")
        values = values.reshape(*values.shape[:leading], math.prod(self.shape))
        if self.is_image:
            # Floats are refused, because those from 0 to 1 would pass for a black image.
            most = (self.symbols or 256) - 1
            fix = f"Give it as uint8, from 0 to {most}."
            require(values.dtype.kind in "iu", f"{self.name} is an image of {values.dtype}. {fix}")
            low, high = values.min(initial=0), values.max(initial=0)
            require(low >= 0 and high <= most, f"{self.name} holds {low if low < 0 else high}. {fix}")
        if self.categories:
            values, is_valid = _one_hot(values - self.first, self.categories)
            require(is_valid.all(), f"{self.name} lies outside its discrete space.")
        values = values - self.origin if self.origin else values
        return values if self.indices is None else values[..., list(self.indices)]


def spans(entries: Sequence[Entry]) -> list[tuple[Entry, slice]]:
    """Each entry with its place in the flat array that holds them all."""
    stops = accumulate(entry.size for entry in entries)
    return [(entry, slice(stop - entry.size, stop)) for entry, stop in zip(entries, stops, strict=True)]


@dataclass(frozen=True)
class EnvSpec:
    """The sizes, bounds and layout of an environment.

    The environment's own action has D numbers. Inside herl an action is a vector [A] in [-1, 1]. If it is
    continuous, A = D. If it is discrete, it has a score for each choice of each number, and the highest wins.
    """

    id: str
    max_episode_steps: int
    observation_entries: tuple[Entry, ...]
    """Images come last, so an index into the other numbers is the same with or without images."""
    achieved_entries: tuple[Entry, ...]
    desired_entries: tuple[Entry, ...]
    action_low: tuple[float, ...]
    """[D]"""
    action_high: tuple[float, ...]
    """[D]"""
    action_shape: tuple[int, ...]
    action_dtype: str = "float32"
    fixed_goal: tuple[float, ...] = ()
    """The desired goal of a task whose observation holds none."""
    action_choices: tuple[int, ...] = ()
    """[D] if actions are discrete, how many values each number can take."""
    action_entries: tuple[Entry, ...] = ()
    """The arrays of a Dict or a Tuple of actions. `action_shape` is then (D,)."""
    blanked: tuple[int, ...] = ()
    """The indices of the flat observation that read as 0, because they give away the desired goal."""

    @property
    def is_discrete(self) -> bool:
        return bool(self.action_choices)

    @property
    def observation_size(self) -> int:
        return sum(entry.size for entry in self.observation_entries)

    @property
    def goal_size(self) -> int:
        return sum(entry.size for entry in self.achieved_entries)

    @property
    def action_size(self) -> int:
        return sum(self.action_choices) or len(self.action_low)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.observation_entries + self.achieved_entries + self.desired_entries

    @property
    def has_images(self) -> bool:
        return any(entry.is_image for entry in self.entries)

    @property
    def has_training_only(self) -> bool:
        return any(entry.training_only for entry in self.entries)

    def without_images(self) -> "EnvSpec":
        kept = {part: tuple(each for each in getattr(self, part) if not each.is_image) for part in PARTS}
        return replace(self, **kept)  # type: ignore[arg-type]

    def flatten(self, observation: Any, dtype: DTypeLike = np.float32, *, deployed: bool = False) -> State:
        """Copy the environment's own observation, or a batch, into arrays [..., O], [..., G] and [..., G].

        If `deployed`, training-only entries are not read, and zeros stand in their places.
        """
        parts: list[list[Any]] = [
            [entry if deployed and entry.training_only else entry.read(observation) for entry in entries]
            for entries in (self.observation_entries, self.achieved_entries, self.desired_entries)
        ]
        batches = {each.shape[:-1] for part in parts for each in part if not isinstance(each, Entry)}
        if len(batches) > 1:
            raise InputError(f"The observation's entries have different batch shapes: {sorted(batches)}.")
        batch = batches.pop()
        for part in parts if deployed else ():
            part[:] = [np.zeros((*batch, each.size)) if isinstance(each, Entry) else each for each in part]
        if self.fixed_goal:
            parts[2] = [np.broadcast_to(self.fixed_goal, (*batch, len(self.fixed_goal)))]
        state = State(*(np.concatenate(part or [np.empty((*batch, 0))], -1, dtype=dtype) for part in parts))
        if self.blanked:
            state.observation[..., self.blanked] = 0
        return state

    def scale(self, actions: Array) -> Array:
        """Map actions [..., A] in [-1, 1] to the environment's bounds, shape and dtype."""
        low, high = np.array(self.action_low), np.array(self.action_high)
        if self.is_discrete:
            scores = np.split(actions, np.cumsum(self.action_choices[:-1], dtype=int), axis=-1)
            scaled = low + np.stack([each.argmax(-1) for each in scores], axis=-1)
        else:
            scaled = np.clip((high + low) / 2 + actions * ((high - low) / 2), low, high)
        return scaled.astype(self.action_dtype).reshape(scaled.shape[:-1] + self.action_shape)

    def unscale(self, actions: Array) -> Array:
        """Map the environment's own actions to [..., A] in [-1, 1]. Invalid ones fall outside that range."""
        low, high = np.array(self.action_low), np.array(self.action_high)
        batch = np.shape(actions)[: np.ndim(actions) - len(self.action_shape)]
        actions = np.reshape(actions, (*batch, len(low)))
        if self.is_discrete:
            chosen, is_valid = _one_hot(actions - low, self.action_choices)
            return np.where(chosen, 1, np.where(is_valid, -1, -2)).astype(np.float32)
        return ((actions - (high + low) / 2) / np.where(high > low, (high - low) / 2, 1)).astype(np.float32)

    def split_actions(self, actions: Any) -> list[Any]:
        """Cut scaled actions [..., D], an array or a tensor, into one for each of `action_entries`."""
        batch = actions.shape[:-1]
        return [actions[..., at].reshape((*batch, *entry.shape)) for entry, at in spans(self.action_entries)]

    def nest(self, actions: Array) -> Any:
        """Put scaled actions into the dicts and tuples that the environment takes, if it takes any."""
        if not self.action_entries:
            return actions
        parts = zip(self.action_entries, self.split_actions(actions), strict=True)
        arrays = [(entry.path, part.astype(entry.dtype)) for entry, part in parts]
        # A Discrete action must be a scalar, because the environment may use it as a key.
        return nested([(path, array[()] if self.is_discrete else array) for path, array in arrays])

    def unnest(self, actions: Any) -> Array:
        """The inverse of `nest`."""
        arrays = [entry.read(actions) for entry in self.action_entries]
        return np.concatenate(arrays, -1) if arrays else np.asarray(actions)

    def check_actions(self, actions: Array, count: int) -> None:
        """Refuse anything but finite actions [count, A], before they reach a simulator."""
        if np.shape(actions) != (count, self.action_size):
            raise InputError(f"Expected actions of shape {count, self.action_size}, not {np.shape(actions)}.")
        if not np.isfinite(actions).all():
            raise RunError("The policy gave NaN actions, so learning has diverged. Lower the learning rate.")

    def to_dict(self) -> dict[str, Any]:
        """Plain Python values, fit for JSON."""
        return asdict(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "EnvSpec":
        fields = _with_tuples(values)
        for part in (*PARTS, "action_entries"):
            fields[part] = tuple(Entry(**_with_tuples(entry)) for entry in values.get(part, ()))
        return cls(**fields)


def _one_hot(values: Array, counts: tuple[int, ...]) -> tuple[Array, Array]:
    """One-hot vectors [..., sum(counts)] of values [..., len(counts)], and [..., 1] if all were in range."""
    hot = np.repeat(values, counts, axis=-1) == np.concatenate([np.arange(count) for count in counts])
    return hot, hot.sum(-1, keepdims=True) == len(counts)


def nested(leaves: list[tuple[Keys, Any]]) -> Any:
    """Dicts and tuples that hold each value at its path."""
    if not leaves[0][0]:
        return leaves[0][1]
    keys = dict.fromkeys(path[0] for path, _ in leaves)
    branches = {key: nested([(path[1:], value) for path, value in leaves if path[0] == key]) for key in keys}
    return tuple(branches.values()) if list(branches) == list(range(len(branches))) else branches


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
