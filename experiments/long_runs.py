"""What more budget gives: final success, and whether memory and speed hold up over a million steps.

    python experiments/long_runs.py

It continues copies of the runs that against_release.py made. It reads memory with Linux's `ps`.
"""

import argparse
import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from study import HERL, SCORING_SEED, score, write_result

from herl.runs.folder import CHECKPOINT_FILE
from herl.runs.progress import read_progress

BUDGETS = {"fetch_push": 48_000, "fetch_pick_and_place": 96_000}
RARE_EVALUATION = (
    "evaluation.every=96000",
    "cores=1",
    "stop_at_success=null",
    "evaluation.episodes=1",
    "evaluation.final_episodes=4",
)


def continued(source: Path, folder: Path, steps: int) -> float:
    """Success on 200 fresh stock episodes, after a copy of a run has gone on to `steps` steps."""
    if (scored := folder / "scored.json").exists():
        return json.loads(scored.read_text())["success_rate"]
    if not folder.exists():
        shutil.copytree(source, folder)
    arguments = [f"resume={folder}", f"total_steps={steps}", *RARE_EVALUATION]
    subprocess.run([*HERL, "train", *arguments], check=True, stdout=subprocess.DEVNULL)
    scored.write_text(json.dumps(score(folder, 200, SCORING_SEED + 1)))
    return json.loads(scored.read_text())["success_rate"]


def more_budget(runs: Path) -> None:
    result = {}
    with ThreadPoolExecutor(2) as pool:
        for name, steps in BUDGETS.items():
            sources = sorted((runs / "against_release" / name / "now").iterdir())
            result[name] = {
                each.name: pool.submit(continued, each, runs / "more_budget" / name / each.name, steps)
                for each in sources
            }
    success = {name: {seed: job.result() for seed, job in jobs.items()} for name, jobs in result.items()}
    write_result("more_budget", {"steps": BUDGETS, "success": success})
    print(success)


def resident_mebibytes(process: int) -> float:
    """Of a process and its children. Shared libraries count once for each, so this errs on the high side."""
    command = ["ps", "-o", "rss=", "--pid", str(process), "--ppid", str(process)]
    return sum(map(int, subprocess.check_output(command).split())) / 1024


def million_steps(runs: Path) -> None:
    folder = runs / "million_steps"
    shutil.rmtree(folder, ignore_errors=True)
    arguments = ["env=fetch_push", "seed=121", "total_steps=1e6", *RARE_EVALUATION]
    process = subprocess.Popen(
        [*HERL, "train", *arguments, f"run_dir={folder}"], stdout=subprocess.PIPE, text=True
    )
    memory = []
    for line in process.stdout:
        if line.startswith("step") and len(memory) < 10:
            # The first evaluation is followed by a checkpoint.
            time.sleep(2)
            memory.append(round(resident_mebibytes(process.pid)))
    process.wait()
    rows = read_progress(folder)[:10]
    seconds = [row["wall_seconds"] for row in rows]
    result = {
        "env_steps": [int(row["env_steps"]) for row in rows],
        "resident_mebibytes": memory,
        "steps_per_second": [None, *(round(96_000 / (b - a)) for a, b in pairwise(seconds))],
        "final_checkpoint_mebibytes": (folder / CHECKPOINT_FILE).stat().st_size // 2**20,
    }
    write_result("million_steps", result)
    print(result)


if __name__ == "__main__":
    parts = {"more_budget": more_budget, "million_steps": million_steps}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--runs", type=Path, default=Path("runs/studies"))
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        parts[part](options.runs)
