"""`herl train -m`: one run for each combination of values."""

import shlex
from collections.abc import Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path

import herl
from herl.cli.sweep.jobs import Job, LocalJob, RayJob, launch_with_plugin, run_jobs
from herl.cli.sweep.planning import claim_folders, expand, job_config
from herl.config import Config, leaves
from herl.config.compose import Composer
from herl.config.merging import short_errors
from herl.core import InputError, machine, require, require_extra
from herl.core.stopping import exiting_on_signals
from herl.extensions.ray.cluster import connect
from herl.runs.folder import has_ended


def objective(overrides: Sequence[str]) -> float:
    """Train as `herl train OVERRIDES` does, and return the last evaluation's success rate."""
    with exiting_on_signals():
        return herl.train(overrides=overrides).success_rate


def sweep(composer: Composer, overrides: Sequence[str], at_once: int, on_ray: bool) -> None:
    """Check the config of every job, and then run those jobs that have not ended."""
    require(at_once > 0, "--jobs must be at least 1.")
    if any(each.startswith("hydra/launcher=submitit") for each in overrides):
        require_extra("slurm", "This launcher", "hydra_plugins.hydra_submitit_launcher")
    configs, subfolders = [], []
    for number, words in enumerate(expand(composer, overrides)):
        # A module of the user's may change the folder when it is imported.
        with chdir(Path.cwd()), short_errors():
            config, tree = composer.compose_job(words, number)
            configs.append(config)
            subfolders.append(str(tree.hydra.sweep.subdir))
    launcher = tree.hydra.runtime.choices["hydra/launcher"]
    require(not launcher.startswith(("joblib", "ray")), f"Use --jobs N or --ray in place of {launcher}.")
    ways = [at_once > 1, on_ray, launcher != "basic"]
    require(ways.count(True) <= 1, "Give only one of --jobs, --ray and hydra/launcher.")
    if on_ray:
        if any(config.ray.collectors for config in configs):
            advice = "Leave out --ray or ray.collectors."
            raise InputError(f"Jobs on Ray could hold the cores that their collectors wait for. {advice}")
        connect(configs[0].ray.address, max(config.cores or 1 for config in configs))
    top, folders = claim_folders(configs, subfolders)
    # A key that has no effect in one job may be needed by another, unless the jobs differ only in amounts.
    typed = config.typed - {"ray.address"} if len(set(map(_switches, configs))) == 1 else frozenset()
    cores, jobs = machine.available_cores(), []
    share = 1 if on_ray else None  # None lets a job use all cores.
    if at_once > 1:
        share = max(1, cores // min(at_once, len(configs)))
    for folder, config in zip(folders, configs, strict=True):
        kept = job_config(folder, config.updated({"cores": config.cores or share}))
        if not has_ended(folder):
            jobs.append(Job(folder, kept, typed))
    try:
        if on_ray:
            run_jobs(jobs, RayJob, len(jobs))
        elif launcher == "basic":
            run_jobs(jobs, partial(LocalJob, logged=at_once > 1), min(at_once, cores))
        elif jobs:
            launch_with_plugin(jobs, tree, top)
    finally:
        ended, path = sum(map(has_ended, folders)), shlex.quote(str(top))
        print(f"\n{ended} of the sweep's {len(folders)} runs have ended. Compare them with: herl plot {path}")
        if ended < len(folders):
            print(f"To continue, repeat the command with resume in place of run_dir, or with resume={path}.")


def _switches(config: Config) -> str:
    """The config's options and names, and which of its numbers are 0."""
    values = [value for key, value in leaves(config.to_dict()) if key not in ("seed", "run_dir")]
    return repr([value if isinstance(value, str) else bool(value) for value in values])
