"""A log as one table of named columns, and which of them plays each role."""

import re
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from herl.core.types import Array
from herl.errors import InputError, require

ROLES = {
    "observation": "observations observation obs states state",
    "achieved_goal": "achieved_goals achieved_goal",
    "desired_goal": "desired_goals desired_goal",
    "action": "actions action acs",
    "reward": "rewards reward next_reward",
    "episode": "episode_ids episode_id episode_index episode",
    "step": "frame_index step timestep",
    "time": "timestamp timestamps time t",
    "lengths": "lengths episode_lengths",
    "valid": "valids valid mask",
    "start": "episode_starts episode_start is_first",
    "end": "episode_ends episode_end is_last",
    "truncated": "truncations truncation truncated timeouts timeout",
    "terminated": "terminations termination terminated is_terminal",
    "terminal": "terminals terminal",
    "done": "dones done next_done dones_float",
    "mask": "masks",
}
"""The names by which a role's column is found, unless `columns.ROLE` names it."""
IMAGES = "holds images. Give the env.id that they come from, or name other columns with columns.observation."
Piece = dict[str, Any]
"""The arrays [rows, ...] of one file or HDF5 group. In place of one that is unusable, a text says why."""


class Column(NamedTuple):
    name: str
    number: int | None = None
    """Its place on the array's last axis, if only one number of each row is meant."""


def plain(name: str) -> str:
    """Names are compared in this form, so that capitals, spaces and punctuation do not matter."""
    return re.sub(r"[^\w*]+", "_", name.strip().lower())


