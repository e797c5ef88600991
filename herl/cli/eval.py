"""Score a trained policy on the stock environment, in episodes that no run has seen.

examples:
  herl eval runs/x --episodes 200 --seed 7 --json
  herl eval runs/x --video out.mp4
  herl eval runs/x env.kwargs.max_episode_steps=100
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from herl.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN", help="a run folder or a policy.pt")
    add("overrides", nargs="*", default=[], metavar="env.kwargs.KEY=VALUE", help="on top of the run's own")
    add("--episodes", type=int, default=100, metavar="N", help="default: 100")
    add("--seed", type=int, default=0, metavar="N", help="picks the episodes; default: 0")
    add("--workers", type=int, default=0, metavar="N", help="processes that simulate; default: none")
    add("--json", action="store_true", help="print one JSON object")
    add("--video", type=Path, metavar="FILE", help="film the first episodes, as .mp4 or .gif")
    add("--video-episodes", type=int, default=3, metavar="N", help="default: 3")
    add("--watch", action="store_true", help="play the episodes in a window first")


def run(arguments: argparse.Namespace) -> int:
    require(min(arguments.episodes, arguments.video_episodes) > 0, "Ask for at least 1 episode.")
    require(arguments.seed >= 0, "--seed must be 0 or more.")
    env_kwargs = _env_kwargs(arguments.overrides)
    import torch

    from herl.api.load import open_run
    from herl.core.seeds import episode_seeds
    from herl.evaluation import video
    from herl.evaluation.summary import describe_score, score_on_stock

    torch.set_num_threads(1)
    seeds = episode_seeds(arguments.seed, "scoring", arguments.episodes)
    with _output_to_stderr():
        policy, description = open_run(arguments.path, env_kwargs)
        if arguments.video:
            video.film(policy, description, seeds[: arguments.video_episodes], arguments.video.expanduser())
            print(f"Filmed {arguments.video}.")
        if arguments.watch:
            video.watch(policy, description, seeds)
        summary = score_on_stock(policy, description, seeds, arguments.workers) | {"seed": arguments.seed}
    print(json.dumps(summary) if arguments.json else describe_score(summary))
    return 0


def _env_kwargs(overrides: Sequence[str]) -> dict[str, Any]:
    from omegaconf import OmegaConf

    from herl.config.compose import short_errors, to_plain

    overrides = [override.lstrip("+") for override in overrides]
    for override in overrides:
        require(
            override.startswith("env.kwargs.") and "=" in override,
            f"'{override}' is not an argument of the environment. Write env.kwargs.KEY=VALUE.",
        )
    with short_errors():
        return to_plain(OmegaConf.from_dotlist([each.removeprefix("env.kwargs.") for each in overrides]))


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep what environments print out of the result, in worker processes too."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
