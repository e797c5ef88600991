"""Train a policy. Every argument of the form KEY=VALUE is a Hydra override.

examples:
  herl train                                    FetchReach, in seconds
  herl train env=fetch_push seed=3              a tuned preset
  herl train agent=sac selector=cher            options of any group combine
  herl train env.id=my.envs:Task-v0             your own goal environment
  herl train -m seed=1,2,3 selector=none,cher   a sweep
  herl train -cn runs/x/config.yaml seed=4      a run again, with another seed
  herl train resume=runs/x total_steps=2e6      continue a run
"""

import argparse
import json
import shlex
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from herl.errors import require

if TYPE_CHECKING:
    from herl.config.compose import Composer

PARTS = ("job", "hydra", "all")
INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE")
    add("-m", "--multirun", action="store_true", help="run every combination of a,b,c values")
    add("-j", "--jobs", type=int, default=1, metavar="N", help="with -m: runs at a time")
    add("--ray", action="store_true", help="with -m: run the jobs on a Ray cluster")
    add("-cd", "--config-dir", type=Path, metavar="DIR", help="a folder with your own GROUP/NAME.yaml")
    add("-cp", "--config-path", type=Path, metavar="DIR", help="the same; its files come first")
    add("-cn", "--config-name", metavar="NAME", help="a config of your own, by its name there or its path")
    # A flag with an optional value would swallow the override behind it.
    add("-c", "--cfg", action="store_const", const="job", help="[job|hydra|all]: print every key, and stop")
    for part in PARTS:
        add(f"--cfg={part}", dest="cfg", action="store_const", const=part, help=argparse.SUPPRESS)
    add("-p", "--package", metavar="KEY", help="with --cfg: print only this section or key")
    add("--resolve", action="store_true", help="with --cfg, which always resolves interpolations")
    add("-i", "--info", nargs="?", const="all", choices=INFO, help="print how Hydra composes, and stop")


def run(arguments: argparse.Namespace) -> int:
    started, here = perf_counter(), Path.cwd()
    modes = [mode for mode in (arguments.multirun, arguments.cfg, arguments.info) if mode]
    require(len(modes) <= 1, "Give only one of --multirun, --cfg and --info.")
    require(arguments.cfg or not arguments.package, "--package needs --cfg.")
    overrides = [each for each in arguments.overrides if not (arguments.cfg and each in PARTS)]
    part = next((each for each in arguments.overrides if each in PARTS), arguments.cfg)

    from herl.api.train import train
    from herl.config.compose import Composer
    from herl.envs.registry import NO_ENV

    with Composer(arguments.config_dir, arguments.config_path, name=arguments.config_name) as composer:
        if arguments.multirun or (not modes and composer.hydra_section(overrides)["mode"] == "MULTIRUN"):
            from herl.cli.sweep import sweep

            sweep(composer, overrides, arguments.jobs, arguments.ray)
            return 0
        require(arguments.jobs == 1, "--jobs is for a sweep. Add -m, or set cores=N for one run.")
        require(not arguments.ray, "--ray is for a sweep. Add -m, or set ray.collectors=N for one run.")
        if arguments.info:
            composer.print_info(arguments.info, overrides)
            return 0
        if arguments.cfg:
            _print_config(composer, overrides, part, arguments.package)
            return 0
        config = composer.compose(overrides)
    result = train(config, started, (), config.typed, here)
    folder = shlex.quote(str(result.run_dir))
    command = "export" if config.env.id == NO_ENV else "eval"
    print(f"Next:\n  herl {command} {folder}\n  tensorboard --logdir {folder}")
    return 0


def _print_config(composer: "Composer", overrides: list[str], part: str, package: str | None) -> None:
    import yaml
    from omegaconf import OmegaConf

    hydra = composer.hydra_section(overrides)
    shown: Any = {} if part == "job" else {"hydra": hydra}
    if part != "hydra":
        is_sweep = hydra["mode"] == "MULTIRUN"
        config = composer.compose_job(overrides, 0)[0] if is_sweep else composer.compose(overrides)
        shown |= yaml.safe_load(config.to_yaml())
    for key in package.split(".") if package and package != "_global_" else ():
        require(isinstance(shown, dict) and key in shown, f"The config has no {package}.")
        shown = shown[key]
    if isinstance(shown, dict):
        print(f"# @package {package}\n" if package else "", OmegaConf.to_yaml(shown), sep="", end="")
    else:
        print(shown if isinstance(shown, str) else json.dumps(shown))
