"""Where the runs of a sweep go."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import yaml

from herl.api.arguments import with_absolute_paths
from herl.api.plan import as_saved
from herl.config.choosing import as_it_began
from herl.config.compose import to_yaml
from herl.config.consent import require_consent
from herl.config.resolve import leaves, resolve
from herl.config.settings import Config
from herl.config.stored import blaming, read_config
from herl.errors import require
from herl.runs.folder import CONFIG_FILE, claim_fresh_path, has_begun, require_no_run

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
        return top, folders
    if len(set(bases)) == 1:
        require_no_run(top)
    require(
        not any(map(has_begun, [*folders, *(top.glob("*") if is_numbered else ())])),
        f"{top} already holds runs. Continue them with resume in place of run_dir, or choose another.",
    )
    return top, folders


def job_config(folder: Path, config: Config, typed: Collection[str]) -> Config:
    """A job that has begun keeps its own settings, since presets change. Typed ones must agree with them."""
    if not has_begun(folder):
        return config
    stored = read_config(folder)
    stored["ray"] = {**stored.get("ray", {}), "address": config["ray"]["address"]}
    require_consent(stored, folder / CONFIG_FILE, own=config)
    with blaming(folder):
        kept = resolve(stored)
    saved, given = (
        dict(leaves(yaml.safe_load(to_yaml(with_absolute_paths(each, Path.cwd())))))
        for each in (kept, as_it_began(as_saved(config), folder))
    )
    # A typed preset stands for its environment, and a typed option for all of its keys.
    compared = tuple(f"{key}." for key in {"seed", "env.id", *typed} - {"env", *PLACES})
    for key in sorted(saved.keys() | given.keys()):
        require(
            saved.get(key) == given.get(key) or not f"{key}.".startswith(compared),
            f"The job in {folder} began with other settings: {key} was {saved.get(key)}, "
            f"not {given.get(key)}. Repeat the sweep's own overrides, or resume each run alone.",
        )
    return kept | {key: config[key] for key in PLACES}
