"""Files of nested dicts, lists, arrays and plain values, written atomically and read without pickle.

A file is a zip archive, so each member has a checksum: `contents.json` and one `.npy` member per array.
"""

import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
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

    def check(self, version: int, path: Path) -> None:
        require(
            version <= self.version,
            f"{path} was written by a newer herl (format {version}; this one reads up to {self.version}). "
            "Upgrade herl.",
        )

    def migrate(self, content: Any, version: int, *context: Any) -> None:
        """Bring content of an earlier version up to date. The migrations are also given `context`."""
        for migration in self.migrations[version - 1 :]:
            migration(content, *context)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` in one step, once it has been written without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.stem}.{os.getpid()}.tmp{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Delete what a kill inside `replacing(path)` left behind."""
    for leftover in path.parent.glob(f".{path.stem}.*.tmp{path.suffix}"):
        leftover.unlink()


def write(path: str | os.PathLike[str], format: Format, state: StateDict) -> None:
    """Write `state` so that a crash at any moment leaves either the old file or the new one."""
    path = Path(path)
    arrays: list[Array] = []
    contents = json.dumps(
        {"herl": format.kind, "version": format.version, "state": _encode(state, arrays, "state")}
    )
    with replacing(path) as temporary, temporary.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_CONTENTS), contents)
            for number, array in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        file.flush()
        os.fsync(file.fileno())


def read(path: str | os.PathLike[str], format: Format, *context: Any) -> StateDict:
    """Read what `write` wrote in this or an earlier version of the format. Migrations get `context`."""
    path, kind = Path(path), format.kind
    require(path.is_file(), f"There is no {kind} file at {path}. Check the path.")
    foreign = f"{path} is not a herl {kind} file. Check the path."
    try:
        with path.open("rb") as file:
            require(b"PK\x03\x04".startswith(file.read(4)), foreign)
        with zipfile.ZipFile(path) as archive:
            require(_CONTENTS in archive.namelist(), foreign)
            contents = json.loads(archive.read(_CONTENTS))
            require(isinstance(contents, dict) and "herl" in contents, foreign)
            require(contents["herl"] == kind, f"{foreign} This one holds: {contents['herl']}.")
            format.check(contents["version"], path)
            state = _decode(contents["state"], archive)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Check its permissions.") from error
    except Exception as error:  # zipfile, zlib, json and NumPy each have their own ways to fail on bad bytes.
        raise InputError(
            f"{path} is cut off or damaged ({error}). Copy it again, or use an earlier {kind} file."
        ) from error
    format.migrate(state, contents["version"], *context)
    return state


def _encode(value: Any, arrays: list[Array], where: str) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        # Pairs, because JSON would turn integer keys into strings.
        return {"dict": [[key, _encode(item, arrays, f"{where}.{key}")] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays, f"{where}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    raise InputError(
        f"Cannot store {where}, a {type(value).__name__}, without pickle. "
        "Use dicts, lists, numeric arrays, numbers, strings and None."
    )


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"array": number}:
            with archive.open(f"{number}.npy") as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # The checksum is compared only at the member's end.
            return array
        case {"dict": pairs}:
            return {key: _decode(item, archive) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case list():
            return [_decode(item, archive) for item in value]
    return value
