"""Each format as a `Table`. To add one, write a function that returns a file's pieces, and list it below."""

import json
import re
import zipfile
from collections.abc import Collection, Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from tqdm import tqdm

from herl.core import machine
from herl.core.imports import require_extra
from herl.core.serialization import is_herl_file
from herl.core.types import Array
from herl.datasets.table import IMAGES, Piece, Table
from herl.demonstrations import load_episodes
from herl.errors import HerlError, InputError, require

Choices = dict[str, Any]
"""The keys under `columns` that are set, and under "images" whether the environment has any."""
RAGGED = (
    "is ragged, or holds Python objects. Give rows of one size, and the episodes' ends in 'episode_ends'."
)
BASELINES = """is pickled, as in OpenAI Baselines, and so could run any code. If you trust it, convert it:
old, keys = numpy.load({!r}, allow_pickle=True), ("observation", "achieved_goal", "desired_goal")
states = {{key: [[state[key] for state in episode] for episode in old["obs"]] for key in keys}}
numpy.savez("converted.npz", actions=old["acs"], **states)"""


def progress(items: Collection[Any], text: str) -> Iterator[Any]:
    """The items, with a progress bar once they have taken two seconds."""
    return iter(tqdm(items, text, delay=2, mininterval=1, leave=False))


def is_image(values: Any) -> bool:
    """Whether each row of this array or HDF5 dataset is one."""
    least, axes = (256, 3) if values.dtype == np.uint8 else (4096, 4)
    return bool(values.ndim >= axes and prod(values.shape[1:]) >= least)


def read_path(path: Path, choices: Choices) -> Table:
    if not path.is_dir():
        pieces = _read_file(path, choices)
        # A file with named pieces has one for each episode.
        return Table(path.name, pieces, choices if "" in pieces else EPISODIC | choices)
    if (path / "meta/info.json").is_file():
        return _lerobot(path, choices)
    files = [file for file in path.rglob("[!.]*") if file.suffix.lower() in READERS and file.is_file()]
    require(files, f"{path} has no meta/info.json of LeRobot's, and no file of {' '.join(READERS)}.")
    return Table(path.name, _read_files(path, files, choices), choices)


def _read_files(folder: Path, files: list[Path], choices: Choices) -> dict[str, Piece]:
    pieces: dict[str, Piece] = {}
    for file in progress(sorted(files, key=_in_natural_order), f"Reading {folder.name}"):
        read = _read_file(file, choices)
        if not pieces:
            size = sum(getattr(each, "nbytes", 0) for piece in read.values() for each in piece.values())
            _require_room(folder, size * sum(each.stat().st_size for each in files) / file.stat().st_size)
        pieces |= {f"{file.relative_to(folder)} {name}".strip(): piece for name, piece in read.items()}
    return pieces


