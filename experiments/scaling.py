"""Steps a second of the same short runs on more and more cores, and on a GPU if there is one.

    python experiments/scaling.py

Run it on an idle machine. The start and the first third of each run are left out of its rate.
The cases that are not named keep their figures.
"""

import argparse
import hashlib
import json
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import torch
from study import RESULTS, write_result

import herl
from herl.core.machine import available_cores
from herl.training.callbacks import Run

COMMON = "stop_at_success=null evaluation.every=1000000 evaluation.episodes=1 evaluation.final_episodes=1"
BLOCK = "env=hand_block goals=partway replay.shaping=40 env.strictness=1"
"""The table of speeds in the manual is for Block on this dense reward."""
CASES = {
    "Push": "env=fetch_push total_steps=9600",
    "Block": f"{BLOCK} total_steps=25600 agent.hidden=[192,192,192]",
    "Block, wide": f"{BLOCK} total_steps=19200 agent.hidden=[512,512,512] learning.batch_size=1024",
    "Push by camera": "env=fetch_push_camera total_steps=9600",
}


class Stopwatch(herl.Callback):
    """The steps, seconds and seconds of each phase after every step of training."""

    def __init__(self) -> None:
        self.readings: list[dict[str, float]] = []

    def on_step(self, run: Run) -> None:
        if run.status == "running":
            self.readings.append({"steps": run.steps, "seconds": run.clock.seconds, **run.clock.phases})


def measure(overrides: list[str]) -> dict:
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(None):
        herl.train(overrides=overrides, run_dir=Path(scratch, "run"), callbacks=[stopwatch])
        weights = herl.load_policy(Path(scratch, "run")).network.state_dict().values()
    last = stopwatch.readings[-1]
    first = next(
        each for each in stopwatch.readings if "learning" in each and each["steps"] > last["steps"] / 3
    )
    spent = {name: last[name] - first[name] for name in first}
    steps, seconds = spent.pop("steps"), spent.pop("seconds")
    return {
        "steps_per_second": round(steps / seconds),
        **{f"{phase}_microseconds": round(1e6 * each / steps, 1) for phase, each in spent.items()},
        "policy": hashlib.sha256(b"".join(each.numpy().tobytes() for each in weights)).hexdigest()[:8],
    }


def main(cases: list[str], counts: list[int]) -> None:
    settings = [f"cores={count} device=cpu" for count in counts]
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    settings += [f"cores={counts[-1]} device=cuda agent.compiled={each}" for each in ("false", "true") if gpu]
    results = json.loads((RESULTS / "scaling.json").read_text())["runs"]
    for case in cases:
        results[case] = {}
        for setting in settings:
            results[case][setting] = measure(f"{COMMON} {CASES[case]} {setting}".split())
            print(case, setting, results[case][setting], flush=True)
        write_result("scaling", {"gpu": gpu, "runs": results})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count <= available_cores()]
    parser.add_argument("--cores", nargs="+", type=int, default=counts)
    arguments = parser.parse_args()
    main(arguments.cases, arguments.cores)
