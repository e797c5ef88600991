"""Reading a file, a folder or a Minari id as a `Log`, whose episodes are as they were recorded."""

import re
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from herl.core.types import Array, State
from herl.datasets.formats import Choices, read_minari, read_path
from herl.datasets.layout import Layout
from herl.datasets.table import Column
from herl.envs import Description
from herl.errors import require


@dataclass
class Log:
    """E episodes with S steps in all, one after another. They may lack goals or rewards."""

    name: str
    arrays: dict[str, dict[str, Array]]
    """By role, and then by their keys as in `Table.columns`. [S + E, ...] for states, or else [S, ...]."""
    names: dict[str, list[str]]
    """By role, the name of each number."""
    episodes: Any
    """[E] records of `label`, `length`, `terminated`, and `crashed`, which is NaN if the log does not tell.
    If one is `guessed`, it terminated in a state that the log lacks, and the one before stands in."""
    choices: Choices
    notes: list[str]
    """What herl assumed where the file leaves a doubt."""

    def joined(self, role: str) -> Any:
        """A role's arrays side by side, or None if it has none."""
        arrays = list(self.arrays[role].values())
        return (
            np.column_stack([each.reshape(len(each), -1) for each in arrays])
            if arrays[1:]
            else [*arrays, None][0]
        )

    def place(self, role: str, row: int) -> tuple[str, int]:
        """For a message, the episode and the step of a row."""
        starts = np.append(0, np.cumsum(self.episodes.length + (role in State._fields)))
        episode = starts.searchsorted(row, "right") - 1
        return f"{self.name}, episode {self.episodes.label[episode]}", row - starts[episode]


def is_minari_id(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+(/[\w-]+)*-v\d+", name)) and not Path(name).exists()


def read_log(name: str, columns: Any = (), env: Description | None = None, purpose: str = "dataset") -> Log:
    """`columns` is that section of the config. The environment says which images and infos to read."""
    path = Path(name).expanduser()
    choices = {key: each for key, each in dict(columns).items() if each is not None}
    require(path.exists() or is_minari_id(name), f"There is no {purpose} file at {path}. Check the path.")
    choices["images"] = bool(env and env.spec.has_images)
    table = read_path(path, choices) if path.exists() else read_minari(name, choices)
    layout = Layout(table)
    roles = {role: table.columns(role) for role in (*State._fields, "action", "reward")}
    parts = [column for role in ("observation", "achieved_goal") for column in roles[role].values()]
    lasts = np.flatnonzero(layout.ends)
    has_outcome = np.all([layout.locate(each)[2] for each in parts], axis=0) & ~layout.is_cut_off[lasts]
    terminated = layout.terminated[lasts]
    guessed = terminated & ~has_outcome & ~layout.is_final[lasts]
    # An episode's last row is a step only if the state after it is known, or guessed.
    is_step = ~layout.ends
    is_step[lasts] = has_outcome | guessed
    lengths = np.diff(np.cumsum(is_step)[lasts], prepend=0)
    require(lengths.any(), f"{table.name} holds no episode with a step and the state after it. Record some.")
    if not (is_step | layout.is_final).all():
        table.notes.append("an episode's last action has no outcome in the log, and is left out")
    kept, stops = lengths > 0, np.cumsum(lengths)[lengths > 0]

    def gather(role: str, column: Column) -> Array:
        if role not in State._fields:
            return layout.rows(column, is_numeric=role != "info")[is_step]
        before, after, is_known = layout.locate(column)
        values = layout.flat(column)
        states = values[np.insert(before[is_step], stops, before[lasts[kept]])]
        states[(stops + np.arange(len(stops)))[(has_outcome & is_known)[kept]]] = after[
            has_outcome & is_known
        ]
        return states.reshape(len(states), *values.shape[1:] or (1,))

    infos = {key for own, (info, *_) in (env.columns if env else {}).items() for key in (own, info)}
    roles["info"] = {key: found for key in infos if (found := table.find(f"infos/{key}", f"info/{key}"))}
    arrays = {role: {key: gather(role, each) for key, each in roles[role].items()} for role in roles}
    names: dict[str, list[str]] = {role: [] for role in roles}
    for role, key in ((part, key) for part in roles for key in roles[part]):
        names[role] += table.labels_of(roles[role][key], min(prod(arrays[role][key].shape[1:]), 4096))
    crashed = np.full(len(stops), np.nan)
    for rewards in (each.ravel() for each in arrays["reward"].values() if each.min() < each.max()):
        crashed = 1.0 * (rewards[stops - 1] <= (np.median(rewards) + rewards.max()) / 2)
    labels = (layout.ids[layout.order[lasts]] if layout.ids.size else np.arange(len(lasts)))[kept]
    fields = labels, lengths[kept], terminated[kept], crashed, guessed[kept]
    episodes = np.rec.fromarrays(fields, names="label,length,terminated,crashed,guessed")  # type: ignore[call-overload]
    for bound in ("action_low", "action_high"):
        if column := table.find(bound):
            table.choices.setdefault(bound, table.numbers(column)[: table.sizes[column.name][0]])
    for role in (role for role in ("observation", "action") if list(roles[role]) != [""] or table.labels):
        table.notes.append(f"the {role} is {', '.join(names[role]):.600}")
    if unused := [name for name in table.names if name not in table.sizes and not name.startswith("infos/")]:
        table.notes.append(f"these arrays are not used: {', '.join(unused)}")
    return Log(table.name, arrays, names, episodes, table.choices, table.notes)
