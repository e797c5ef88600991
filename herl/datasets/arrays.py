"""Plain arrays, as OGBench, D4RL and most loggers write them, cut into episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from herl.core.types import Array
from herl.datasets.log import Log, Recording
from herl.errors import InputError, require

STATES = {
    "observation": ("observations", "observation", "obs"),
    "achieved_goal": ("achieved_goals", "achieved_goal"),
    "desired_goal": ("desired_goals", "desired_goal"),
}
"""The names that each part of a state may have. With "next_" before it, a name is that of the next state."""
ACTIONS, REWARDS = ("actions", "action"), ("rewards", "reward")
TERMINATIONS = ("terminations", "terminated", "terminals")
TRUNCATIONS = ("truncations", "truncated", "timeouts")
END_FLAGS = (*TERMINATIONS, *TRUNCATIONS, "dones", "done")


class Arrays:
    """A file's arrays, each checked as it is taken. It remembers which were."""

    def __init__(self, file: str, arrays: Mapping[str, Array | None]) -> None:
        self.file, self._arrays, self.unused = file, arrays, list(arrays)

    def name(self, *names: str) -> str | None:
        """The first of these that the file has."""
        return next((name for name in names if name in self._arrays), None)

    def needed(self, *names: str) -> str:
        name = self.name(*names)
        require(name, f"{self.file} lacks '{names[0]}'. It holds: {', '.join(self._arrays) or 'nothing'}.")
        return str(name)

    def __getitem__(self, name: str) -> Array:
        values = self._arrays[name]
        require(
            values is not None,
            f"{self.file}: '{name}' is ragged, or holds Python objects. Join the episodes with "
            "numpy.concatenate, give every row the same size, and save where they end as 'episode_ends'.",
        )
        assert values is not None
        require(values.dtype.kind in "biuf", f"{self.file}: '{name}' holds {values.dtype}. Give numbers.")
        self.unused = [each for each in self.unused if each != name]
        return np.atleast_1d(values)

    def rows(self, name: str, count: int) -> Array:
        """An array that has one row for each action."""
        values = self[name]
        require(
            len(values) == count,
            f"{self.file}: '{name}' has {len(values):,} rows, but there are {count:,} actions. "
            "Give one row for each action.",
        )
        return values

    def flags(self, name: str, count: int) -> Array:
        values = self.rows(name, count)
        require(
            values.size == count and np.isin(values, (0, 1)).all(),
            f"{self.file}: '{name}' must hold True or False for each action.",
        )
        return values.ravel().astype(bool)


def split_arrays(file: str, given: Mapping[str, Array | None], has_goals: bool) -> Log:
    """Without goals, nothing reads the state after a termination, so that step is kept even without it."""
    arrays, log = Arrays(file, _joined(file, given)), Log(file, {})
    arrays.needed(*STATES["observation"])
    actions = arrays[arrays.needed(*ACTIONS)]
    count = len(actions)
    require(count, f"{file} holds no action. Record some episodes.")
    stops = _episode_stops(arrays, count, log.notes)
    starts = [0, *stops[:-1]]
    names = {part: name for part, each in STATES.items() if (name := arrays.name(*each))}
    states = {part: _states(arrays, part, name, starts, stops) for part, name in names.items()}
    rewards = arrays.rows(name, count) if (name := arrays.name(*REWARDS)) else None
    terminated = _terminations(arrays, count, log.notes)
    for number, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        for each in states.values():
            if terminated[stop - 1] and not has_goals and len(each[number]) == stop - start:
                each[number] = np.concatenate([each[number], each[number][-1:]])
        length = min(len(each[number]) for each in states.values()) - 1
        steps = slice(start, start + length)
        if length:
            log.episodes[number] = Recording(
                {part: each[number][: length + 1] for part, each in states.items()},
                actions[steps],
                None if rewards is None else rewards[steps],
                bool(terminated[stop - 1]) and steps.stop == stop,
            )
    if sum(len(each.actions) for each in log.episodes.values()) < count:
        log.notes.append(
            "row t holds an observation and the action that followed it. An episode's last action has no "
            "outcome, and is left out"
        )
    if arrays.name("action_low", "action_high"):
        log.action_bounds = arrays[arrays.needed("action_low")], arrays[arrays.needed("action_high")]
    if arrays.unused:
        log.notes.append(f"these arrays are not used: {', '.join(arrays.unused)}")
    return log


