"""Reading recorded episodes from herl's own files, from Minari, or from plain arrays.

To add a format of plain arrays, write a function like `_read_npz` that returns the file's arrays by name,
choose it in `_read_file`, and add the format's names to the tables below. `_split_arrays` does the rest.
"""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from herl.core.imports import require_extra
from herl.core.serialization import is_herl_file, naming_damage
from herl.core.types import Array, Extras
from herl.demonstrations import load_episodes
from herl.errors import InputError, require
from herl.replay.store import state_columns

STATES = {
    "observation": ("observations", "observation", "obs"),
    "achieved_goal": ("achieved_goals", "achieved_goal"),
    "desired_goal": ("desired_goals", "desired_goal"),
}
"""The names that each part of a state may have. With "next_" before it, a name is that of the next state."""
ACTIONS, REWARDS = ("actions", "action"), ("rewards", "reward")
TERMINATIONS = ("terminations", "terminated", "terminals")
TRUNCATIONS = ("truncations", "truncated", "timeouts")
EPISODE_MARKS = (*TERMINATIONS, *TRUNCATIONS, "dones", "done", "episode_ends", "episode_ids")


@dataclass(frozen=True)
class Recording:
    """One episode of T steps as it was recorded. It is unchecked, and may lack goals and rewards."""

    observations: dict[Any, Any]
    """[T + 1, ...] each, under the environment's own keys. A plain observation is under "observation"."""
    actions: Any
    """[T, ...] in the robot's own units."""
    rewards: Array | None = None
    terminated: bool = False
    extras: Extras = field(default_factory=dict)


@dataclass
class Log:
    """The content of one file or Minari dataset."""

    name: str
    episodes: dict[int, Recording]
    """By their number in the file, counted from 0."""
    action_bounds: tuple[Array, Array] | None = None
    """The least and the greatest action, if the file says."""
    notes: list[str] = field(default_factory=list)
    """What herl assumed where the file leaves a doubt."""

    def named_episodes(self) -> list[tuple[str, Recording]]:
        """Each episode with its name in messages."""
        return [(f"{self.name}, episode {number}", each) for number, each in self.episodes.items()]


