"""Where the runs of a sweep go."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from herl.api.plan import as_saved
from herl.config.choosing import as_it_began
from herl.config.compose import to_yaml
from herl.config.resolve import leaves, resolve
from herl.config.settings import STAGES, Config
from herl.config.stored import announce_imports, read_config
from herl.errors import require
from herl.runs.folder import CONFIG_FILE, claim_fresh_path, has_begun, read_record, require_no_run
from herl.runs.migrations import CONFIG

PLACES = ("run_dir", "resume", "cores")
"""The keys that say where a job runs, and not what it does."""


def claim_folders(configs: Sequence[Config], subfolders: Sequence[str]) -> tuple[Path, list[Path]]:
    """The sweep's folder and each job's: its subfolder, or else its number, under its `run_dir` or `resume`.

    A `run_dir` that is another for every job, as `runs/${seed}` may be, is that job's own folder.
    """
    is_resumed = bool(configs[0]["resume"])
    bases = [Path(config["resume"] or config["run_dir"] or "").expanduser() for config in configs]
    is_numbered = not any(subfolders) and not len(set(bases)) == len(bases) > 1
    folders = [
        base / (str(number) if is_numbered else subfolder)
        for number, (base, subfolder) in enumerate(zip(bases, subfolders, strict=True))
    ]
    require(
        len(set(folders)) == len(folders) and set(folders).isdisjoint(each.parent for each in folders),
        "hydra.sweep.subdir gives several jobs the same folder. Put ${hydra.job.num} in it.",
    )
    if not (is_resumed or configs[0]["run_dir"]):
        fresh = claim_fresh_path("sweep")
        return fresh, [fresh / folder for folder in folders]
    top = Path(os.path.commonpath(bases))
    if is_resumed:
        require(
            top.is_dir() and not has_begun(top),
            f"{top} is not a sweep's folder. To resume a single run, leave out -m.",
        )
        for folder, config in zip(folders, configs, strict=True):
            _require_same_settings(folder, config)
        return top, folders
    if len(set(bases)) == 1:
        require_no_run(top)
    require(
        not any(map(has_begun, [*folders, *(top.glob("*") if is_numbered else ())])),
        f"{top} already holds runs. Continue them with resume in place of run_dir, or choose another.",
    )
    return top, folders


def job_config(folder: Path, config: Config) -> Config:
    """A job that an earlier release began keeps its own settings, since presets change between releases."""
    if not (config["resume"] and _is_from_earlier_release(folder)):
        return config
    return resolve(read_config(folder)) | {key: config[key] for key in PLACES}


def _is_from_earlier_release(folder: Path) -> bool:
    return has_begun(folder) and read_record(folder)["format_version"] < CONFIG.version


def _require_same_settings(folder: Path, config: Config) -> None:
    if not has_begun(folder):
        return
    stored = read_config(folder)
    announce_imports({name: stored.get(name) for name in STAGES}, folder / CONFIG_FILE)
    saved, given = (
        dict(leaves(yaml.safe_load(to_yaml(each))))
        for each in (resolve(stored), as_it_began(as_saved(config), folder))
    )
    compared = {"seed", "env.id"} if _is_from_earlier_release(folder) else saved.keys() | given.keys()
    for key in sorted(compared - {*PLACES, "ray.address"}):
        require(
            saved.get(key) == given.get(key),
            f"The job in {folder} began with other settings: {key} was {saved.get(key)}, "
            f"not {given.get(key)}. Repeat the sweep's own overrides, or resume each run alone.",
        )
