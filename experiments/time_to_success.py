"""herl's wall-clock time to a successful policy, beside Stable-Baselines3 on the same machine.

    pip install ".[peers]"
    python experiments/time_to_success.py

Run it on an idle machine. It writes `results/time_to_success.json`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from time import perf_counter

from study import measure, run_study, write_result

from herl.core import machine
from herl.runs.progress import read_progress

HERE = Path(__file__).parent
ZOO_STEPS = {"FetchPush-v4": 197_000, "FetchPickAndPlace-v4": 231_000}
"""Steps to 90% success in the logs that the RL Zoo publishes with its trained TQC + HER agents."""
VARIANTS = {
    "push": "FetchPush-v4",
    "pick_and_place": "FetchPickAndPlace-v4",
    "push_without_knowledge": "FetchPush-v4",
}
EQUAL = {
    "push_preset": {"hidden": [64, 64, 64], "batch_size": 256, "updates_per_step": 0.125},
    "defaults": {"hidden": [128, 128, 128], "batch_size": 256, "updates_per_step": 0.5},
}
"""The settings that decide the work in a step."""


def peer(**request: object) -> dict:
    begun = perf_counter()
    output = subprocess.run(
        [sys.executable, HERE / "peer.py", json.dumps(request)], capture_output=True, check=True
    )
    return json.loads(output.stdout.splitlines()[-1]) | {"seconds": round(perf_counter() - begun, 1)}


def peer_speed(steps: int, **request: object) -> dict:
    """Steps a second with the number of threads that a short trial finds best."""
    counts = sorted({1, min(4, machine.available_cores()), machine.available_cores()})
    best = max(counts, key=lambda count: peer(threads=count, steps=steps // 8, **request)["steps_per_second"])
    speed = peer(threads=best, steps=steps, **request)["steps_per_second"]
    return {"threads": best, "steps_per_second": round(speed, 2)}


def engine_speed(folder: Path, equal: dict) -> dict:
    """Plain DDPG + HER on stock physics, so that the recipe plays no part."""
    other = peer_speed(
        round(375 / equal["updates_per_step"]), measure="ddpg_speed", env_id="FetchPush-v4", **equal
    )
    overrides = [
        *("env=custom", "env.id=FetchPush-v4", "env.num_envs=48", "goals=future", "inputs.goal=absolute"),
        *(
            "total_steps=19200",
            "evaluation.every=4800",
            "evaluation.episodes=1",
            "evaluation.final_episodes=1",
        ),
        f"agent.hidden={equal['hidden']}",
        f"learning.batch_size={equal['batch_size']}",
        f"learning.updates_per_step={equal['updates_per_step']}",
    ]
    measure(folder, overrides)
    first, *_, last = read_progress(folder)
    own = (last["env_steps"] - first["env_steps"]) / (last["wall_seconds"] - first["wall_seconds"])
    return equal | {"peer": other, "herl": round(own), "ratio": round(own / other["steps_per_second"], 1)}


def main(runs: Path) -> None:
    own = run_study(HERE / "studies" / "presets.yaml", runs)
    zoo = {env_id: peer_speed(200, measure="zoo_speed", env_id=env_id) for env_id in ZOO_STEPS}
    for env_id, found in zoo.items():
        found["extrapolated_seconds"] = round(ZOO_STEPS[env_id] / found["steps_per_second"])
    zoo_reach = {1: peer(measure="zoo_reach", seed=1, threads=1)}
    engine = {name: engine_speed(runs / "engine" / name, equal) for name, equal in EQUAL.items()}

    def median(results: dict) -> float:
        return statistics.median(run["seconds"] for run in results.values())

    sooner = {
        name: round(zoo[env_id]["extrapolated_seconds"] / median(own[name]))
        for name, env_id in VARIANTS.items()
    }
    sooner["reach"] = round(median(zoo_reach) / median(own["reach"]), 1)
    result = {
        "times_sooner": sooner,
        "herl": own,
        "zoo": zoo,
        "zoo_reach": zoo_reach,
        "equal_settings": engine,
    }
    write_result("time_to_success", result, "stable-baselines3", "sb3-contrib")
    print(json.dumps({key: value for key, value in result.items() if key != "herl"}, indent=2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=Path, default=Path("runs/studies"), help="where the runs are kept")
    main(parser.parse_args().runs)
