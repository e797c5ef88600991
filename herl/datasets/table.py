"""A log's arrays by their names, and the role that each of them has. Capitals in a name do not matter."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

import numpy as np

from herl.core import Array, InputError, State, require
from herl.datasets import LogSettings

USUAL_NAMES = {
    "observation": ["observations?", "obs", "states?"],
    "achieved_goal": [r"(?:obs\w*[/.])?achieved_goals?"],
    "desired_goal": [r"(?:obs\w*[/.])?desired_goals?"],
    "action": ["actions?"],
    "reward": [r"(?:next\.)?rewards?"],
}
"""For each role, the first of these that the log has. It may go on, as in obs/gripper or action_0."""

Column = tuple[str, int | None]
"""The name of an array, and the index of one of its numbers unless all are meant."""


@dataclass
class Table:
    name: str
    arrays: dict[str, Array]
    settings: LogSettings
    labels: dict[str, list[str]] = field(default_factory=dict)
    """For some arrays, the name of each of their numbers."""
    notes: list[str] = field(default_factory=list)
    """What herl assumed where the file leaves a doubt."""
    rate: float | None = None
    """Rows a second, if the log says."""
    used: set[str] = field(default_factory=set)

    def find(self, pattern: str) -> str:
        """The first name that matches, or the empty string."""
        return next((name for name in self.arrays if re.fullmatch(pattern, name, re.IGNORECASE)), "")

    def following(self, name: str) -> str:
        """The array that holds the same entry of the next state, if there is one."""
        return self.find(f"next_{re.escape(name)}|{re.escape(name)}_next")

    def __getitem__(self, name: str) -> Array:
        """An array, which must hold numbers."""
        values = np.atleast_1d(self.arrays[name])
        self.used.add(name)
        if values.dtype.kind not in "biuf":
            row = next((row for row, cell in enumerate(values) if not _is_number(cell)), None)
            example = "" if row is None else f", as '{values[row]!s:.40}' in its row {row + 1:,} shows"
            raise InputError(
                f"{self.name}: '{name}' is ragged or not numeric{example}. Give every row the same count of "
                "plain numbers, with a decimal point and without units, under a single header."
            )
        return values

    def take(self, rows: Array) -> None:
        """Keep these rows, in this order."""
        count = len(self.first("action"))
        for name, values in self.arrays.items():
            self.arrays[name] = values[rows] if values.shape[:1] == (count,) else values

    def first(self, role: str) -> Array:
        """The first array of a role that every log must have."""
        require(
            columns := self.columns(role),
            f"{self.name} lacks '{role}s'. It holds: {self._contents()}. Name it with columns.{role}=[NAME].",
        )
        return self[next(iter(columns.values()))[0]]

    def state_names(self) -> list[str]:
        return list({name: None for role in State._fields for name, _ in self.columns(role).values()})

    def columns(self, role: str) -> dict[str, Column]:
        """A role's columns in order, by the keys that an environment would have for them."""
        if words := getattr(self.settings, role, None):
            named = [column for word in words for column in self.named(str(word), role)]
            return {self.names(column)[0] if column[1] is not None else column[0]: column for column in named}
        return self._usual(role)

    def names(self, column: Column) -> list[str]:
        """A name for each of a column's numbers."""
        name, index = column
        size = self.arrays[name].shape[-1] if self.arrays[name].ndim > 1 else 1
        names = self.labels.get(name, [])
        if len(names) != size:
            names = [f"{name}.{each}" for each in range(size)] if size > 1 else [name]
        return names if index is None else [names[index]]

    def _usual(self, role: str) -> dict[str, Column]:
        for usual in USUAL_NAMES[role]:
            pattern = re.compile(rf"{usual}(?:[/.](?!\w+_goal)(.+)|[ _\[]?(\d+)\]?)?", re.IGNORECASE)
            if matches := list(filter(None, map(pattern.fullmatch, self.arrays))):
                matches.sort(key=lambda match: int(match[2] or 0))
                return {match[1] or match[2] or role: (match[0], None) for match in matches}
        return {}

    def named(self, word: str, role: str) -> list[Column]:
        """`word` is a name or a pattern, a key or a label in the role's usual arrays, or an index there."""
        if word in self.arrays:
            return [(word, None)]
        if found := [name for name in self.arrays if fnmatchcase(name.lower(), word.lower())]:
            return [(name, None) for name in found]
        usual = self._usual("action" if role == "action" else "observation")
        if word in usual:
            return [usual[word]]
        arrays = [*usual.values(), *((name, None) for name in self.arrays)]
        numbers = [(each[0], *pair) for each in arrays for pair in enumerate(self.names(each))]
        for place, (name, index, label) in enumerate(numbers):
            if word in (label, label.removesuffix(".pos"), f"{name}.{index}", str(place)):
                return [(name, index if self.arrays[name].ndim > 1 else None)]
        raise InputError(
            f"{self.name} has no '{word}', which columns.{role} names. It holds: {self._contents()}. "
            "In a table, the first line must be the header."
        )

    def _contents(self) -> str:
        listed = {name: f" ({', '.join(labels)})" for name, labels in self.labels.items()}
        return ", ".join(name + listed.get(name, "") for name in self.arrays)[:1000] or "nothing"


def _is_number(cell: object) -> bool:
    with suppress(TypeError, ValueError):
        return np.isfinite(float(cell))  # type: ignore[arg-type]
    return False