def _joined(file: str, given: Mapping[str, Array | None]) -> Mapping[str, Any]:
    """Arrays [episodes, steps, ...] as rows. The axes of the actions and of any flags tell that they are."""
    arrays = Arrays(file, given)
    actions = arrays[arrays.needed(*ACTIONS)]
    marks = arrays.name(*END_FLAGS, "episode_ends", "episode_ids")
    if actions.ndim < 3 or (marks and arrays[marks].shape[:2] != actions.shape[:2]):
        return given
    episodes, steps = actions.shape[:2]
    rows = {
        name: values.reshape(-1, *values.shape[2:])
        for name, values in given.items()
        if values is not None and values.ndim > 1 and len(values) == episodes
    }
    return {**given, **rows, "episode_ends": steps * np.arange(1, episodes + 1)}


def _episode_stops(arrays: Arrays, count: int, notes: list[str]) -> list[int]:
    """For each episode, the row after its last action."""
    marks = [name for name in (*END_FLAGS, "episode_ends", "episode_ids") if arrays.name(name)]
    advice = "Save 'episode_ends', which is True in the last row of each episode."
    require(marks, f"{arrays.file} does not say where its episodes end. {advice}")
    ends = np.zeros(count, bool)
    for name in marks:
        values = arrays[name].ravel()
        if name == "episode_ids":
            ends |= np.append(np.diff(arrays.rows(name, count).ravel()) != 0, True)
        elif name == "episode_ends" and (len(values) != count or values.max() > 1) and values.dtype != bool:
            ends[_last_rows(arrays.file, values, count, notes)] = True
        else:
            ends |= arrays.flags(name, count)
    require(ends.any(), f"{arrays.file} has no episode end: '{marks[0]}' is never True. {advice}")
    if not ends[-1]:
        notes.append("the rows after the last episode end are one more episode")
    return [*(np.flatnonzero(ends[:-1]) + 1).tolist(), count]


def _last_rows(file: str, ends: Array, count: int, notes: list[str]) -> Array:
    """From row numbers. The last one tells whether they name an episode's last row or the one after it."""
    require(
        len(ends)
        and (ends == ends.round()).all()
        and (np.diff(ends.astype(float), prepend=0 if ends[-1] == count else -1) > 0).all()
        and ends[-1] in (count - 1, count),
        f"{file}: 'episode_ends' must hold a flag for each of the {count:,} actions, or rising row numbers "
        f"that end with {count:,}, such as numpy.cumsum(lengths).",
    )
    if ends[-1] < count:
        notes.append("'episode_ends' holds the number of each episode's last row")
    return ends.astype(int) - (ends[-1] == count)


def _states(arrays: Arrays, part: str, name: str, starts: list[int], stops: list[int]) -> list[Array]:
    """One part of each episode's states, with the state after its last action if the file has that."""
    values, count, episodes = arrays[name], stops[-1], len(stops)
    values = values[:, None] if values.ndim == 1 else values
    spans = list(zip(starts, stops, strict=True))
    if len(values) == count + episodes:
        return [values[start + number : stop + number + 1] for number, (start, stop) in enumerate(spans)]
    require(
        len(values) == count,
        f"{arrays.file}: '{name}' has {len(values):,} rows, but there are {count:,} actions in {episodes:,} "
        f"episodes. Give one row for each action, or {count + episodes:,} with each episode's last state.",
    )
    if arrays.name(f"next_{name}"):
        following = arrays.rows(f"next_{name}", count)
        require(following.size == values.size, f"{arrays.file}: 'next_{name}' and '{name}' differ in shape.")
        following = following.reshape(values.shape)
        for number, (start, stop) in enumerate(spans):
            agree = np.isclose(following[start : stop - 1], values[start + 1 : stop], equal_nan=True)
            if not agree.all():
                raise InputError(
                    f"{arrays.file}, episode {number}: 'next_{name}' at step {np.nonzero(~agree)[0][0]} is "
                    f"not the next row of '{name}'. Keep the rows in order, and mark every episode's end."
                )
        return [np.concatenate([values[start:stop], following[stop - 1 : stop]]) for start, stop in spans]
    # A desired goal stays as it is, so it does not cost an episode its last step.
    return [
        values[np.r_[start:stop, [stop - 1] * (part == "desired_goal")].astype(int)] for start, stop in spans
    ]


def _terminations(arrays: Arrays, count: int, notes: list[str]) -> Array:
    """[count] where the task itself ended. OGBench's 'terminals' are time limits, and D4RL's are not."""
    name = arrays.name(*TERMINATIONS)
    if name and (name != "terminals" or arrays.name(*TRUNCATIONS)):
        return arrays.flags(name, count)
    if name := arrays.name("terminals", "dones", "done"):
        notes.append(f"'{name}' marks where a recording stops, and not a success or a crash")
    return np.zeros(count, bool)