def _read_file(file: Path, choices: Choices) -> dict[str, Piece]:
    if is_herl_file(file):
        return {
            str(number): _episode(
                each.states._asdict(), each.action, each.reward, each.terminated, each.extras
            )
            for number, each in enumerate(load_episodes(file))
        }
    suffix = file.suffix.lower()
    require(suffix in READERS, f"herl cannot read {file}. Save it as one of {' '.join(READERS)}.")
    try:
        return READERS[suffix](file, choices)
    except (HerlError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{file} may not be read. Check its permissions.") from error
    except UnicodeError as error:
        raise InputError(
            f"{file} has another encoding. Save it as UTF-8, or set columns.encoding."
        ) from error
    except Exception as error:  # Each library has its own ways to fail on bad bytes.
        advice = "Give each row the header's cells. If a title comes first, set columns.skip_rows."
        raise InputError(
            f"{file} is cut off, damaged or no {suffix} file ({error!s:.150}). "
            + (advice if READERS[suffix] is _csv else "Copy it again.")
        ) from error


def _npz(file: Path, choices: Choices) -> dict[str, Piece]:
    piece: Piece = {}
    with zipfile.ZipFile(file) as archive:
        _require_room(file, sum(each.file_size for each in archive.infolist()))
        pickled = BASELINES.format(str(file)) if "acs.npy" in archive.namelist() else RAGGED
        for name in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(name) as member:
                is_pickled = b"|O" in member.readline(4096)
                member.seek(0)
                piece[name[:-4]] = pickled if is_pickled else np.lib.format.read_array(member)
    return {"": piece}


def _hdf5(file: Path, choices: Choices) -> dict[str, Piece]:
    """D4RL has its arrays at the top, and robomimic a group data/demo_N for each episode."""
    require_extra("logs", "An HDF5 file", "h5py")
    import h5py

    pieces: dict[str, Piece] = {}
    with h5py.File(file, "r") as root:
        top = root["data"] if isinstance(root.get("data"), h5py.Group) else root
        groups = [name for name in top if name[-1].isdigit() and isinstance(top[name], h5py.Group)]
        groups = sorted(groups, key=_in_natural_order) if 2 * len(groups) >= max(len(top), 1) else [""]
        for name in progress(groups, f"Reading {file.name}"):
            members: Piece = {}
            top[name or "."].visititems(members.__setitem__)
            arrays = {key: each for key, each in members.items() if isinstance(each, h5py.Dataset)}
            wanted = {key: each for key, each in arrays.items() if choices["images"] or not is_image(each)}
            if not pieces:
                _require_room(file, len(groups) * sum(each.nbytes for each in wanted.values()))
            pieces[name] = {key: np.asarray(wanted[key][()]) if key in wanted else IMAGES for key in arrays}
    return pieces


def _csv(file: Path, choices: Choices) -> dict[str, Piece]:
    require_extra("logs", "A CSV table", "pyarrow")
    from pyarrow import csv

    _require_room(file, file.stat().st_size)
    encoding, skipped = choices.get("encoding", "utf-8"), choices.get("skip_rows", 0)
    with file.open(encoding=encoding) as text:
        header, _, rows = text.read(1 << 16).split("\n", skipped)[-1].lstrip().partition("\n")
    separator = max(",;\t|", key=header.count)
    # 1,234 could be a thousand and more, but 0,234 and 1,23 cannot.
    has_comma = separator != "," and re.search(r"\b0,\d|\d,(\d\d?|\d{4,})\b", rows)
    decimal = {"point": ".", "comma": ","}[choices.get("decimal", "comma" if has_comma else "point")]
    reading = csv.ReadOptions(skip_rows=skipped, encoding=encoding)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=_skip_blank)
    converting = csv.ConvertOptions(decimal_point=decimal, strings_can_be_null=True)
    table = csv.read_csv(file, reading, parsing, converting)
    is_filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
    return {"": _from_arrow(table if is_filled.all() else table.filter(is_filled))}


def _skip_blank(row: Any) -> str:
    return "error" if row.text.strip() else "skip"


def _parquet(file: Path, choices: Choices) -> dict[str, Piece]:
    require_extra("logs", "A Parquet table", "pyarrow")
    from pyarrow import parquet

    with parquet.ParquetFile(file) as opened:
        # Encoded images are bytes, and can be most of the file.
        names = [each.name for each in opened.schema_arrow if "binary" not in str(each.type)]
        table = next(opened.iter_batches(1024, columns=names), None)
        _require_room(file, table.nbytes / len(table) * opened.metadata.num_rows if table else 0)
        return {"": _from_arrow(opened.read(names).flatten())}


def _from_arrow(table: Any) -> Piece:
    piece: Piece = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        shape, column = [len(table)], column.combine_chunks()
        column = getattr(column, "storage", column)  # LeRobot's matrices are an extension type.
        while hasattr(column, "value_lengths"):
            sizes = column.value_lengths().fill_null(0).unique().to_pylist()
            shape, column = [*shape, sizes[0] if len(sizes) == 1 else 0], column.flatten()
        values = column.to_numpy(zero_copy_only=False)
        usable = values.reshape(shape) if values.size == prod(shape) else RAGGED
        piece[name] = "names two columns. Rename one." if name in piece else usable
    return piece


