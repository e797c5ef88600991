"""The store: finished episodes as named columns, with each state kept once.

Steps wait in an `EpisodeAssembler` until their episode ends. The `Store` then appends the episode to two
`Ring`s, one of transitions and one of states. Each `Stage` of the buffer works on the ids of their entries.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy as shallow_copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from herl.core import HIDDEN, Array, Episode, Extras, GoalTask, State, StateDict, Step, warn
from herl.core.serialization import Pieces
from herl.core.spec import PARTS, EnvSpec, spans
from herl.errors import InputError, require

Columns = dict[str, Array]
"""Arrays [n, ...] by name. Dict observations and extras have the names `observation.KEY` and `extras.KEY`."""
Layout = dict[str, tuple[tuple[int, ...], str]]
"""The shape of one entry and the stored dtype, by column name."""
Pixels = Mapping[str, Sequence[slice]]
"""For each field of a flat `State` that has images, where they lie in it."""

PIECE_BYTES = 1 << 20
"""A ring copies this much of a column at a time, so that it never holds a second copy of the whole."""
TOO_LONG = "An episode is longer than the buffer. Raise the capacity, or give the environment a time limit."
_TEXT = "<U32"


class Rows(NamedTuple):
    """The ids of R transitions and of their states. The states 0 to T of an episode have consecutive ids."""

    ids: Array
    """[R] transition ids"""
    state: Array
    """[R] the id of the state in which the action was taken. The next state is `state + 1`."""
    first: Array
    """[R] the id of the episode's first state"""
    final: Array
    """[R] the id of the episode's final state"""

    def select(self, index: Array) -> "Rows":
        return Rows(self.ids[index], self.state[index], self.first[index], self.final[index])


class Ring:
    """Named columns that hold the entries with ids in [start, stop). Id i lives in slot i % size.

    `pixels` are stored as bytes but read as float32, so that no reader has to beware of byte arithmetic.
    """

    def __init__(self, size: int, pixels: Pixels | None = None) -> None:
        self.size, self._pixels = size, pixels or {}
        self.start = self.stop = 0
        self.columns: Columns = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def packed(self, columns: Columns) -> Columns:
        """Cut each column with images into `NAME/0`, `NAME/1` and so on. The odd pieces are the images."""
        result = {name: values for name, values in columns.items() if name not in self._pixels}
        for name in filter(self._pixels.__contains__, columns):
            cuts = [cut for span in self._pixels[name] for cut in (span.start, span.stop)]
            for index, piece in enumerate(np.split(columns[name], cuts, axis=1)):
                result[f"{name}/{index}"] = piece.astype(np.uint8 if index % 2 else np.float32)
        return result

    def append(self, columns: Columns) -> None:
        """Add at most `size` entries [n, ...], dropping the oldest to make room."""
        count = len(next(iter(columns.values())))
        slot = self.stop % self.size
        before_wrap = min(count, self.size - slot)
        for name, values in (self.packed(columns) if self._pixels else columns).items():
            if name not in self.columns:
                # The system supplies these pages only as they are written.
                self.columns[name] = np.empty((self.size, *values.shape[1:]), values.dtype)
            self.columns[name][slot : slot + before_wrap] = values[:before_wrap]
            self.columns[name][: count - before_wrap] = values[before_wrap:]
        self.stop += count
        self.start = max(self.start, self.stop - self.size)

    def take(self, name: str, ids: Array) -> Array:
        """A copy of the entries with these ids [...], which must be in [start, stop)."""
        if name in self._pixels:
            pieces = [self.take(f"{name}/{index}", ids) for index in range(2 * len(self._pixels[name]) + 1)]
            return np.concatenate(pieces, axis=-1, dtype=np.float32)
        # NumPy's "wrap" subtracts the size once per lap, so the finished laps are taken off first.
        if self.start >= self.size:
            ids = ids - (self.start - self.start % self.size)
        return self.columns[name].take(ids, axis=0, mode="wrap")

    def resize(self, size: int) -> None:
        """Make room for more entries. Each old column shrinks from its end while the new one fills."""
        grown = {name: np.empty((size, *old.shape[1:]), old.dtype) for name, old in self.columns.items()}
        for name, new in grown.items():
            old = np.require(self.columns[name], requirements=["OWNDATA"])
            for piece in reversed(_pieces(old, 0, self.size)):
                ids = self.start + (np.arange(piece.start, piece.stop) - self.start) % self.size
                live = ids < self.stop
                new[ids[live] % size] = old[piece.start :][live]
                # This is safe because `take` hands out copies, so no view of a column exists.
                old.resize((piece.start, *old.shape[1:]), refcheck=False)
        self.size, self.columns = size, grown

    def state_dict(self, copy: bool = True) -> StateDict:
        """Without `copy`, the columns are `Pieces`, which are valid until the next `append`."""
        ring = shallow_copy(self)

        def take(name: str, ids: range) -> Array:
            return ring.take(name, np.arange(ids.start, ids.stop))

        columns = {
            name: take(name, range(self.start, self.stop))
            if copy
            else Pieces(partial(take, name), _pieces(column, self.start, self.stop))
            for name, column in self.columns.items()
        }
        return {"size": self.size, "start": self.start, "columns": columns}

    def load_state_dict(self, state: StateDict) -> None:
        self.size, self.start, self.stop, self.columns = state["size"], state["start"], state["start"], {}
        for name, column in state["columns"].items():
            self.stop = self.start
            for piece in column if isinstance(column, Pieces) else [column]:
                self.append({name: piece})


