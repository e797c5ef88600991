"""The jobs that a sweep consists of: their overrides, their folders and their configs."""

import math
import os
import re
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path

from hydra.core.override_parser.types import Glob, RangeSweep

from herl.api.arguments import with_absolute_paths
from herl.config import Config, is_under, leaves, read_config, trusted_config
from herl.config.compose import Composer
from herl.config.merging import short_errors
from herl.config.overrides import key_of, parse
from herl.core import InputError, require, user_path
from herl.runs.folder import claim_fresh_path, has_begun, require_no_run

MOST_JOBS = 10_000
SWEPT_PATHS = ("start_from", "dataset", "demonstrations.path")
TOO_MANY = f"gives more than {MOST_JOBS:,} jobs, which is the most that a sweep can have."


def expand(composer: Composer, overrides: Sequence[str]) -> list[list[str]]:
    """Every combination of values. The last override varies fastest, and a key's last override counts."""
    from_files = composer.hydra_section(overrides)["sweeper"].get("params") or {}
    written = [f"{key}={values}" for key, values in from_files.items()]
    latest = {key_of(each): each for each in (*written, *overrides)}
    axes = [_values(composer, override) for override in latest.values()]
    varied = " ".join(each for each, axis in zip(latest.values(), axes, strict=True) if len(axis) > 1)
    require(math.prod(map(len, axes)) <= MOST_JOBS, f"{varied} {TOO_MANY}")
    return [list(job) for job in product(*axes)]


def _values(composer: Composer, override: str) -> list[str]:
    key, _, text = override.partition("=")
    is_path = key_of(key) in SWEPT_PATHS and not re.match(r"""['"]|(choice|sort|shuffle)\(""", text)
    if is_path:
        paths = [text] if user_path(text).exists() else re.split(r",(?![^{]*\})", text)
        return [f"{key}={path}" for path in paths]
    parsed = parse(override, quote_paths=key_of(key) not in SWEPT_PATHS)
    if not parsed.is_sweep_override():
        return [override]
    require(not parsed.is_hydra_override(), f"{override} varies Hydra's own settings, which all jobs share.")
    require(parsed.is_discrete_sweep(), f"herl sweeps grids, so {override} needs a,b,c or range(...).")
    sweep = parsed.value()
    with short_errors(f"{override}: "):
        if isinstance(sweep, RangeSweep):
            require(not list(islice(sweep.range(), MOST_JOBS, MOST_JOBS + 1)), f"{override} {TOO_MANY}")
        options = composer.options(key_of(key))
        values = sweep.filter(options) if isinstance(sweep, Glob) else list(parsed.sweep_string_iterator())
    require(values, f"{override} gives no values, so the sweep would have no jobs.")
    return [f"{key}={value}" for value in values]


def claim_folders(configs: Sequence[Config], subfolders: Sequence[str]) -> tuple[Path, list[Path]]:
    """The sweep's folder, and each job's. That is its subfolder or its number, under `run_dir` or `resume`.

    If `run_dir` differs for every job, as `runs/${seed}` may, it is that job's own folder.
    """
    first = configs[0]
    bases = [user_path(config.resume or config.run_dir or "") for config in configs]
    is_numbered = not any(subfolders) and not len(set(bases)) == len(bases) > 1
    names = map(str, range(len(bases))) if is_numbered else subfolders
    folders = [base / name for base, name in zip(bases, names, strict=True)]
    if len(set(folders)) != len(folders) or not set(folders).isdisjoint(each.parent for each in folders):
        raise InputError("hydra.sweep.subdir gives several jobs the same folder. Put ${hydra.job.num} in it.")
    if not (first.resume or first.run_dir):
        fresh = claim_fresh_path("sweep")
        return fresh, [fresh / folder for folder in folders]
    top = Path(os.path.commonpath(bases))
    if first.resume:
        require(top.is_dir() and not has_begun(top), f"{top} holds no sweep. To resume a run, leave out -m.")
        is_moved = first.typed & {"run_dir", "hydra.sweep.dir"} and first.run_dir not in (None, first.resume)
        require(not is_moved, "A resumed sweep stays in its folder. Leave out run_dir.")
        return top, folders
    if len(set(bases)) == 1:
        require_no_run(top)
    advice = f"{top} already holds runs. Continue them with resume in place of run_dir, or choose another."
    require(not any(map(has_begun, [*folders, *(top.glob("*") if is_numbered else ())])), advice)
    return top, folders


def job_config(folder: Path, config: Config) -> Config:
    """A job that has begun keeps its saved config, since presets change. Typed values must agree with it."""
    if not has_begun(folder):
        return config.updated({"run_dir": str(folder), "resume": None})
    places = {"run_dir": str(folder), "resume": str(folder), "cores": config.cores}
    stored = read_config(folder)
    stored["ray"] = {**stored.get("ray", {}), "address": config.ray.address}
    kept = trusted_config(stored | places, folder, {}, own=config.to_dict())
    saved, given = (dict(leaves(with_absolute_paths(each, Path.cwd()).to_dict())) for each in (kept, config))
    # Of a typed preset or agent only the id or the class counts, as herl may have chosen the other keys.
    stands_for = {"env": "env.id", "agent": "agent._target_"}
    compared = {"seed", "env.id", *(stands_for.get(key, key) for key in config.typed)} - places.keys()
    for key in sorted(saved.keys() | given.keys()):
        require(
            saved.get(key) == given.get(key) or not is_under(key, *compared),
            f"The job in {folder} began with other settings: {key} was {saved.get(key)}, "
            f"not {given.get(key)}. Repeat the sweep's own overrides, or resume each run alone.",
        )
    return kept
