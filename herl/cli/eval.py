"""Score a trained policy on the stock environment, in episodes that no run has seen.

examples:
  herl eval runs/x
  herl eval runs/x --episodes 200 --seed 7 --json
"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from herl.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="RUN", help="a run folder or a policy.pt")
    parser.add_argument("--episodes", type=int, default=100, metavar="N", help="default: 100")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="picks the episodes; default: 0")
    parser.add_argument("--workers", type=int, default=0, metavar="N", help="processes that simulate")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    require(arguments.episodes > 0, "--episodes must be at least 1.")
    require(arguments.seed >= 0, "--seed must be 0 or more.")
    import torch

    from herl.cli.loading import open_run
    from herl.scoring import describe_score, score_on_stock
    from herl.seeds import episode_seeds

    torch.set_num_threads(1)
    seeds = episode_seeds(arguments.seed, "scoring", arguments.episodes)
    with redirect_stdout(sys.stderr):
        policy, description = open_run(arguments.path)
        summary = score_on_stock(policy, description, seeds, arguments.workers) | {"seed": arguments.seed}
    print(json.dumps(summary) if arguments.json else describe_score(summary))
    return 0
