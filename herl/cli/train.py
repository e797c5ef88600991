"""Train a policy. Every argument of the form KEY=VALUE is a Hydra override.

examples:
  herl train                                    FetchReach, in seconds
  herl train env=fetch_push seed=3              a tuned preset
  herl train agent=sac selector=cher            options of any group combine
  herl train env=custom env.id=my.envs:Task-v0  your own goal environment
  herl train -m seed=1,2,3 selector=none,cher   a sweep
  herl train resume=runs/x total_steps=2e6      continue a run
"""

import argparse
import shlex
from pathlib import Path

import herl
from herl.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of a,b,c values")
    parser.add_argument("-j", "--jobs", type=int, default=1, metavar="N", help="with -m: runs at a time")
    parser.add_argument("--ray", action="store_true", help="with -m: run the jobs on a Ray cluster")
    parser.add_argument(
        "--config-dir", type=Path, metavar="DIR", help="a folder with your own GROUP/NAME.yaml"
    )
    parser.add_argument(
        "--cfg", nargs="?", const="job", choices=["job"], help="print every key and its value, and stop"
    )


def run(arguments: argparse.Namespace) -> int:
    overrides = arguments.overrides
    if arguments.multirun:
        from herl.cli.sweep import sweep
        from herl.config.compose import Composer

        require(not arguments.cfg, "--cfg prints the config of one run. Leave out -m.")
        with Composer(arguments.config_dir) as composer:
            sweep(composer, overrides, arguments.jobs, arguments.ray, arguments.config_dir)
        return 0
    require(arguments.jobs == 1, "--jobs is for a sweep. Add -m, or set cores=N for one run.")
    require(not arguments.ray, "--ray is for a sweep. Add -m, or set ray.collectors=N for one run.")
    if arguments.cfg:
        from herl.api.train import configured
        from herl.config.compose import to_yaml

        with configured(None, overrides, {}, arguments.config_dir) as config:
            print(to_yaml(config), end="")
        return 0
    result = herl.train(overrides=overrides, config_dir=arguments.config_dir)
    folder = shlex.quote(str(result.run_dir))
    further = f"total_steps={2 * result.env_steps}" + " stop_at_success=null" * (result.status == "solved")
    print(
        "Next:",
        f"herl eval {folder}",
        f"tensorboard --logdir {folder}",
        f"herl train resume={folder} {further}",
        sep="\n  ",
    )
    return 0