class Table:
    """The columns of a log's `pieces`, each joined and checked when it is first used.

    Args:
        choices: The keys under `columns` that the user or the format has set.
        labels: The names of a column's numbers, such as a robot's joints.
    """

    def __init__(self, name: str, pieces: dict[str, Piece], choices: dict[str, Any], **labels: Any) -> None:
        self.name, self.pieces, self.choices, self.labels = name, pieces, choices, labels
        self.names = list(dict.fromkeys(name for piece in pieces.values() for name in piece))
        first = next(iter(pieces.values()), {})
        self._vectors = [name for name in self.names if first.get(name) is not IMAGES]
        self.notes: list[str] = []
        self.sizes: dict[str, Array] = {}
        """For each column that has been used, how many rows each piece gave it."""
        self._joined: dict[str, Array] = {}

    def find(self, *names: str) -> Column | None:
        """The first of these names that the table has."""
        return next((Column(own) for name in names for own in self.names if plain(own) == plain(name)), None)

    def column(self, role: str) -> Column | None:
        """The column of a role that takes just one."""
        return next(iter(self.columns(role).values()), None) if role in self.choices else self._usual(role)

    def columns(self, role: str) -> dict[str, Column]:
        """A role's columns in order, by their keys in an environment's Dict. A lone array has the key ""."""
        if role not in self.choices:
            return {"": whole} if (whole := self._usual(role)) else self._group(role)
        words = [self.choices[role]] if isinstance(self.choices[role], str) else self.choices[role]
        chosen = [column for word in words for column in self._named(word, role)]
        return {f"#{place}": column for place, column in enumerate(chosen)}

    def needed(self, role: str) -> list[Column]:
        advice = f"Name the columns with columns.{role}=[NAME,...]."
        require(self.columns(role), f"{self.name} lacks '{role}s'. {self.contents()} {advice}")
        return list(self.columns(role).values())

    def contents(self) -> str:
        held = [", ".join([name, *self.labels.get(name, ())]) for name in self.names]
        title = " If that is not the header, set columns.skip_rows." if ".csv" in self.name.lower() else ""
        return f"It holds: {', '.join(held) or 'nothing':.1000}.{title}"

    def labels_of(self, column: Column, size: int) -> list[str]:
        """A name for each of the `size` numbers in a row."""
        (name, number), own = column, self.labels.get(column.name, [])
        if number is not None:
            return own[number : number + 1] or [f"{name}.{number}"]
        return own if len(own) == size else [f"{name}.{at}" for at in range(size)] if size > 1 else [name]

    def following(self, column: Column) -> Column | None:
        """The column with the same entry of the next state."""
        name, usual = plain(column.name), ROLES["observation"].split()
        others = [f"next_{each}" for each in usual if name in usual]
        found = self.find(f"next_{name}", f"{name}_next", *others)
        return found and found._replace(number=column.number)

    def _usual(self, role: str) -> Column | None:
        return self.find(*ROLES[role].split())

    def _group(self, role: str) -> dict[str, Column]:
        """Columns such as obs/eef and obs/object, action_0 and action_1, or observations/desired_goal."""
        prefix = r"(?:obs\w*[/.])?" if role.endswith("goal") else r"(?!\w+[/.](?:achieved|desired)_goal)"
        for usual in ROLES[role].split():
            pattern = re.compile(rf"{prefix}{usual}(?:[/.](.+)|[ _\[]?(\d+)\]?)?", re.IGNORECASE)
            matches = {name: match for name in self._vectors if (match := pattern.fullmatch(name.strip()))}
            if group := {match[1] or match[2] or "": Column(name) for name, match in matches.items()}:
                return dict(sorted(group.items(), key=lambda item: int(item[0]) if item[0].isdigit() else 0))
        return {}

    def _named(self, word: str, role: str) -> list[Column]:
        """`word` is a name, a pattern with *, a key in the role's group, a joint's name, or ARRAY.INDEX."""
        if word in self.names:
            return [Column(word)]
        if found := [Column(name) for name in self.names if fnmatchcase(plain(name), plain(word))]:
            require("*" in word or len(found) == 1, f"{self.name} has several '{word}'. {self.contents()}")
            return found
        home = "action" if role == "action" else "observation"
        if word in (group := self._group(home)):
            return [group[word]]
        # An arm's state and its action have the same joints, so the role's own array is searched first.
        for name in sorted(self.labels, key=lambda name: not name.startswith(home)):
            for number, label in enumerate(self.labels[name]):
                if word in (label, f"{name}.{label}"):
                    return [Column(name, number)]
        name, _, index = word.rpartition(".")
        if name in self.names and index.isdigit() and int(index) < self.stored(Column(name)).shape[-1]:
            return [Column(name, int(index))]
        raise InputError(f"{self.name} has no '{word}', which columns.{role} names. {self.contents()}")

    def stored(self, column: Column) -> Array:
        """[rows, ...] as the file has it, which may be text."""
        name, number = column
        if name not in self._joined:
            arrays = [piece.pop(name, "is missing. Move that file away.") for piece in self.pieces.values()]
            for place, values in zip(self.pieces, arrays, strict=True):
                if isinstance(values, str) or values.shape[1:] != arrays[0].shape[1:]:
                    fault = values if isinstance(values, str) else "has rows of another size than before."
                    raise InputError(f"{', '.join(filter(None, (self.name, place)))}: '{name}' {fault}")
            arrays = [np.atleast_1d(values) for values in arrays]
            self.sizes[name] = np.array([len(values) for values in arrays])
            self._joined[name] = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
        return self._joined[name] if number is None else self._joined[name][..., number]

    def numbers(self, column: Column) -> Array:
        values = self.stored(column)
        if values.dtype.kind in "biuf":
            return values
        require(values.size, f"{self.name} has no rows. Record some episodes.")
        cells = (np.char.strip(values.reshape(len(values), -1).astype(str))).tolist()
        is_number = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false", re.IGNORECASE).fullmatch
        row = next((row for row, each in enumerate(cells) if not all(map(is_number, each))), 0)
        raise InputError(
            f"{self.name}: '{column.name}' holds {values.dtype}, such as '{cells[row][0]:.40}' in its row "
            f"{row + 1:,}. Give plain numbers, without units or thousands separators, and only one header. "
            "For a decimal comma, set columns.decimal=comma."
        )
