"""Draw learning curves and print a table. Runs that differ only by their seed form one group.

examples:
  herl plot runs/a runs/b -o curves.png
  herl plot runs/sweep -x time --threshold 0.95
  herl plot runs/sweep --by agent --table csv > results.csv
"""

import argparse
import sys
from pathlib import Path

from herl.core import require, suggest, warn

AXES = {"steps": "env_steps", "time": "wall_seconds", "updates": "updates"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="FOLDER", help="a run, or a folder of runs such as a sweep's")
    add("-o", "--output", type=Path, default="curves.png", metavar="FILE", help="default: curves.png")
    add("-x", choices=AXES, help="default: steps, or updates for runs on a dataset")
    add("-y", metavar="COLUMN", help="a column of progress.csv; default: eval_success")
    add("--by", action="append", default=[], metavar="KEY", help="group by this key alone; may be repeated")
    add("--threshold", type=float, default=0.9, metavar="RATE", help="the success to time; default: 0.9")
    add("--table", choices=["markdown", "csv"], default="markdown", help="default: markdown")


def run(arguments: argparse.Namespace) -> int:
    require(0 <= arguments.threshold <= 1, "--threshold must be a success rate between 0 and 1.")
    import numpy as np

    from herl.config.groups import as_overrides
    from herl.config.stored import read_config
    from herl.envs.registry import NO_ENV
    from herl.runs import comparison
    from herl.runs.comparison import find_runs, group_runs, has_env_steps, read_run

    runs = []
    for folder in find_runs(arguments.paths):
        settings = as_overrides(read_config(folder))
        if settings["env.id"] == NO_ENV:
            settings["env.id"] = Path(settings["dataset"]).name
        found = read_run(folder, settings)
        if found:
            runs.append(found)
        if not (found and found.ended):
            fate = "has not ended" if found else "has no evaluation yet, and is left out"
            warn(f"{folder} {fate}.")
    require(runs, "There is nothing to draw. Wait for a run's first evaluation.")
    columns = {name for each in runs for name, values in each.progress.items() if not np.isnan(values).all()}
    columns.intersection_update(*(each.progress for each in runs))
    y = arguments.y or ("eval_success" if "eval_success" in columns else "eval_return")
    x = AXES[arguments.x or ("steps" if has_env_steps(runs) else "updates")]
    for name in x, y:
        require(name in columns, f"progress.csv has no values for '{name}'. {suggest(name, columns)}")

    groups = group_runs(runs, arguments.by)
    write = comparison.to_csv if arguments.table == "csv" else comparison.to_markdown
    print(write(comparison.summarize(groups, arguments.threshold)), end="", flush=True)
    comparison.draw(groups, x, y, arguments.output)
    print(f"Drew {arguments.output}.", file=sys.stderr)
    return 0