def _pieces(column: Array, start: int, stop: int) -> list[range]:
    """Consecutive ranges that cover [start, stop). There is at least one, which carries shape and dtype."""
    length = max(1, PIECE_BYTES // max(8, column[:1].nbytes))
    return [range(first, min(first + length, stop)) for first in range(start, max(stop, start + 1), length)]


def pixels_of(spec: EnvSpec) -> Pixels:
    places = {
        field: [span for entry, span in spans(getattr(spec, part)) if entry.is_image]
        for field, part in zip(State._fields, PARTS, strict=True)
    }
    return {field: images for field, images in places.items() if images}


class Store(Ring):
    """A ring of transitions, with a second ring for their states. The oldest episode leaves whole."""

    def __init__(self, capacity: int, pixels: Pixels | None = None) -> None:
        super().__init__(capacity)
        self.capacity, self.state_ring = capacity, Ring(1, pixels)
        self.layout: Layout = {}
        # Most tasks have none of these, and then no batch has to look them up.
        self.has_moving_goals = self.has_bonuses = self.has_crashes = False

    @staticmethod
    def checked(episode: Episode, layout: Layout) -> tuple[Episode, Layout]:
        """The episode as NumPy arrays that fit `layout`, and that layout. If it is empty, one is made."""
        require(isinstance(episode, Episode), f"Expected an Episode, not a {type(episode).__name__}.")
        states, rows = _episode_columns(episode)
        length = rows["reward"].size
        require(length > 0, "The episode has no transitions. Add episodes of at least one step.")
        terminated = bool(_as_flags("terminated", episode.terminated, ()))
        layout = layout or _layout_for(states | rows)
        _check_columns(layout, states, rows, length + 1, length)
        return to_episode(states, rows, terminated, episode.stranded), layout

    def add(self, episode: Episode, layout: Layout, bonus: Array, crashed: bool) -> Array:
        """Store a checked episode with the result of `Task.goal_free_outcome`. Returns its ids [T]."""
        states, rows = self._columns(episode, layout, bonus, crashed)
        length = len(episode.reward)
        if not self.layout:
            self.state_ring.resize(self._states_needed(length))
            self.layout = layout
        if (last_dropped := self.stop + length - self.capacity - 1) >= self.start:
            _, state, _, final = map(int, self.rows(np.array(last_dropped)))
            self.start, self.state_ring.start = last_dropped + final - state, final + 1
        # Shorter episodes have more states per transition.
        if (needed := len(self.state_ring) + length + 1) > self.state_ring.size:
            self.state_ring.resize(min(needed + needed // 8, 2 * self.capacity))
        self.state_ring.append(states)
        self.append(rows)
        self.has_moving_goals |= bool((states["desired_goal"] != states["desired_goal"][0]).any())
        self.has_bonuses |= bool(bonus.any())
        self.has_crashes |= crashed
        return np.arange(self.stop - length, self.stop)

    def _columns(self, episode: Episode, layout: Layout, bonus: Array, crashed: bool) -> list[Columns]:
        """The entries that an episode adds to the ring of states and to the ring of transitions."""
        states, rows = (
            {name: value.astype(layout[name][1], copy=False) for name, value in columns.items()}
            for columns in _episode_columns(episode)
        )
        step = np.arange(len(bonus))
        is_last = step == step[-1]
        # The three links of a transition are the `state`, `first` and `final` of `Rows`.
        rows["links"] = self.state_ring.stop + step[:, None] * (1, 0, 0) + (0, 0, len(step))
        rows["bonus"] = bonus.astype(np.float32)
        rows["terminated"] = is_last & episode.terminated
        rows["crashed"] = is_last & (crashed or episode.stranded)  # `Transitions` tells these two apart.
        return [states, rows]

    def _states_needed(self, episode_length: int) -> int:
        return self.capacity + math.ceil(self.capacity / episode_length)

    def bytes_needed(self, example: Episode) -> int:
        """The memory of a full store of episodes like this one."""
        example, layout = self.checked(example, {})
        states, rows = self._columns(example, layout, example.reward, False)
        state_bytes = sum(column[:1].nbytes for column in self.state_ring.packed(states).values())
        row_bytes = sum(column[:1].nbytes for column in rows.values())
        return state_bytes * self._states_needed(len(example.reward)) + row_bytes * self.capacity

    def holds(self, ids: Array) -> bool:
        """Whether these are ids of stored transitions. Any other would read another transition's memory."""
        return ids.size > 0 and ids.dtype.kind in "iu" and self.start <= ids.min() and ids.max() < self.stop

    def rows(self, ids: Array) -> Rows:
        links = self.take("links", ids)
        return Rows(ids, links[..., 0], links[..., 1], links[..., 2])

    column = Ring.take
    """The `action`, `reward`, `bonus`, `terminated` or `extras.KEY` of the transitions with given ids."""

    def extras(self, ids: Array, hidden: bool = True) -> Columns:
        """The extras of these transitions, with or without a recurrent agent's `hidden` state."""
        keys = _group(self.layout, "extras.")
        return {key: self.column(f"extras.{key}", ids) for key in keys if hidden or key != HIDDEN}

    def achieved(self, states: Array) -> Array:
        """[..., G] the achieved goals of the states with these ids [...]."""
        return self.state_ring.take("achieved_goal", states)

    def desired(self, states: Array) -> Array:
        return self.state_ring.take("desired_goal", states)

    def state(self, states: Array, goal: Array | None = None) -> State:
        """The states with these ids. `goal` replaces their desired goal."""
        if "observation" in self.layout:
            observation: Any = self.state_ring.take("observation", states)
        else:
            keys = _group(self.layout, "observation.")
            observation = {key: self.state_ring.take(f"observation.{key}", states) for key in keys}
        return State(observation, self.achieved(states), self.desired(states) if goal is None else goal)

    def episodes(self) -> Iterator[tuple[Array, Episode]]:
        """The transition ids [T] and a copy of each episode, oldest first."""
        first = self.start
        while first < self.stop:
            _, state, _, final = map(int, self.rows(np.array(first)))
            ids, states = np.arange(first, first + final - state), self.state(np.arange(state, final + 1))
            action, reward, ended = (self.column(name, ids) for name in ("action", "reward", "terminated"))
            yield ids, Episode(states, action, reward, bool(ended[-1]), self.extras(ids))
            first += len(ids)

    def clear(self) -> None:
        # Ids are never used twice, so a late priority update cannot land on a new transition.
        self.start, self.state_ring.start = self.stop, self.state_ring.stop

    def state_dict(self, copy: bool = True) -> StateDict:
        rings = {"rows": super().state_dict(copy), "states": self.state_ring.state_dict(copy)}
        has = [self.has_moving_goals, self.has_bonuses, self.has_crashes]
        return rings | {"layout": dict(self.layout), "has": has}

    def load_state_dict(self, state: StateDict) -> None:
        self.layout = _saved_layout(state)
        super().load_state_dict(state["rows"])
        self.state_ring.load_state_dict(state["states"])
        self.has_moving_goals, self.has_bonuses, self.has_crashes = state["has"]


class Transitions(NamedTuple):
    """R stored transitions, for a `Task` to score. A column is gathered only if the task asks for it."""

    store: Store
    rows: Rows

    def achieved(self, step: int) -> Array:
        """[R, G] the achieved goals before the actions (step 0) or after them (step 1)."""
        return self.store.achieved(self.rows.state + step)

    def extras(self) -> Columns:
        return self.store.extras(self.rows.ids, hidden=False)

    def column(self, name: str) -> Array:
        """[R] the `reward` under the episode's own goal, or the `bonus`, which no goal changes."""
        return self.store.column(name, self.rows.ids)

    def crashed(self) -> Array:
        """[R] bool: the episode terminated here, for a reason other than its goal."""
        return self.column("crashed") & self.column("terminated")

    def stranded(self) -> Array:
        """[R] bool: the environment truncated the episode here, before its time limit."""
        return self.column("crashed") & ~self.column("terminated")


class Averages:
    """Metrics, averaged between one report and the next."""

    def __init__(self) -> None:
        self.totals: dict[str, tuple[float, int]] = {}

    def record(self, name: str, value: float) -> None:
        total, count = self.totals.get(name, (0.0, 0))
        self.totals[name] = (total + float(value), count + 1)

    def report(self) -> dict[str, float]:
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items()}


class Stage:
    """A part of one buffer that reads its store. A subclass overrides only the events that it needs."""

    needs_task = False
    """Whether the stage works on goals, so that a buffer without a task refuses it."""

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        """Called once, by the buffer that the stage is given to."""
        require(not hasattr(self, "store"), f"This {type(self).__name__} is in use already. Make a new one.")
        self.store, self.task, self.averages = store, task, averages
        self.clear()

    def clear(self) -> None:
        """Start afresh, because the stage has just been attached or the buffer has been emptied."""

    def check(self, episode: Episode) -> None:
        """Raise `InputError` to refuse an episode before anything has changed."""

    def added(self, ids: Array, episode: Episode) -> None:
        """The episode now has the transition ids [T], and transitions below `store.start` are gone."""

    def state_dict(self) -> StateDict:
        return {}

    def load_state_dict(self, state: StateDict) -> None:
        """Called after the store has been loaded."""


def below(limits: Array | int, shape: int | tuple[int, ...], random: np.random.Generator) -> Array:
    """Uniform integers in [0, limits). Several times faster than `random.integers` with array bounds."""
    return (random.random(shape) * limits).astype(np.int64)


class EpisodeAssembler:
    """Collects the interleaved steps of N environments, and passes finished episodes to `deliver`.

    `deliver` may be a buffer's `add_episodes` or a queue's `put`. If it raises, the step is not added.
    A step that does not begin where its environment's last one ended begins a new episode, and the open
    one is delivered as truncated.
    """

    def __init__(self, deliver: Callable[[list[Episode]], object], max_length: float = math.inf) -> None:
        self._deliver, self._max_length, self._has_warned = deliver, max_length, False
        self.layout: Layout = {}
        self._lengths = np.zeros(0, np.int64)
        self._states: Columns = {}
        self._rows: Columns = {}

    def __len__(self) -> int:
        """The number of transitions in the open episodes."""
        return int(self._lengths.sum())

    def add(self, state: State, action: Array, step: Step, layout: Layout | None = None) -> None:
        """Add one step [N, ...] from `state`. It must fit `layout`, by default that of the first step."""
        layout = layout or self.layout
        before, rows, after, terminated, truncated, layout = checked_steps(state, action, step, layout)
        count = len(terminated)
        if count != len(self._lengths) or layout != self.layout:
            cause = f"Episodes of {len(self._lengths)} environments are open, but this step has {count}"
            require(not len(self), f"{cause}. Close the open episodes first.")
            self._lengths = np.zeros(count, np.int64)
            self._states, self._rows = self._allocate(before, layout), self._allocate(rows, layout)
        envs = np.arange(count)
        self._close_at_gaps(before, envs, layout)
        self._make_room()

        lengths = self._lengths + 1
        for name, column in self._states.items():
            column[self._lengths, envs] = before[name]
            column[lengths, envs] = after[name]
        for name, column in self._rows.items():
            column[self._lengths, envs] = rows[name]
        if ended := np.logical_or(terminated, truncated).nonzero()[0].tolist():
            kept = lengths if step.discarded is None else lengths - step.discarded
            ends = np.c_[terminated, np.zeros(count, bool) if step.stranded is None else step.stranded]
            self._deliver([self._episode(env, kept[env], *ends[env].tolist()) for env in ended if kept[env]])
            lengths[ended] = 0
        self._lengths, self.layout = lengths, layout

    def close(self, envs: Array | None = None) -> None:
        """Deliver the open episodes as truncated: all, or those where the mask `envs` [N] is true."""
        if closed := np.logical_and(self._lengths, True if envs is None else envs).nonzero()[0].tolist():
            self._deliver([self._episode(env, self._lengths[env]) for env in closed])
            self._lengths[closed] = 0

    def _close_at_gaps(self, before: Columns, envs: Array, layout: Layout) -> None:
        """A state is stored once, so across a gap it would overwrite the last transition's next state."""
        gaps = np.zeros(len(envs), bool)
        for name, column in self._states.items():
            if name != "desired_goal":  # A new goal may be set between two steps.
                gaps |= differs(column[self._lengths, envs], before[name], layout[name][1])
        if self._lengths[gaps].any() and not self._has_warned:
            self._has_warned = True
            warn(
                "a step does not begin where the last one ended, so it begins a new episode. Mark each "
                "episode's last step as truncated, give each environment its own `env`, or use "
                "add_transitions for independent transitions."
            )
        self.close(gaps)

    @staticmethod
    def _allocate(example: Columns, layout: Layout) -> Columns:
        """Columns [time, N, ...]. They keep float64, because the task still has to recompute the rewards."""
        dtypes = {name: np.promote_types(value.dtype, layout[name][1]) for name, value in example.items()}
        return {name: np.zeros((1, *example[name].shape), dtype) for name, dtype in dtypes.items()}

    def _make_room(self) -> None:
        longest = int(self._lengths.max(initial=0)) + 1
        require(longest <= self._max_length, TOO_LONG)
        if longest >= len(self._rows["reward"]):
            for columns in self._states, self._rows:
                columns |= {name: np.concatenate([old, np.zeros_like(old)]) for name, old in columns.items()}

    def _episode(self, env: int, length: int, terminated: bool = False, stranded: bool = False) -> Episode:
        states = {name: column[: length + 1, env].copy() for name, column in self._states.items()}
        rows = {name: column[:length, env].copy() for name, column in self._rows.items()}
        return to_episode(states, rows, terminated, stranded)

    def state_dict(self) -> StateDict:
        used = self._lengths.max(initial=0) + 1
        states = {name: column[:used].copy() for name, column in self._states.items()}
        rows = {name: column[:used].copy() for name, column in self._rows.items()}
        return {"lengths": self._lengths.copy(), "states": states, "rows": rows, "layout": dict(self.layout)}

    def load_state_dict(self, state: StateDict) -> None:
        self._lengths, self.layout = state["lengths"].copy(), _saved_layout(state)
        self._states = {name: column.copy() for name, column in state["states"].items()}
        self._rows = {name: column.copy() for name, column in state["rows"].items()}


# Experience as columns, and the checks that it must pass on the way in


def checked_steps(
    state: State, action: Any, step: Step, layout: Layout
) -> tuple[Columns, Columns, Columns, Array, Array, Layout]:
    """Check n steps as `Store.checked` does. Returns states, rows, next states, both flags and layout."""
    before, after = state_columns(state), state_columns(step.reached)
    rows = _row_columns(action, step.reward, step.extras)
    count = rows["reward"].size
    layout = layout or _layout_for(before | rows)
    _check_columns(layout, before, rows, count, count)
    _check_columns(layout, after, rows, count, count)
    terminated = _as_flags("terminated", step.terminated, (count,))
    return before, rows, after, terminated, _as_flags("truncated", step.truncated, (count,)), layout


def as_array(name: str, value: Any) -> Array:
    """A NumPy view of an array, a list or a torch tensor."""
    if not isinstance(value, np.ndarray):
        try:
            value = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        except (TypeError, ValueError) as error:
            raise InputError(f"'{name}' is not an array ({error}). Give its entries one shape.") from error
    if value.dtype.kind not in "biufU":
        raise InputError(f"'{name}' has dtype {value.dtype}. Give numbers, booleans or short strings.")
    return value


def _as_flags(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    flags = as_array(name, value)
    if flags.shape != shape or not (flags.dtype == bool or np.isin(flags, (0, 1)).all()):
        raise InputError(f"'{name}' must be True or False, in the shape {shape}, not {flags!s:.100}.")
    return flags.astype(bool, copy=False)


def state_columns(state: State) -> Columns:
    require(isinstance(state, State), "A state must be a State(observation, achieved_goal, desired_goal).")
    named = state._asdict()
    if isinstance(state.observation, Mapping):
        named |= {f"observation.{key}": value for key, value in named.pop("observation").items()}
    return {name: as_array(name, value) for name, value in named.items()}


def _row_columns(action: Any, reward: Any, extras: Extras) -> Columns:
    named = {"action": action, "reward": reward} | {f"extras.{key}": value for key, value in extras.items()}
    columns = {name: as_array(name, value) for name, value in named.items()}
    require(columns["reward"].dtype.kind != "U", "'reward' holds text. Give numbers.")
    return columns | {"reward": columns["reward"].astype(np.float64)}


def _episode_columns(episode: Episode) -> tuple[Columns, Columns]:
    return state_columns(episode.states), _row_columns(episode.action, episode.reward, episode.extras)


def to_state(columns: Columns) -> State:
    observation = columns["observation"] if "observation" in columns else _group(columns, "observation.")
    return State(observation, columns["achieved_goal"], columns["desired_goal"])


def to_episode(states: Columns, rows: Columns, terminated: bool, stranded: bool = False) -> Episode:
    extras = _group(rows, "extras.")
    return Episode(to_state(states), rows["action"], rows["reward"], terminated, extras, stranded)


def _group(named: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The entries whose names begin with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


def differs(first: Array, second: Array, dtype: str) -> Array:
    """[n] whether the entries of two columns [n, ...] differ once they are stored with this dtype."""
    unequal = first.astype(dtype, copy=False) != second.astype(dtype, copy=False)
    return unequal.any(axis=tuple(range(1, unequal.ndim)))


def _layout_for(columns: Columns) -> Layout:
    """float64 is stored as float32, and other numbers keep their dtype."""
    layout = {}
    for name, value in columns.items():
        dtype = "<f4" if value.dtype.char in "dg" else _TEXT if value.dtype.kind == "U" else value.dtype.str
        layout[name] = (value.shape[1:], dtype)
    achieved, desired = layout["achieved_goal"], layout["desired_goal"]
    require(
        len(achieved[0]) == 1 and achieved[0] == desired[0],
        f"An achieved and a desired goal must be vectors of one size, not {achieved[0]} and {desired[0]}. "
        "Flatten them, and check the leading axis.",
    )
    # Relabelling puts an achieved goal in the place of a desired one, so the two need one dtype.
    shared = "<f4" if "f" in achieved[1] + desired[1] else np.promote_types(achieved[1], desired[1]).str
    goal = (achieved[0], shared)
    return layout | {"achieved_goal": goal, "desired_goal": goal, "reward": ((), "<f4")}


def _saved_layout(state: StateDict) -> Layout:
    return {name: (tuple(shape), dtype) for name, (shape, dtype) in state["layout"].items()}


def _check_columns(layout: Layout, states: Columns, rows: Columns, state_count: int, row_count: int) -> None:
    """Raise unless the columns have the layout's names, shapes and dtypes, and are finite."""
    names = states.keys() | rows.keys()
    if names != layout.keys():
        missing, unknown = sorted(layout.keys() - names), sorted(names - layout.keys())
        how = f"missing: {missing}, new: {unknown}"
        raise InputError(f"The fields differ from those added before ({how}). Give the same ones every time.")
    for columns, count in (states, state_count), (rows, row_count):
        for name, value in columns.items():
            shape, dtype = layout[name]
            kind, stored = value.dtype.kind, np.dtype(dtype)
            fits = stored.kind == "f" or np.can_cast(value.dtype, stored)
            if value.shape != (count, *shape) or not fits or (kind == "U") != (dtype == _TEXT):
                needed = f"{(count, *shape)} and {stored} are needed. Convert it before adding."
                raise InputError(f"'{name}' has shape {value.shape} and dtype {value.dtype}, but {needed}")
            must_be_finite = kind == "f" and value.size and not name.startswith("extras.")
            if must_be_finite and not np.abs(value).max() <= np.finfo(stored).max:
                fault = f"'{name}' holds NaN or infinity, or a number too large for {stored}"
                raise InputError(f"{fault}. Check the environment and the policy.")
