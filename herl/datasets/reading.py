"""Reading a file, a folder or a Minari id as a `Log`, whose episodes are as they were recorded."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from herl.core import Array, InputError, State, require, user_path
from herl.datasets import LogSettings
from herl.datasets.ends import ENDS, Endings, find_endings
from herl.datasets.formats import is_minari_id, read_tables
from herl.datasets.rows import as_rows
from herl.datasets.table import USUAL_NAMES, Table
from herl.envs import Description


@dataclass
class Log:
    """E episodes with S steps in all, one after another. They may lack goals and rewards."""

    name: str
    arrays: dict[str, dict[str, Array]]
    """By role, or "info", and then by key. [S + E, ...] for the parts of a state, and else [S, ...]."""
    names: dict[str, list[str]]
    """By role, the name of each number."""
    lengths: Array
    terminated: Array
    action_bounds: list[Array]
    """The lower and the upper ones, if the log has them."""
    rows: int
    rate: float | None
    unit: str | None
    notes: list[str]
    _joined: dict[str, Array] = field(default_factory=dict)

    def joined(self, role: str) -> Any:
        """A role's finite numbers side by side, or None if the log lacks the role."""
        arrays = self.arrays[role]
        if arrays and role not in self._joined:
            parts = [self.finite(role, key, each) for key, each in arrays.items()]
            if parts[1:] or parts[0].ndim == 1:
                parts = [np.hstack([each.reshape(len(each), -1) for each in parts])]
                # Views of the result replace its parts, so that a large log is held only once.
                views = np.split(parts[0], np.cumsum([each[0].size for each in arrays.values()])[:-1], 1)
                for key, view in zip(arrays, views, strict=True):
                    arrays[key] = view.reshape(arrays[key].shape)
            self._joined[role] = parts[0]
        return self._joined.get(role)

    def replace(self, role: str, values: Array) -> None:
        self.arrays[role], self._joined[role] = {role: values}, values

    def finite(self, role: str, key: str, values: Array) -> Array:
        if not np.isfinite(values).all():
            episode, step = self.place(role, np.nonzero(~np.isfinite(values))[0][0])
            raise InputError(f"{episode}: '{key}' holds NaN or infinity at step {step}. Mend or drop it.")
        return values

    def place(self, role: str, row: int) -> tuple[str, int]:
        """For a message, the episode of a row and its step there."""
        starts = np.append(0, np.cumsum(self.lengths + (role in State._fields)))
        episode = starts.searchsorted(row, "right") - 1
        return f"{self.name}, episode {episode}", row - starts[episode]

    @property
    def before(self) -> Array:
        """[S] the row of the state before each action."""
        return np.arange(self.lengths.sum()) + np.arange(len(self.lengths)).repeat(self.lengths)


def read_log(name: str, settings: LogSettings, env: Description | None = None, role: str = "dataset") -> Log:
    """The environment, if there is one, says whether images are wanted and what a termination means."""
    path = user_path(name)
    require(path.exists() or is_minari_id(name), f"There is no {role} file at {path}. Check the path.")
    tables = read_tables(name, settings, with_images=bool(env and env.spec.has_images))
    require(tables, f"{name} holds no episode. Record some.")
    table, is_complete = as_rows(path.name if path.exists() else name, tables)
    endings = find_endings(table, is_complete)
    terminated = _terminations(table, endings, env)
    # A last row is a step if its outcome is known. After a crash, a copy of the last state stands in.
    is_step = ~endings.is_last | endings.has_outcome | (terminated & ~endings.is_only_a_state)
    (lasts,) = endings.is_last.nonzero()
    lengths = np.diff(is_step.cumsum()[lasts], prepend=0)
    require(lengths.any(), f"{table.name} holds no episode with a step and the state after it. Record some.")
    if not (is_step | endings.is_only_a_state).all():
        table.notes.append("an episode's last action has no outcome in the log, and is left out")
    copies = (1 + (is_step & endings.is_last)) * (lengths > 0).repeat(np.diff(lasts, prepend=-1))
    states, (known,) = np.arange(len(copies)).repeat(copies), endings.has_outcome.nonzero()

    def gather(role: str, array: str, index: int | None) -> Array:
        values = table[array] if index is None else table[array][:, index]
        size = f"{len(values):,} rows, but there are {len(is_step):,} actions"
        require(len(values) == len(is_step), f"{table.name}: '{array}' has {size}. Give one for each action.")
        values = values[states if role in State._fields else is_step]
        if role in State._fields and (following := table.following(array)):
            finals = table[following][known].reshape(-1, *table[array].shape[1:])
            values[copies.cumsum()[known] - 1] = finals if index is None else finals[:, index]
        return values

    roles = {role: table.columns(role) for role in USUAL_NAMES}
    arrays = {role: {key: gather(role, *each) for key, each in roles[role].items()} for role in roles}
    infos = {re.sub("^infos?[/.]", "", key): each for key, each in table.arrays.items()}
    wanted = {key for column, (key_, _, _) in (env.columns if env else {}).items() for key in (column, key_)}
    present = [key for key in wanted & infos.keys() if infos[key].shape[:1] == is_step.shape]
    arrays["info"] = {key: infos[key][is_step] for key in present}
    names = {role: [name for each in roles[role].values() for name in table.names(each)] for role in roles}
    bounds = [table[name] for name in (table.find("action_low"), table.find("action_high")) if name]
    require(len(bounds) != 1, f"{table.name} needs both 'action_low' and 'action_high', or neither.")
    if unused := [key for key in table.arrays if key not in (*table.used, ENDS) and key[:4] != "info"]:
        table.notes.append(f"these arrays are not used: {', '.join(unused)}")
    ends, notes = (lengths[lengths > 0], terminated[lasts[lengths > 0]]), list(dict.fromkeys(table.notes))
    return Log(table.name, arrays, names, *ends, bounds, len(is_step), table.rate, settings.unit, notes)


def _terminations(table: Table, endings: Endings, env: Description | None) -> Array:
    """[R] the terminations to keep. One at a goal is left out, since the task finds those for every goal."""
    if env and not env.task:
        return endings.terminated
    is_seen = endings.has_outcome | endings.is_only_a_state
    if not table.settings.crashes:
        return endings.terminated & is_seen & bool(env and table.columns("desired_goal"))
    rewards = table.first("reward").ravel() if table.columns("reward") else np.zeros(1)
    if rewards.shape == is_seen.shape and 1 < len(np.unique(rewards)) < 4:
        paid = np.where(endings.is_only_a_state, np.roll(rewards, 1), rewards)
        return endings.terminated & (paid < rewards.max())
    return endings.terminated & (is_seen | (not (env and env.ends_on_success)))


def in_pieces(function: Callable[[Array], Array], rows: Array) -> Array:
    """`function(rows)` as float32, without its float64 working copies of a whole large log."""
    pieces = np.array_split(rows, 1 + rows.size // 100_000)
    return np.concatenate([function(each).astype(np.float32) for each in pieces if len(each)])
