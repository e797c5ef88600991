"""Kill a run with SIGKILL again and again, and compare its end with that of a run left alone.

    python experiments/kill_and_resume.py

Every third kill waits for a checkpoint to be half written. The others come at a random moment.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from study import HERL, write_result

from herl.runs.progress import read_progress

KILLS = 30
RUN = (
    *("env=fetch_reach", "env.reduced_physics=true", "cores=1", "stop_at_success=null", "total_steps=12000"),
    *("learning.updates_per_step=0.25", "evaluation.every=200", "evaluation.episodes=1"),
    *("evaluation.final_episodes=4", "checkpoints.every_seconds=0", "selector=cher"),
)


def start(folder: Path) -> subprocess.Popen:
    """Start or resume, and return once training is under way."""
    arguments = [f"resume={folder}"] if (folder / "run.json").exists() else [*RUN, f"run_dir={folder}"]
    process = subprocess.Popen([*HERL, "train", *arguments], stdout=subprocess.PIPE, text=True)
    if not any(line.startswith("Training on") for line in process.stdout):
        sys.exit("The run did not start.")
    return process


def finish(folder: Path) -> tuple[list, dict]:
    process = start(folder)
    process.communicate()
    if process.returncode:
        sys.exit("The run did not finish.")
    curve = [(row["env_steps"], row["updates"], row["eval_return"]) for row in read_progress(folder)]
    return curve, torch.load(folder / "policy.pt", weights_only=True)["weights"]


def main(scratch: Path) -> bool:
    chance, folder, killed, during_a_save = random.Random(0), scratch / "killed", 0, 0

    def saving() -> bool:
        return any(folder.glob("checkpoint/.*.tmp.*"))

    for kill in range(KILLS):
        process = start(folder)
        time.sleep(0 if kill % 3 == 2 else chance.uniform(0, 0.8))
        while kill % 3 == 2 and not saving() and process.poll() is None:
            time.sleep(0.0005)
        process.kill()
        killed += process.wait() < 0
        during_a_save += saving()
    (curve, weights), (wanted_curve, wanted_weights) = finish(folder), finish(scratch / "alone")
    result = {
        "kills": killed,
        "during_a_save": during_a_save,
        "same_curve": curve == wanted_curve,
        "same_policy": all(torch.equal(weights[name], value) for name, value in wanted_weights.items()),
    }
    write_result("kill_and_resume", result)
    print(result)
    return killed == KILLS and during_a_save > 0 and result["same_curve"] and result["same_policy"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        sys.exit(0 if main(Path(path)) else 1)
