"""Finished episodes, each state stored once. The other stages pass its ids around."""

import math
from typing import NamedTuple

import numpy as np

from herl.core.types import HIDDEN, Array, Episode, State, StateDict
from herl.errors import require
from herl.replay.store import columns as fields
from herl.replay.store.columns import Columns, Layout
from herl.replay.store.pixels import PixelRing, Pixels, packed
from herl.replay.store.ring import Ring


class Rows(NamedTuple):
    """The ids of R transitions and of their states. An episode's state ids are consecutive."""

    ids: Array
    """[R] transition ids"""
    state: Array
    """[R] the id of state t"""
    first: Array
    """[R] the id of state 0"""
    final: Array
    """[R] the id of state T"""

    def select(self, index: Array) -> "Rows":
        return Rows(self.ids[index], self.state[index], self.first[index], self.final[index])


class Store:
    """The live transitions are the ids in [start, stop). Old episodes leave whole."""

    def __init__(self, capacity: int, pixels: Pixels | None = None) -> None:
        self.capacity, self.pixels = capacity, pixels or {}
        self._adopt({})
        self.row_ring, self.state_ring = Ring(capacity), PixelRing(1, pixels) if pixels else Ring(1)
        # Most tasks have none of these, and then no draw has to look them up.
        self.has_moving_goals = self.has_bonuses = self.has_crashes = False

    def _adopt(self, layout: Layout) -> None:
        self.layout, self._extras = layout, fields.keys(layout, "extras.")

    def __len__(self) -> int:
        return len(self.row_ring)

    @property
    def start(self) -> int:
        return self.row_ring.start

    @property
    def stop(self) -> int:
        return self.row_ring.stop

    def validate(self, episode: Episode, layout: Layout) -> tuple[Episode, Layout]:
        """The episode as NumPy arrays, checked against `layout`, or against its own if that is empty."""
        require(isinstance(episode, Episode), f"Expected an Episode, not a {type(episode).__name__}.")
        states = fields.state_columns(episode.states)
        rows = fields.row_columns(episode.action, episode.reward, episode.extras)
        length = rows["reward"].size
        require(length > 0, "The episode has no transitions. Add episodes of at least one step.")
        self.require_room(length)
        require(np.ndim(episode.terminated) == 0, "'terminated' must be one bool, for the episode's end.")
        terminated = bool(fields.as_flags("terminated", episode.terminated, ()))
        layout = layout or fields.describe(states | rows)
        fields.check(layout, states, rows, length + 1, length)
        extras = fields.group(rows, "extras.")
        ends = terminated, extras, episode.stranded
        return Episode(fields.to_state(states), rows["action"], rows["reward"], *ends), layout

    def require_room(self, length: int) -> None:
        require(
            length <= self.capacity,
            f"An episode of {length} steps is longer than the buffer ({self.capacity}). Raise the capacity.",
        )

    def append(self, episode: Episode, layout: Layout, bonus: Array, crashed: bool) -> Array:
        """Store a validated episode with the part of its outcome that no goal affects. Returns [T] ids."""
        states, rows = _columns(episode, layout, self.state_ring.stop, bonus, crashed)
        length = len(episode.reward)
        if not self.layout:
            self.state_ring.resize(_states_needed(self.capacity, length))
            self._adopt(layout)
        if (last_dropped := self.stop + length - self.capacity - 1) >= self.start:
            _, state, _, final = map(int, self.rows(np.array(last_dropped)))
            self.row_ring.start, self.state_ring.start = last_dropped + final - state, final + 1
        # Shorter episodes have more states per transition.
        if (needed := len(self.state_ring) + length + 1) > self.state_ring.size:
            self.state_ring.resize(min(needed + needed // 8, 2 * self.capacity))
        self.state_ring.append(states)
        self.row_ring.append(rows)
        self.has_moving_goals |= bool((states["desired_goal"] != states["desired_goal"][0]).any())
        self.has_bonuses |= bool(bonus.any())
        self.has_crashes |= crashed
        return np.arange(self.stop - length, self.stop)

    def bytes_needed(self, example: Episode) -> int:
        """The memory of a full store of episodes like this one."""
        example, layout = self.validate(example, {})
        length = len(example.reward)
        states, rows = _columns(example, layout, 0, np.zeros(length), False)
        states = packed(states, self.pixels)
        state_bytes, row_bytes = (sum(value[:1].nbytes for value in part.values()) for part in (states, rows))
        return state_bytes * _states_needed(self.capacity, length) + row_bytes * self.capacity

    def rows(self, ids: Array) -> Rows:
        links = self.row_ring.take("links", ids)
        return Rows(ids, links[..., 0], links[..., 1], links[..., 2])

    def column(self, name: str, ids: Array) -> Array:
        """`action`, `reward`, `bonus`, `crashed` or `extras.key`, by transition id."""
        return self.row_ring.take(name, ids)

    def extras(self, ids: Array, hidden: bool = True) -> Columns:
        return {key: self.column(f"extras.{key}", ids) for key in self._extras if hidden or key != HIDDEN}

    def achieved(self, states: Array) -> Array:
        return self.state_ring.take("achieved_goal", states)

    def desired(self, states: Array) -> Array:
        return self.state_ring.take("desired_goal", states)

    def state(self, states: Array, goal: Array | None = None) -> State:
        """The states with these ids, under `goal` if one is given."""
        take = self.state_ring.take
        observation = (
            take("observation", states)
            if "observation" in self.layout
            else {key: take(f"observation.{key}", states) for key in fields.keys(self.layout, "observation.")}
        )
        return State(observation, self.achieved(states), self.desired(states) if goal is None else goal)

    def episode(self, first: int) -> Episode:
        """A copy of the episode that begins with this transition id."""
        _, state, _, final = map(int, self.rows(np.array(first)))
        ids = np.arange(first, first + final - state)
        action, reward, terminated = (self.column(name, ids) for name in ("action", "reward", "terminated"))
        states = self.state(np.arange(state, final + 1))
        return Episode(states, action, reward, bool(terminated[-1]), self.extras(ids))

    def episode_starts(self) -> Array:
        """The first transition id of each episode, oldest first."""
        ids = np.arange(self.start, self.stop)
        if not len(ids):
            return ids
        rows = self.rows(ids)
        return ids[rows.state == rows.first]

    def clear(self) -> None:
        # Ids are never used twice, so a late priority update cannot land on a new transition.
        self.row_ring.start, self.state_ring.start = self.row_ring.stop, self.state_ring.stop

    def state_dict(self, copy: bool = True) -> StateDict:
        return {
            "layout": fields.layout_to_lists(self.layout),
            "rows": self.row_ring.state_dict(copy),
            "states": self.state_ring.state_dict(copy),
            "has": [self.has_moving_goals, self.has_bonuses, self.has_crashes],
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._adopt(fields.layout_from_lists(state["layout"]))
        self.row_ring.load_state_dict(state["rows"])
        self.state_ring.load_state_dict(state["states"])
        self.has_moving_goals, self.has_bonuses, self.has_crashes = state["has"]


class StoredTransitions(NamedTuple):
    """The `Transitions` that a task scores."""

    store: Store
    rows: Rows

    @property
    def before(self) -> Array:
        return self.store.achieved(self.rows.state)

    @property
    def after(self) -> Array:
        return self.store.achieved(self.rows.state + 1)

    @property
    def extras(self) -> Columns:
        return self.store.extras(self.rows.ids, hidden=False)

    @property
    def crashed(self) -> Array:
        return np.asarray(self.stored("crashed") & self.stored("terminated"))

    def stored(self, name: str) -> Array:
        return self.store.column(name, self.rows.ids)


def _states_needed(capacity: int, length: int) -> int:
    return capacity + math.ceil(capacity / length)


def _columns(
    episode: Episode, layout: Layout, first_state: int, bonus: Array, crashed: bool
) -> tuple[Columns, Columns]:
    states, rows = (
        {name: value.astype(layout[name][1], copy=False) for name, value in columns.items()}
        for columns in (
            fields.state_columns(episode.states),
            fields.row_columns(episode.action, episode.reward, episode.extras),
        )
    )
    step = np.arange(len(bonus))
    is_last = step == step[-1]
    return states, rows | {
        "links": first_state + step[:, None] * (1, 0, 0) + (0, 0, len(step)),
        "bonus": bonus.astype(np.float32),
        "terminated": is_last & episode.terminated,
        # Without `terminated`, it means stranded.
        "crashed": is_last & (crashed or episode.stranded),
    }
