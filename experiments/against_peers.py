"""herl beside Stable-Baselines3 and SBX on the same machine: at equal settings, and recipe against recipe.

    pip install ".[dev,peers]"
    python experiments/against_release.py && python experiments/against_peers.py

Run it on an idle machine. It takes herl's times from the first script's result, and writes
`results/against_peers.json`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

import mujoco
import numpy as np
from study import RESULTS, measure, write_result

from herl.core import machine
from herl.envs import describe
from herl.runs.progress import read_progress

ZOO = {"fetch_push": ("FetchPush-v4", 197_000), "fetch_pick_and_place": ("FetchPickAndPlace-v4", 231_000)}
"""Steps to 90% success in the logs that the RL Zoo publishes with its trained TQC + HER agents."""
EQUAL = {
    "defaults": {"hidden": [128, 128, 128], "batch_size": 256, "updates_per_step": 0.5},
    "few_updates": {"hidden": [64, 64, 64], "batch_size": 256, "updates_per_step": 0.125},
}
"""The settings that decide the work in a step."""
SECONDS = 8


def peer(**request: object) -> dict:
    begun = perf_counter()
    command = [sys.executable, Path(__file__).with_name("peer.py"), json.dumps(request)]
    output = subprocess.run(command, capture_output=True, check=True)
    return json.loads(output.stdout.splitlines()[-1]) | {"seconds": round(perf_counter() - begun, 1)}


def peer_speed(threads: set[int], **request: object) -> float:
    """Steps a second with the best of these numbers of torch's threads."""
    speeds = [peer(threads=count, seconds=SECONDS, **request)["steps_per_second"] for count in threads]
    return round(max(speeds), 2)


def own_speed(hidden: list[int], batch_size: int, updates_per_step: float) -> int:
    """Plain DDPG + HER on stock physics. As in the peers' DDPG, each update includes the actor's."""
    overrides = [
        *(
            "env=custom",
            "recipe=plain",
            "env.id=FetchPush-v4",
            "env.num_envs=48",
            "goals=future",
            "inputs.goal=absolute",
        ),
        *("total_steps=14400", "evaluation.every=4800", "evaluation.episodes=1"),
        *("evaluation.final_episodes=1", "stop_at_success=null", "agent.policy_delay=1"),
        f"agent.hidden={hidden}",
        f"learning.batch_size={batch_size}",
        f"learning.updates_per_step={updates_per_step}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "run", overrides)
        first, *_, last = read_progress(Path(folder) / "run")
    return round((last["env_steps"] - first["env_steps"]) / (last["wall_seconds"] - first["wall_seconds"]))


def physics_limit(count: int = 48, steps: int = 100) -> int:
    """Steps a second if all cores did nothing but MuJoCo's own `mj_step` on the stock Push."""
    robot, random = describe("FetchPush-v4").make_robot(count, False), np.random.default_rng(0)
    cores, seconds = machine.available_cores(), 0.0

    def simulate(core: int) -> None:
        for data in robot.data[core::cores]:
            mujoco.mj_step(robot.model, data, robot.substeps)

    with ThreadPoolExecutor(cores) as pool:
        for step in range(steps):
            for index in range(count) if step % 50 == 0 else ():
                robot.reset(index, random)
            robot.observe()
            robot.control(random.uniform(-1, 1, (count, 4)))
            begun = perf_counter()
            list(pool.map(simulate, range(cores)))
            seconds += perf_counter() - begun
    return round(count * steps / seconds)


def main(reach: bool) -> None:
    threads = {1, min(4, machine.available_cores()), machine.available_cores()}
    equal = {}
    for name, settings in EQUAL.items():
        own, limit = own_speed(**settings), physics_limit()
        peers = {
            "stable_baselines3": peer_speed(
                threads, measure="ddpg_speed", library="stable_baselines3", **settings
            ),
            # JAX takes all cores by itself.
            "sbx": peer_speed({1}, measure="ddpg_speed", library="sbx", **settings),
        }
        ratios = {f"times_{library}": round(own / speed, 1) for library, speed in peers.items()}
        equal[name] = settings | {"herl": own, "physics_alone": limit} | peers | ratios
        print(name, equal[name], flush=True)

    runs = json.loads((RESULTS / "against_release.json").read_text())["runs"]
    zoo = {"fetch_reach": peer(measure="zoo_reach", seed=1, threads=1)} if reach else {}
    for preset, (env_id, steps) in ZOO.items():
        speed = peer_speed(threads, measure="zoo_speed", env_id=env_id)
        zoo[preset] = {"steps_per_second": speed, "seconds": round(steps / speed), "extrapolated": True}
    for preset, found in zoo.items():
        own_seconds = statistics.median(run["seconds"] for run in runs[preset]["now"].values())
        found["times_sooner"] = float(f"{found['seconds'] / own_seconds:.2g}")
    print(zoo)
    packages = ("stable-baselines3", "sb3-contrib", "sbx-rl", "jax")
    write_result("against_peers", {"equal_settings": equal, "zoo": zoo}, *packages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--reach", action="store_true", help="also train the Zoo's FetchReach, for minutes")
    main(parser.parse_args().reach)