def _lerobot(folder: Path, choices: Choices) -> Table:
    """Version 2 has a Parquet file for each episode, and version 3 has many episodes in one."""
    try:
        info = json.loads((folder / "meta/info.json").read_bytes())
        features, frames = info["features"], int(info.get("total_frames", 0))
        cameras = [name for name, each in features.items() if each["dtype"] in ("video", "image")]
        names = {name: each.get("names") or [] for name, each in features.items() if name not in cameras}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder}/meta/info.json is not that of LeRobot 2 or 3 ({error!r:.100})."
        ) from error
    files = list((folder / "data").rglob("[!.]*.parquet"))
    require(files, f"{folder}/data holds no Parquet file. Download the whole dataset.")
    states = [name for name in ("observation.state", "observation.environment_state") if name in features]
    usual: Choices = {"axes": "rows", "observation": states} if states else {"axes": "rows"}
    # Some robots put their joints under a heading, as in {"motors": [...]}.
    labels = {
        key: np.hstack([*each.values()]) if isinstance(each, dict) else each
        for key, each in names.items()
        if each
    }
    table = Table(folder.name, _read_files(folder, files, choices), usual | choices)
    table.labels = {name: [str(label) for label in each] for name, each in labels.items()}
    if cameras:
        table.notes.append(f"its videos and images are skipped: {', '.join(cameras)}")
    if (rows := len(table.stored(table.needed("action")[0]))) < frames:
        table.notes.append(
            f"its files hold only {rows:,} of the {frames:,} frames that meta/info.json counts"
        )
    return table


def read_minari(dataset: str, choices: Choices) -> Table:
    require_extra("minari", "A Minari dataset", "minari")
    import minari

    try:
        opened = minari.load_dataset(dataset)
        space, recorded = opened.action_space, list(progress(opened, f"Reading {dataset}"))
    except FileNotFoundError as error:
        raise InputError(
            f"Minari has no dataset '{dataset}' on this machine. Fetch it with: "
            f'pip install "minari[hf]" && minari download {dataset}'
        ) from error
    except Exception as error:  # Minari, h5py and pyarrow each have their own ways to fail.
        raise InputError(
            f"Minari {minari.__version__} cannot read the dataset '{dataset}' ({error!s:.200}). "
            "Upgrade minari, or download the dataset again."
        ) from error
    pieces = {}
    bounds: Choices = {}
    for number, each in enumerate(recorded):
        # Minari also keeps the info of the reset.
        infos = {key: np.atleast_1d(all)[-len(each) :] for key, all in (each.infos or {}).items()}
        states = {"observations": each.observations}
        pieces[str(number)] = _episode(states, each.actions, each.rewards, each.terminations[-1], infos)
    if isinstance(space, spaces.Box) and space.is_bounded():
        bounds = {"action_low": space.low, "action_high": space.high}
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        bounds = {"action_low": space.start, "action_high": space.start + counts - 1, "discrete": True}
    return Table(dataset, pieces, EPISODIC | ({} if "action" in choices else bounds) | choices)


def _episode(states: dict[str, Any], actions: Any, rewards: Array, terminated: bool, infos: Any) -> Piece:
    flags = (np.arange(len(rewards)) == len(rewards) - 1) & bool(terminated)
    return _leaves(states | {"actions": actions, "rewards": rewards, "terminations": flags, "infos": infos})


def _leaves(nested: Any, path: str = "") -> Piece:
    """The arrays inside dicts and tuples, under names such as observations/arm/0. Empty goals are dropped."""
    if not isinstance(nested, dict | tuple):
        return {} if 0 in np.shape(nested)[1:] else {path[1:]: np.asarray(nested)}
    items = nested.items() if isinstance(nested, dict) else enumerate(nested)
    return {name: leaf for key, each in items for name, leaf in _leaves(each, f"{path}/{key}").items()}


def _in_natural_order(name: object) -> str:
    """A key for sorting that puts demo_2 before demo_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def _require_room(path: Path, size: float) -> None:
    needed, free = 3 * size / 2**30, machine.free_memory() / 2**30
    require(
        needed < free, f"{path} needs {needed:.1f} GiB of memory, and {free:.1f} are free. Give a part of it."
    )


EPISODIC: Choices = {"axes": "rows", "episode": "file"}
READERS = {".npz": _npz, ".hdf5": _hdf5, ".h5": _hdf5, ".csv": _csv, ".tsv": _csv, ".parquet": _parquet}
