"""Files of nested dicts, lists, arrays and plain values, written atomically and read without pickle.

A file is a zip archive, so each member has a checksum: `contents.json` and one `.npy` member per array.
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from herl.core.types import Array, StateDict
from herl.errors import InputError, require

_CONTENTS = "contents.json"


@dataclass(frozen=True)
class Format:
    """A kind of stored file. Migration i turns the content of version i + 1 into that of the next, in place.

    So appending a migration raises the version, and every older file keeps opening.
    """

    kind: str
    migrations: Sequence[Callable[..., None]] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def check(self, version: Any, path: Path) -> None:
        is_valid = isinstance(version, int) and version > 0
        require(is_valid, f"{path} is damaged: it has no format version. Restore it from a copy.")
        newer = f"a newer herl (format {version}; this one reads up to {self.version})"
        require(version <= self.version, f"{path} was written by {newer}. Upgrade herl.")

    def migrate(self, content: Any, version: int, *context: Any) -> None:
        """Bring content of an earlier version up to date. The migrations are also given `context`."""
        for migration in self.migrations[version - 1 :]:
            migration(content, *context)


@dataclass(frozen=True)
class Pieces:
    """An array too large to copy, split along its first axis. Only one piece at a time is in memory."""

    fetch: Callable[[Any], Array]
    keys: Sequence[Any]

    def __iter__(self) -> Iterator[Array]:
        return map(self.fetch, self.keys)


def user_path(path: str | os.PathLike[str]) -> Path:
    """The path as a shell reads it. Unlike in `Path.expanduser`, a `~NAME` that is no user's stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` in one step, once it has been written without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.tmp{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Delete what a kill inside `replacing(path)` left behind."""
    for leftover in path.parent.glob(f".{path.stem}.*.tmp{path.suffix}"):
        leftover.unlink()


def write(path: str | os.PathLike[str], format: Format, state: StateDict) -> None:
    """Write `state` so that a crash at any moment leaves either the old file or the new one."""
    numbers = count()
    with replacing(user_path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:

        def store(array: Array) -> int:
            number = next(numbers)
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
            return number

        contents = {"herl": format.kind, "version": format.version, "state": _encode(state, store, "state")}
        archive.writestr(zipfile.ZipInfo(_CONTENTS), json.dumps(contents))


def is_herl_file(path: Path) -> bool:
    """Whether `write` wrote the file, judging by its list of members."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _CONTENTS in archive.namelist()
    return False


def read(path: str | os.PathLike[str], format: Format, *context: Any) -> StateDict:
    """Read what `write` wrote in this or an earlier version of the format. Migrations get `context`.

    `Pieces` are read and verified as they are iterated over, and keep the file open while they exist.
    """
    file, kind = user_path(path), format.kind
    require(file.is_file(), f"There is no {kind} file at {file}. Check the path.")

    def fetch(number: int) -> Array:
        with naming_damage(file, f"a herl {kind} file"), archive.open(f"{number}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read()  # The checksum is compared only at the member's end.
        return array

    with naming_damage(file, f"a herl {kind} file"):
        archive = zipfile.ZipFile(file)
        contents = json.loads(archive.read(_CONTENTS))
        held = contents["herl"]
        require(held == kind, f"{file} is not a herl {kind} file. It holds: {held}. Check the path.")
        format.check(contents["version"], file)
        state = _decode(contents["state"], fetch)
    format.migrate(state, contents["version"], *context)
    return state


@contextmanager
def naming_damage(file: Path, expected: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{file} may not be read. Check its permissions.") from error
    except Exception as error:  # zipfile, zlib, json and NumPy each have their own ways to fail on bad bytes.
        cause = f"{file} is cut off or damaged, or is not {expected} ({error!s:.100})"
        raise InputError(f"{cause}. Check the path, copy it again, or use an earlier one.") from error


def _encode(value: Any, store: Callable[[Array], int], where: str) -> Any:
    """The value as JSON, in which each array is the number of the member that `store` wrote."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return {"array": store(value)}
    if isinstance(value, Pieces):
        return {"pieces": list(map(store, value))}
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        # Pairs, because JSON would turn integer keys into strings.
        return {"dict": [[key, _encode(item, store, f"{where}.{key}")] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, store, f"{where}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    advice = "Use dicts, lists, numeric arrays, numbers, strings and None."
    raise InputError(f"Cannot store {where}, a {type(value).__name__}, without pickle. {advice}")


def _decode(value: Any, fetch: Callable[[int], Array]) -> Any:
    match value:
        case {"array": number}:
            return fetch(number)
        case {"pieces": numbers}:
            return Pieces(fetch, numbers)
        case {"dict": pairs}:
            return {key: _decode(item, fetch) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_decode(items, fetch))
        case list():
            return [_decode(item, fetch) for item in value]
    return value
