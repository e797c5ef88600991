"""Each format as tables. To add one, write a function that returns a file's arrays, and list it below."""

import json
import math
import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from herl.core import Array, InputError, machine, require, require_extra, user_path, with_progress
from herl.core.serialization import is_herl_file, naming_damage
from herl.datasets import LogSettings
from herl.datasets.table import Table
from herl.demonstrations import load_episodes
from herl.envs.spaces import FEWEST_FLOAT_PIXELS, FEWEST_PIXELS

Parts = dict[str, dict[str, Array]]
"""A file's arrays, by their episode's name if the file keeps episodes apart, and else under ""."""
BASELINES = """is pickled, as in OpenAI Baselines, and so could run any code. If you trust it, convert it:
old, keys = numpy.load({!r}, allow_pickle=True), ("observation", "achieved_goal", "desired_goal")
states = {{key: [[state[key] for state in episode] for episode in old["obs"]] for key in keys}}
numpy.savez("converted.npz", actions=old["acs"], **states)"""


def is_minari_id(name: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+(/[\w-]+)*-v\d+", name)) and not Path(name).exists()


def read_tables(name: str, settings: LogSettings, with_images: bool) -> list[Table]:
    """A table for each file, and for each episode that a file keeps apart."""
    path = user_path(name)
    if is_minari_id(name):
        return [Table(f"{name}, {key}", arrays, settings) for key, arrays in _minari(name).items()]
    blank, files = Table("", {}, settings), [path]
    if path.is_dir():
        is_lerobot = (path / "meta/info.json").is_file()
        blank, folder = (_lerobot(path, settings), path / "data") if is_lerobot else (blank, path)
        files = [each for each in folder.rglob("[!.]*") if each.suffix.lower() in READERS]
        require(files, f"{folder} holds no file that ends in {', '.join(READERS)}. Check the path.")
    tables = []
    files.sort(key=_in_natural_order)
    for file in with_progress(files, f"Reading {path.name}") if files[1:] else files:
        reader: Any = _own if is_herl_file(file) else READERS.get(file.suffix.lower())
        require(reader, f"herl cannot read {file}. Save it as one of {', '.join(READERS)}.")
        with naming_damage(file, f"a file of the kind {file.suffix}"):
            parts = reader(file, with_images)
        own = str(file.relative_to(path.parent))
        tables += [replace(blank, name=f"{own}, {key}".strip(", "), arrays=parts[key]) for key in parts]
    return tables


def _lerobot(folder: Path, settings: LogSettings) -> Table:
    """A table without arrays, for what meta/info.json says. Versions 2 and 3 say it alike."""
    with naming_damage(folder / "meta/info.json", "that of a LeRobot dataset"):
        info = json.loads((folder / "meta/info.json").read_bytes())
        features, table = info["features"], Table("", {}, settings, rate=info.get("fps"))
        cameras = [name for name, each in features.items() if each["dtype"] in ("video", "image")]
        for name in (name for name in features if features[name].get("names") and name not in cameras):
            # Some robots put their joints under a heading, as in {"motors": [...]}.
            table.labels[name] = list(map(str, np.hstack([*_leaves(features[name]["names"]).values()])))
    if cameras:
        table.notes.append(f"its videos and images are skipped: {', '.join(cameras)}")
    states: Any = [key for key in ("observation.state", "observation.environment_state") if key in features]
    return replace(table, settings=replace(settings, observation=settings.observation or states, axes="rows"))


def _npz(file: Path, with_images: bool) -> Parts:
    """An array of Python objects, which only pickle could read, is left empty."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        _require_room(file, sum(each.file_size for each in archive.infolist()))
        require("acs.npy" not in archive.namelist(), f"{file} {BASELINES.format(str(file))}")
        for name in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(name) as member:
                is_pickled = b"|O" in member.readline(4096)
                member.seek(0)
                arrays[name[:-4]] = np.empty(0, object) if is_pickled else np.lib.format.read_array(member)
    return {"": arrays}


def _hdf5(file: Path, with_images: bool) -> Parts:
    """D4RL has its arrays at the top, and robomimic has a group data/demo_N for each episode."""
    require_extra("logs", "An HDF5 file", "h5py")
    import h5py

    parts: Parts = {}
    with h5py.File(file, "r") as root:
        top = root["data"] if isinstance(root.get("data"), h5py.Group) else root
        groups = [name for name in top if name[-1].isdigit() and isinstance(top[name], h5py.Group)]
        for group in with_progress(sorted(groups, key=_in_natural_order) or [""], f"Reading {file.name}"):
            members: dict[str, Any] = {}
            top[group or "."].visititems(members.__setitem__)
            arrays = {name: each for name, each in members.items() if isinstance(each, h5py.Dataset)}
            arrays = {name: each for name, each in arrays.items() if with_images or not is_image(each)}
            if not parts:
                _require_room(file, max(len(groups), 1) * sum(each.nbytes for each in arrays.values()))
            parts[group] = {name: np.asarray(each[()]) for name, each in arrays.items()}
    return parts


def _csv(file: Path, with_images: bool) -> Parts:
    require_extra("logs", "A CSV table", "pyarrow")
    from pyarrow import csv

    _require_room(file, file.stat().st_size)
    with file.open("rb") as stream:
        header, rows = stream.readline(1 << 16), stream.read(1 << 16)
    require(b"\0" not in header, f"{file} is not in UTF-8. Save it as CSV UTF-8.")
    separator = max(",;\t|", key=header.decode(errors="replace").count)
    # 1,234 could be a thousand and more, but 0,234 and 1,23 cannot.
    has_comma = separator != "," and re.search(rb"\b0,\d|\d,(\d\d?|\d{4,})\b", rows)
    converting = csv.ConvertOptions(decimal_point="," if has_comma else ".", strings_can_be_null=True)
    parsing = csv.ParseOptions(delimiter=separator, newlines_in_values=True)
    parsing.invalid_row_handler = lambda row: "error" if row.text.strip() else "skip"
    with naming_damage(file, "a table in UTF-8, with its header in the first line and rows as wide as that"):
        table = csv.read_csv(file, csv.ReadOptions(use_threads=False), parsing, converting)
    is_filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
    # Each column's memory is free once it has been copied.
    table = [table.select([at]) for at in range(table.num_columns)]
    return _from_arrow(file, (table.pop(0).filter(is_filled) for _ in range(len(table))))


def _parquet(file: Path, with_images: bool) -> Parts:
    require_extra("logs", "A Parquet table", "pyarrow")
    from pyarrow import parquet

    with parquet.ParquetFile(file) as opened:
        # Encoded images are bytes, and can be most of the file.
        names = [each.name for each in opened.schema_arrow if "binary" not in str(each.type)]
        for sample in opened.iter_batches(256, columns=names):
            _require_room(file, sample.nbytes / len(sample) * opened.metadata.num_rows)
            break
        return _from_arrow(file, (opened.read([name]).flatten() for name in dict.fromkeys(names)))


def _from_arrow(file: Path, tables: Iterable[Any]) -> Parts:
    """The columns of all these tables. They are copied, so that Arrow can give its memory back."""
    import pyarrow

    arrays = {}
    for table in tables:
        require(len(table), f"{file} has no rows. Record some episodes.")
        for name, column in zip(map(str.strip, table.column_names), table.columns, strict=True):
            require(not name or name not in arrays, f"{file} has two columns named '{name}'. Rename one.")
            shape, inner = [len(table)], column.combine_chunks()
            while hasattr(inner, "value_lengths") and len(sizes := inner.value_lengths().unique()) == 1:
                shape, inner = [*shape, sizes[0].as_py()], inner.flatten()
            pyarrow.default_memory_pool().release_unused()
            arrays[name] = inner.to_numpy(zero_copy_only=False, writable=True).reshape(shape)
    return {"": arrays}


def _own(file: Path, with_images: bool) -> Parts:
    return {
        f"episode {at}": _episode(one.states._asdict(), one.action, one.reward, one.terminated, one.extras)
        for at, one in enumerate(load_episodes(file))
    }


def _minari(dataset: str) -> Parts:
    require_extra("minari", "A Minari dataset", "minari")
    import minari

    try:
        opened = minari.load_dataset(dataset)
        space, recorded = opened.action_space, list(with_progress(opened, f"Reading {dataset}"))
    except Exception as error:  # Minari, h5py and pyarrow each have their own ways to fail.
        raise InputError(
            f"Minari {minari.__version__} lacks the dataset '{dataset}' or cannot read it ({error!s:.200}). "
            f'Fetch it with: pip install -U "minari[hf]" && minari download {dataset}'
        ) from error
    is_bounded, parts = isinstance(space, spaces.Box) and space.is_bounded(), {}
    bounds = {"action_low": space.low, "action_high": space.high} if is_bounded else {}
    for number, each in enumerate(recorded):
        # Minari also keeps the info of the reset.
        infos = {key: info[-len(each) :] for key, info in _leaves(each.infos or {}).items() if info.ndim}
        states, terminated = {"observations": each.observations} | bounds, each.terminations[-1]
        parts[f"episode {number}"] = _episode(states, each.actions, each.rewards, terminated, infos)
    return parts


def _episode(states: dict, actions: Any, rewards: Array, terminated: bool, infos: Any) -> dict[str, Array]:
    is_last = np.arange(len(rewards)) == len(rewards) - 1
    flags = {"episode_ends": is_last, "terminations": is_last & bool(terminated)}
    return _leaves(states | flags | {"actions": actions, "rewards": rewards, "infos": infos})


def _leaves(nested: Any, path: str = "") -> dict[str, Array]:
    """The arrays inside dicts and tuples, under names such as observations/arm/0. Empty goals are dropped."""
    if not isinstance(nested, dict | tuple):
        return {} if 0 in np.shape(nested)[1:] else {path[1:]: np.asarray(nested)}
    items = nested.items() if isinstance(nested, dict) else enumerate(nested)
    return {name: leaf for key, each in items for name, leaf in _leaves(each, f"{path}/{key}").items()}


def is_image(values: Any) -> bool:
    """Whether each row of this array or HDF5 dataset is one. Floats [episodes, steps, O] are not."""
    least, axes = (FEWEST_PIXELS, 3) if values.dtype == np.uint8 else (FEWEST_FLOAT_PIXELS, 4)
    return bool(values.ndim >= axes and math.prod(values.shape[1:]) >= least)


def _in_natural_order(name: object) -> str:
    """A key for sorting that puts demo_2 before demo_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


def _require_room(file: Path, size: float) -> None:
    needed, free = 3 * size / 2**30, machine.free_memory() / 2**30
    require(needed < free, f"{file} needs {needed:.1f} GiB of memory, and {free:.1f} are free. Give a part.")


READERS = {".npz": _npz, ".hdf5": _hdf5, ".h5": _hdf5, ".csv": _csv, ".tsv": _csv, ".parquet": _parquet}
