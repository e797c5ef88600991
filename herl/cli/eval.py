"""Score a trained policy on the environment that it was trained on, in episodes that no run has seen.

examples:
  herl eval runs/x --episodes 200 --seed 7 --json
  herl eval runs/x --video out.mp4
  herl eval runs/x env.kwargs.max_episode_steps=100
  herl eval runs/x perturb.action_delay=1 perturb.observation_noise=0.005
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from herl.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN", help="a run folder or a policy.pt")
    add("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="of env, arm, task and perturb")
    add("--episodes", type=int, default=100, metavar="N", help="default: 100")
    add("--seed", type=int, default=0, metavar="N", help="picks the episodes; default: 0")
    add("--workers", type=int, default=0, metavar="N", help="processes that simulate; default: none")
    add("--json", action="store_true", help="print one JSON object")
    add("--video", type=Path, metavar="FILE", help="write a video of the first episodes, as .mp4 or .gif")
    add("--video-episodes", type=int, default=3, metavar="N", help="default: 3")
    add("--watch", action="store_true", help="play the episodes in a window first")


def run(arguments: argparse.Namespace) -> int:
    require(min(arguments.episodes, arguments.video_episodes) > 0, "Ask for at least 1 episode.")
    require(arguments.seed >= 0, "--seed must be 0 or more.")
    from herl.api.evaluate import evaluate, open_env, open_policy, read_perturbations
    from herl.core.seeds import episode_seeds
    from herl.evaluation import video
    from herl.evaluation.summary import describe_score, summarize

    seeds = episode_seeds(arguments.seed, "scoring", arguments.episodes)
    perturb = read_perturbations(arguments.overrides)
    with output_to_stderr():
        policy = open_policy(arguments.path)
        description = open_env(policy, None, arguments.overrides)
        if arguments.video:
            filmed = seeds[: arguments.video_episodes]
            video.write_video(policy, description, filmed, arguments.video, perturb)
            print(f"Wrote {arguments.video}.")
        if arguments.watch:
            video.watch(policy, description, seeds, perturb)
        score = evaluate(policy, description, arguments.episodes, arguments.seed, arguments.workers, perturb)
    summary = summarize(score, description, perturb) | {"seed": arguments.seed}
    print(json.dumps(summary) if arguments.json else describe_score(summary))
    return 0


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keep what environments print out of the result, in worker processes too."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
