"""Score policies along each perturbation. Print a table, and draw a plot.

KEY=A,B,C gives the levels of a perturbation, and only those that have levels are then varied.
KEY=A or KEY=[A,B] applies throughout, as does env.kwargs.KEY=VALUE.

examples:
  herl robustness runs/x
  herl robustness runs/plain runs/delayed perturb.action_delay=0,1,2 perturb.observation_noise=0.002
"""

import argparse
import re
import sys
from functools import partial
from pathlib import Path

from herl.cli.eval import output_to_stderr
from herl.core import require, user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="+", metavar="RUN | KEY=VALUE", help="run folders or policy files, and settings")
    add("-o", "--output", type=Path, default="robustness.png", metavar="FILE", help="default: robustness.png")
    add("--episodes", type=int, default=50, metavar="N", help="for each policy and level; default: 50")
    add("--seed", type=int, default=0, metavar="N", help="picks the episodes; default: 0")
    add("--workers", type=int, default=0, metavar="N", help="threads or processes; default: none")
    add("--table", choices=["markdown", "csv"], default="markdown", help="default: markdown")


def run(arguments: argparse.Namespace) -> int:
    from herl.api.evaluate import evaluate, open_env, open_policy, read_perturbations, scoring_seeds
    from herl.core.figures import require_drawable
    from herl.evaluation import robustness
    from herl.runs import comparison

    # A sweep's folders have an equals sign in their names.
    overrides = [word for word in arguments.words if "=" in word and not user_path(word).exists()]
    runs = [word for word in arguments.words if word not in overrides]
    require(runs, "Give a run folder or a policy's file, as in herl robustness runs/x.")
    levels = {}
    for word in list(overrides):
        if match := re.fullmatch(r"\+*perturb\.(\w+)=([^\[\]]*,[^\[\]]*)", word):
            key, values = match[1], match[2].split(",")
            levels[key] = [getattr(read_perturbations([f"perturb.{key}={each}"]), key) for each in values]
            overrides.remove(word)
    fixed, file = read_perturbations(overrides), arguments.output
    require_drawable(file)
    with output_to_stderr():
        scorers, played = {}, (scoring_seeds(arguments.episodes, arguments.seed), arguments.workers)
        for name in runs:
            policy = open_policy(name)
            description = open_env(policy, None, overrides)
            scorers[name] = partial(evaluate, policy, description, *played, backend="auto")
        report = robustness.measure(scorers, levels, fixed)
    write = comparison.to_csv if arguments.table == "csv" else comparison.to_markdown
    print(write(robustness.to_rows(report)), end="", flush=True)
    robustness.draw(report, file)
    print(f"Drew {arguments.output}.", file=sys.stderr)
    return 0
