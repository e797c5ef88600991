"""`herl train -m`: one run for each combination of values."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from herl.api.train import train
from herl.cli.sweep.jobs import Job, run_jobs
from herl.cli.sweep.launchers import LocalJob, RayJob
from herl.config.compose import Composer, key_of, short_errors, to_plain, to_yaml
from herl.config.resolve import resolve
from herl.config.resume import saved_config
from herl.config.settings import Config
from herl.core import machine
from herl.core.optional import require_extra
from herl.errors import require
from herl.runs.folder import claim_fresh_path, has_begun, has_ended, require_no_run
from herl.runs.progress import read_progress
from herl.training.clock import Clock
from herl.training.ray.connection import connect
from herl.training.signals import exiting_on_signals

PLACE_KEYS = ("run_dir", "resume")


def objective(overrides: Sequence[str]) -> float:
    """Train as `herl train OVERRIDES` does, and return the last evaluation's success rate."""
    with Composer() as composer:
        config = composer.compose(overrides)
    require(not config["resume"], "An objective is that of a new run. Leave out resume.")
    with exiting_on_signals():
        return train(config, Clock()).success_rate


def sweep(
    composer: Composer, overrides: Sequence[str], at_once: int, on_ray: bool, config_dir: Path | None
) -> None:
    """Run job i in the folder `i` of the sweep's. Every job's config is checked before the first starts."""
    _require_launcher(overrides, at_once, on_ray)
    spelt = [composer.spell_out(override) for override in overrides]
    with short_errors():
        jobs = BasicSweeper.split_arguments(OverridesParser.create().parse_overrides(spelt), None)[0]
    configs = [composer.compose(job) for job in jobs]
    if on_ray:
        require(
            not any(config["ray"]["collectors"] for config in configs),
            "Jobs on Ray could hold the cores that their collectors wait for. "
            "Leave out --ray or ray.collectors.",
        )
        connect(configs[0]["ray"]["address"], max(config["cores"] or 1 for config in configs))
    folder = _claim_folder(configs)
    quoted = shlex.quote(str(folder))
    try:
        if on_ray:
            run_jobs(_open_jobs(jobs, configs, folder, 1, config_dir), RayJob, len(jobs))
        elif at_once > 1:
            cores = machine.available_cores()
            share = max(1, cores // min(at_once, len(jobs)))
            run_jobs(_open_jobs(jobs, configs, folder, share, config_dir), LocalJob, min(at_once, cores))
        else:
            spelt += [composer.spell_out(f"hydra.sweep.dir={folder}"), "hydra/job_logging=none"]
            with short_errors():
                composer.hydra.multirun("config", _job, spelt, with_log_configuration=False)
    finally:
        ended = sum(has_ended(folder / str(index)) for index in range(len(jobs)))
        print(f"\n{ended} of the sweep's {len(jobs)} runs have ended. Compare them with: herl plot {quoted}")
        if ended < len(jobs):
            print(f"To continue, repeat the command with resume={quoted} and no run_dir.")


def _require_launcher(overrides: Sequence[str], at_once: int, on_ray: bool) -> None:
    require(at_once > 0, "--jobs must be at least 1.")
    require(at_once == 1 or not on_ray, "With --ray, the cluster's cores limit the jobs. Leave out --jobs.")
    for override in overrides:
        key, value = key_of(override), override.partition("=")[2]
        require(key != "hydra/sweeper", "herl sweeps grids. To search, see examples/tune_with_optuna.py.")
        if key == "hydra/launcher":
            require(at_once == 1 and not on_ray, "Give only one of --jobs, --ray and hydra/launcher.")
            require(not value.startswith("ray"), "Use --ray instead of Hydra's plugin.")
            require(value != "joblib", "Use --jobs N instead of joblib: it shares out the cores.")
            if value.startswith("submitit"):
                require_extra("slurm", "This launcher", "hydra_plugins.hydra_submitit_launcher")


def _claim_folder(configs: Sequence[Config]) -> Path:
    given, resumed = (configs[0][key] for key in PLACE_KEYS)
    require(not (given and resumed), "A resumed sweep stays in its folder. Leave out run_dir.")
    folder = Path(given or resumed).expanduser() if given or resumed else claim_fresh_path("sweep")
    if not resumed:
        require_no_run(folder)
        require(
            not any(map(has_begun, folder.glob("*"))),
            f"{folder} already holds runs. Continue them with resume={folder}, or choose another run_dir.",
        )
        return folder
    require(
        folder.is_dir() and not has_begun(folder),
        f"{folder} is not a sweep's folder. To resume a single run, leave out -m.",
    )
    unplaced = dict.fromkeys((*PLACE_KEYS, "cores"))
    for index, config in enumerate(configs):
        if has_begun(folder / str(index)):
            saved = resolve(to_plain(saved_config(folder / str(index))))
            saved["ray"]["address"] = config["ray"]["address"]
            require(
                to_yaml(saved | unplaced) == to_yaml(config | unplaced),
                f"Job {index} in {folder} began with other settings. Repeat the sweep's own overrides.",
            )
    return folder


def _open_jobs(
    jobs: Sequence[Sequence[str]],
    configs: Sequence[Config],
    folder: Path,
    cores: int,
    config_dir: Path | None,
) -> list[Job]:
    """Those that have not ended. Each gets `cores`, unless it sets its own."""
    indices = [index for index in range(len(jobs)) if not has_ended(folder / str(index))]
    flags = [f"--config-dir={config_dir}"] if config_dir else []
    return [
        Job(
            folder / str(index),
            [each for each in jobs[index] if key_of(each) not in (*PLACE_KEYS, "cores")] + flags,
            configs[index]["cores"] or cores,
        )
        for index in indices
    ]


def _job(given: DictConfig) -> float:
    """A job that finds its run begun continues it, which is also how it survives Slurm's pre-emption."""
    hydra = HydraConfig.get()
    config = resolve(to_plain(given), [key_of(override) for override in hydra.overrides.task])
    path = Path(hydra.runtime.output_dir)
    if has_ended(path):
        return read_progress(path)[-1]["eval_success"]
    resume = str(path) if has_begun(path) else None
    with exiting_on_signals():
        return train(config | {"run_dir": str(path), "resume": resume}, Clock()).success_rate