def is_minari_id(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+(/[\w-]+)*-v\d+", name)) and not Path(name).is_file()


def read_log(name: str, has_goals: bool = True, purpose: str = "dataset") -> Log:
    """`name` is a file or a Minari id. `has_goals` says whether the task that it is read for has any."""
    file = Path(name).expanduser()
    require(
        file.is_file() or is_minari_id(name),
        f"There is no {purpose} file at {file}. Give an .npz file or a Minari id, such as D4RL/pen/human-v2.",
    )
    log = _read_file(file, has_goals) if file.is_file() else _read_minari(name)
    require(log.episodes, f"{log.name} holds no episode with a step and the state after it. Record some.")
    return log


def _read_file(file: Path, has_goals: bool) -> Log:
    if not is_herl_file(file):
        return _split_arrays(NamedArrays(file.name, _read_npz(file)), has_goals)
    log = Log(file.name, {})
    for number, each in enumerate(load_episodes(file)):
        states = {part: values for part, values in state_columns(each.states).items() if values.size}
        log.episodes[number] = Recording(states, each.action, each.reward, each.terminated, each.extras)
    return log


def _read_minari(dataset: str) -> Log:
    require_extra("minari", "A Minari dataset", "minari")
    import minari

    try:
        opened = minari.load_dataset(dataset)
        space, recorded = opened.action_space, list(opened.iterate_episodes())
    except Exception as error:  # Minari, h5py and pyarrow each have their own ways to fail.
        raise InputError(
            f"Minari {minari.__version__} lacks the dataset '{dataset}' or cannot read it ({error!s:.200}). "
            f'Fetch it with: pip install -U "minari[hf]" && minari download {dataset}'
        ) from error
    is_bounded = isinstance(space, spaces.Box) and space.is_bounded()
    log = Log(dataset, {}, (space.low, space.high) if is_bounded else None)
    for number, each in enumerate(recorded):
        states = each.observations
        if not isinstance(states, dict):
            states = dict(enumerate(states)) if isinstance(states, tuple) else {"observation": states}
        extras = {
            key: np.asarray(values)[-len(each.rewards) :]  # Minari also keeps the info of the reset.
            for key, values in (each.infos or {}).items()
            if isinstance(values, np.ndarray | list)
        }
        ended = bool(each.terminations[-1])
        log.episodes[number] = Recording(states, each.actions, each.rewards, ended, extras)
    return log


def _read_npz(file: Path) -> dict[str, Array]:
    """An array of Python objects, which only pickle could read, is left empty."""
    arrays = {}
    with naming_damage(file, "an .npz file of numpy.savez"), zipfile.ZipFile(file) as archive:
        for name in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(name) as member:
                is_pickled = b"|O" in member.readline(4096)
                member.seek(0)
                arrays[name[:-4]] = np.empty(0, object) if is_pickled else np.lib.format.read_array(member)
    return arrays


class NamedArrays:
    """A file's plain arrays, with one row for each action. Each is checked when it is first used."""

    def __init__(self, file: str, arrays: Mapping[str, Array]) -> None:
        self.file, self._arrays, self.unused = file, dict(arrays), list(arrays)
        actions, marks = self[self.needed(*ACTIONS)], self.find(*EPISODE_MARKS)
        # Arrays [episodes, steps, ...] are joined. The actions and any flags show that they have these axes.
        if actions.ndim >= 3 and (not marks or self[marks].shape[:2] == actions.shape[:2]):
            episodes, steps = actions.shape[:2]
            for name, values in arrays.items():
                if values.ndim > 1 and len(values) == episodes:
                    self._arrays[name] = values.reshape(-1, *values.shape[2:])
            self._arrays["episode_ends"] = steps * np.arange(1, episodes + 1)
        self.needed(*STATES["observation"])
        self.actions = self[self.needed(*ACTIONS)]
        require(len(self.actions), f"{file} holds no action. Record some episodes.")

    def find(self, *names: str) -> str:
        """The first of these names that the file has, or the empty string."""
        return next((name for name in names if name in self._arrays), "")

    def needed(self, *names: str) -> str:
        held = ", ".join(self._arrays) or "nothing"
        require(self.find(*names), f"{self.file} lacks '{names[0]}'. It holds: {held}.")
        return self.find(*names)

    def __getitem__(self, name: str) -> Array:
        require(
            self._arrays[name].dtype.kind in "biuf",
            f"{self.file}: '{name}' is ragged or not numeric. Join the episodes with numpy.concatenate, give "
            "every row the same count of numbers, and save where they end as 'episode_ends'.",
        )
        self.unused = [each for each in self.unused if each != name]
        return np.atleast_1d(self._arrays[name])

    def rows(self, name: str) -> Array:
        values, count = self[name], len(self.actions)
        require(
            len(values) == count,
            f"{self.file}: '{name}' has {len(values):,} rows, but there are {count:,} actions. "
            "Give one row for each action.",
        )
        return values

    def flags(self, name: str) -> Array:
        values = self.rows(name)
        is_valid = values.size == len(values) and np.isin(values, (0, 1)).all()
        require(is_valid, f"{self.file}: '{name}' must hold True or False for each action.")
        return values.ravel().astype(bool)


def _split_arrays(arrays: NamedArrays, has_goals: bool) -> Log:
    """Cut plain arrays, as OGBench, D4RL and most loggers write them, into episodes."""
    log = Log(arrays.file, {})
    spans = list(pairwise([0, *_episode_stops(arrays, log.notes)]))
    names = {part: name for part, each in STATES.items() if (name := arrays.find(*each))}
    parts = {part: _states(arrays, part, name, spans) for part, name in names.items()}
    rewards = arrays.rows(name) if (name := arrays.find(*REWARDS)) else None
    terminations = _terminations(arrays, log.notes)
    for number, (start, stop) in enumerate(spans):
        states = {part: each[number] for part, each in parts.items()}
        if terminations[stop - 1] and not has_goals:
            # Without goals, nothing reads the state after a termination, so a copy can stand in for it.
            states = {part: np.concatenate([each, each[-1:]]) for part, each in states.items()}
        if length := min(stop - start, min(map(len, states.values())) - 1):
            steps = slice(start, start + length)
            log.episodes[number] = Recording(
                {part: each[: length + 1] for part, each in states.items()},
                arrays.actions[steps],
                None if rewards is None else rewards[steps],
                bool(terminations[stop - 1]) and steps.stop == stop,
            )
    if sum(len(each.actions) for each in log.episodes.values()) < len(arrays.actions):
        log.notes.append(
            "row t holds an observation and the action that followed it. An episode's last action has no "
            "outcome, and is left out"
        )
    if arrays.find("action_low", "action_high"):
        log.action_bounds = arrays[arrays.needed("action_low")], arrays[arrays.needed("action_high")]
    if arrays.unused:
        log.notes.append(f"these arrays are not used: {', '.join(arrays.unused)}")
    return log


def _episode_stops(arrays: NamedArrays, notes: list[str]) -> list[int]:
    """For each episode, the number of the row after its last action."""
    count = len(arrays.actions)
    ends = np.zeros(count, bool)
    for name in filter(arrays.find, EPISODE_MARKS):
        values = arrays[name].ravel()
        if name == "episode_ids":
            ends |= np.append(np.diff(arrays.rows(name).ravel()) != 0, True)
        elif name == "episode_ends" and (len(values) != count or values.max() > 1) and values.dtype != bool:
            ends[_last_rows(arrays.file, values, count, notes)] = True
        else:
            ends |= arrays.flags(name)
    advice = "Save 'episode_ends', which is True in the last row of each episode."
    require(ends.any(), f"{arrays.file} does not say where its episodes end. {advice}")
    if not ends[-1]:
        notes.append("the rows after the last episode end are one more episode")
    return [*(np.flatnonzero(ends[:-1]) + 1).tolist(), count]


def _last_rows(file: str, ends: Array, count: int, notes: list[str]) -> Array:
    """`ends` are row numbers. The last one shows whether they name an episode's last row or the next."""
    require(
        len(ends)
        and (ends == ends.round()).all()
        and (np.diff(ends.astype(float), prepend=0 if ends[-1] == count else -1) > 0).all()
        and ends[-1] in (count - 1, count),
        f"{file}: 'episode_ends' must hold a flag for each of the {count:,} actions, or rising row numbers "
        f"that end with {count:,}, such as numpy.cumsum(lengths).",
    )
    if ends[-1] == count:
        return ends.astype(int) - 1
    notes.append("'episode_ends' holds the number of each episode's last row")
    return ends.astype(int)


def _states(arrays: NamedArrays, part: str, name: str, spans: list[tuple[int, int]]) -> list[Array]:
    """One part of each episode's states, with the state after its last action if the file has that."""
    values, count, episodes = arrays[name], len(arrays.actions), len(spans)
    values = values[:, None] if values.ndim == 1 else values
    if len(values) == count + episodes:
        return [values[start + number : stop + number + 1] for number, (start, stop) in enumerate(spans)]
    require(
        len(values) == count,
        f"{arrays.file}: '{name}' has {len(values):,} rows, but there are {count:,} actions in {episodes:,} "
        f"episodes. Give one row for each action, or {count + episodes:,} with each episode's last state.",
    )
    if arrays.find(f"next_{name}"):
        following = arrays.rows(f"next_{name}")
        require(following.size == values.size, f"{arrays.file}: 'next_{name}' and '{name}' differ in shape.")
        following = following.reshape(values.shape)
        for number, (start, stop) in enumerate(spans):
            agree = np.isclose(following[start : stop - 1], values[start + 1 : stop], equal_nan=True)
            if not agree.all():
                raise InputError(
                    f"{arrays.file}, episode {number}: 'next_{name}' at step {np.nonzero(~agree)[0][0]} is "
                    f"not the next row of '{name}'. Keep the rows in order, and mark every episode's end."
                )
    elif part == "desired_goal":
        following = values  # The goal stays as it is, so it does not cost an episode its last step.
    else:
        return [values[start:stop] for start, stop in spans]
    return [np.concatenate([values[start:stop], following[stop - 1 : stop]]) for start, stop in spans]


def _terminations(arrays: NamedArrays, notes: list[str]) -> Array:
    """For each row, whether the task ended. OGBench's 'terminals' are time limits, and D4RL's are not."""
    name = arrays.find(*TERMINATIONS)
    if name and (name != "terminals" or arrays.find(*TRUNCATIONS)):
        return arrays.flags(name)
    if name := arrays.find("terminals", "dones", "done"):
        notes.append(f"'{name}' marks where a recording stops, and not a success or a crash")
    return np.zeros(len(arrays.actions), bool)
