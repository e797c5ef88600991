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
from pathlib import Path
from unittest.mock import patch

from study import measure, train_as_command, write_result

ROOT = Path(__file__).parent.parent
PRESETS = ("fetch_reach", "fetch_push", "fetch_pick_and_place")
SCORED_EPISODES = 200


def check_out(commit: str, folder: Path) -> Path:
    folder.mkdir()
    subprocess.run(["git", "archive", f"--output={folder / 'code.tar'}", commit], cwd=ROOT, check=True)
    shutil.unpack_archive(folder / "code.tar", folder)
    return folder


def first_run(code: Path, folder: Path, seed: int) -> float:
    """Seconds for FetchReach with no bytecode at all. That is the only cache that a run leaves."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, PYTHONPYCACHEPREFIX=cache):
        return measure(folder, [f"seed={seed}"], train=partial(train_as_command, code=code))["seconds"]


def main(commits: list[str], seeds: list[int], runs: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        codes = {"now": ROOT} | {commit: check_out(commit, Path(scratch, commit)) for commit in commits}
        for code in codes.values():
            compileall.compile_dir(code / "herl", quiet=1)
        first = first_run(ROOT, runs / "first", seeds[0])
        results: dict = {preset: {name: {} for name in codes} for preset in PRESETS}
        for seed in seeds:
            for preset in PRESETS:
                for name, code in codes.items():
                    results[preset][name][seed] = measure(
                        runs / preset / name / str(seed),
                        [f"env={preset}", f"seed={seed}"],
                        SCORED_EPISODES,
                        partial(train_as_command, code=code),
                    )

    def median(preset: str, name: str) -> float:
        return statistics.median(run["seconds"] for run in results[preset][name].values())

    sooner = {
        commit: {preset: round(median(preset, commit) / median(preset, "now"), 2) for preset in PRESETS}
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
