"""Telling the formats of datasets apart, and reading each."""

import re
import zipfile
from pathlib import Path

import numpy as np
from gymnasium import spaces

from herl.core.serialization import is_herl_file
from herl.core.types import Array
from herl.datasets.arrays import split_arrays
from herl.datasets.log import Log, Recording
from herl.demonstrations import load_episodes, minari_extras, open_minari
from herl.errors import InputError, require

MINARI_ID = re.compile(r"[\w-]+(/[\w-]+)*-v\d+")


def is_minari_id(name: str) -> bool:
    return bool(MINARI_ID.fullmatch(name)) and not Path(name).is_file()


def read_log(name: str, has_goals: bool = True) -> Log:
    """`name` is a file or a Minari id. `has_goals` says whether the task that it is read for has any."""
    log = _read_minari(name) if is_minari_id(name) else _read_file(Path(name).expanduser(), has_goals)
    require(log.episodes, f"{log.name} holds no episode with a step and the state after it. Record some.")
    return log


def _read_file(file: Path, has_goals: bool) -> Log:
    require(
        file.is_file(),
        f"There is no dataset file at {file}. Give an .npz file, or a Minari id such as D4RL/door/human-v2.",
    )
    if not is_herl_file(file):
        return split_arrays(file.name, _read_arrays(file), has_goals)
    recordings = (
        Recording(
            {part: values for part, values in each.states._asdict().items() if values.size},
            each.action,
            each.reward,
            each.terminated,
            each.extras,
        )
        for each in load_episodes(file)
    )
    return Log(file.name, dict(enumerate(recordings)))


def _read_arrays(file: Path) -> dict[str, Array | None]:
    """An array of Python objects, which only pickle could read, is None."""
    arrays: dict[str, Array | None] = {}
    try:
        with zipfile.ZipFile(file) as archive:
            for name in (each for each in archive.namelist() if each.endswith(".npy")):
                with archive.open(name) as member:
                    is_pickled = b"|O" in member.readline(4096)
                    member.seek(0)
                    arrays[name[:-4]] = None if is_pickled else np.lib.format.read_array(member)
    except PermissionError as error:
        raise InputError(f"{file} may not be read. Check its permissions.") from error
    except MemoryError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have their own ways to fail on bad bytes.
        raise InputError(
            f"{file} is cut off, damaged or no .npz file ({error!s:.100}). Copy it again, or write it with "
            "numpy.savez(file, observations=..., actions=..., episode_ends=...)."
        ) from error
    return arrays


def _read_minari(id: str) -> Log:
    space, recorded = open_minari(id)
    episodes = {
        number: Recording(
            each.observations if isinstance(each.observations, dict) else {"observation": each.observations},
            each.actions,
            np.asarray(each.rewards),
            bool(each.terminations[-1]),
            minari_extras(each),
        )
        for number, each in enumerate(recorded)
    }
    is_bounded = isinstance(space, spaces.Box) and space.is_bounded()
    return Log(id, episodes, (space.low, space.high) if is_bounded else None)
