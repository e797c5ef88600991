"""The presets' time to a working policy, in turns with that of earlier commits.

    python experiments/against_release.py

Run it in a clone, on an idle machine. It writes `results/against_release.json`.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

from study import measure, train_as_command, write_result
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ROOT = Path(__file__).parent.parent
PRESETS = ("fetch_reach", "fetch_push", "fetch_pick_and_place")
SCORED_EPISODES = 200
EQUAL_WORK = """
env=custom env.id=experiments.suite:ArmPush-v0 recipe=plain sampler=prioritized agent.hidden=[64,64,64]
replay.n_step=3 learning.updates_per_step=1 total_steps=12000 stop_at_success=null evaluation.every=12000
evaluation.episodes=1 evaluation.final_episodes=1
"""
"""A user's own MuJoCo arm through Gymnasium, for a fixed number of steps and updates."""
COMMANDS = {preset: f"env={preset}" for preset in PRESETS} | {"equal_work": EQUAL_WORK}


def check_out(commit: str, folder: Path) -> Path:
    folder.mkdir()
    subprocess.run(["git", "archive", f"--output={folder / 'code.tar'}", commit], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "code.tar", folder)
    return folder


def first_run(code: Path, folder: Path, seed: int) -> float:
    """Seconds for FetchReach with no bytecode at all. That is the only cache that a run leaves."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, PYTHONPYCACHEPREFIX=cache):
        return measure(folder, [f"seed={seed}"], train=partial(train_as_command, code=code))["seconds"]


def phases(folder: Path) -> dict[str, float]:
    """The seconds that the run has logged for each phase. Learning runs beside the others."""
    events = EventAccumulator(str(folder)).Reload()
    tags = [tag for tag in events.Tags()["scalars"] if tag.startswith("time/") and tag.endswith("_seconds")]
    return {tag.removeprefix("time/"): round(events.Scalars(tag)[-1].value, 2) for tag in tags}


def main(commits: list[str], seeds: list[int], runs: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        codes = {"now": ROOT} | {commit: check_out(commit, Path(scratch, commit)) for commit in commits}
        for code in codes.values():
            compileall.compile_dir(code / "herl", quiet=1)
        first = first_run(ROOT, runs / "first", seeds[0])
        results: dict = {case: {name: {} for name in codes} for case in COMMANDS}
        for seed, case, name in product(seeds, COMMANDS, codes):
            folder, overrides = runs / case / name / str(seed), [*COMMANDS[case].split(), f"seed={seed}"]
            train, episodes = partial(train_as_command, code=codes[name]), SCORED_EPISODES * (case in PRESETS)
            results[case][name][seed] = measure(folder, overrides, episodes, train) | phases(folder)

    def median(preset: str, name: str) -> float:
        return statistics.median(run["seconds"] for run in results[preset][name].values())

    sooner = {
        commit: {preset: round(median(preset, commit) / median(preset, "now"), 2) for preset in COMMANDS}
        for commit in commits
    }
    write_result("against_release", {"times_sooner": sooner, "first_run_seconds": first, "runs": results})
    print(sooner, first)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--commits", nargs="+", default=["4ba5874"], help="by default, the last release")
    parser.add_argument("--seeds", type=int, nargs="+", default=[321, 322, 323, 324, 325])
    parser.add_argument("--runs", type=Path, default=Path("runs/studies/against_release"))
    arguments = parser.parse_args()
    main(arguments.commits, arguments.seeds, arguments.runs.absolute())
