"""Score a trained policy on the environment that it was trained on, in episodes that no run has seen.

examples:
  herl eval runs/x --episodes 200 --seed 7 --json
  herl eval runs/x --episodes 200 --report out
  herl eval runs/x --replay 81234 --video out.mp4
  herl eval runs/x env.kwargs.max_episode_steps=100
  herl eval runs/x perturb.action_delay=1 perturb.observation_noise=0.005
"""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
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
    add("--report", type=Path, metavar="DIR", help="write a page that shows why it fails, and episodes.csv")
    add("--replay", type=int, action="append", metavar="SEED", help="play this episode; may be repeated")
    add("--video", type=Path, metavar="FILE", help="write a video of the first episodes, as .mp4 or .gif")
    add("--video-episodes", type=int, default=3, metavar="N", help="default: 3")
    add("--watch", action="store_true", help="play the episodes in a window first")


def run(arguments: argparse.Namespace) -> int:
    require(min(arguments.episodes, arguments.video_episodes) > 0, "Ask for at least 1 episode.")
    from herl.api.evaluate import evaluate, open_env, open_policy, read_perturbations, scoring_seeds
    from herl.evaluation import video
    from herl.evaluation.diagnosis import explain_failures
    from herl.evaluation.report import write_report
    from herl.evaluation.summary import describe_score, summarize

    seeds = scoring_seeds(arguments.episodes, arguments.seed, arguments.replay)
    if arguments.report:
        arguments.report.mkdir(parents=True, exist_ok=True)
    perturb = read_perturbations(arguments.overrides)
    with output_to_stderr():
        policy = open_policy(arguments.path)
        description = open_env(policy, None, arguments.overrides)
        film = partial(video.write_video, policy, description, perturb=perturb)
        if arguments.video:
            film(seeds[: arguments.video_episodes], arguments.video)
            print(f"Wrote {arguments.video}.")
        if arguments.watch:
            video.watch(policy, description, seeds, perturb)
        score = evaluate(policy, description, seeds, arguments.workers, perturb)
        summary = summarize(score, description, perturb) | {"seed": arguments.seed}
        if arguments.report:
            write_report(arguments.report, str(arguments.path), describe_score(summary), score.outcomes, film)
            print(f"Wrote {arguments.report / 'index.html'}.")
    if arguments.json:
        print(json.dumps(summary))
    else:
        print(describe_score(summary), *explain_failures(score.outcomes), sep="\n")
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
