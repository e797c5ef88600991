"""Environment steps a second: stock Gymnasium, MuJoCo alone, and herl's direct back end.

    python experiments/stepping_speed.py

Run it on an idle machine. Every way of stepping gets the same seeds and actions, and all but the reduced ones
simulate the same contacts. Resets are included. Each figure is the best of several interleaved rounds.
"""

import argparse
import json
from contextlib import closing
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import mujoco
import numpy as np

from herl.core import machine
from herl.envs import describe, make_vector_env

TASKS = (
    "FetchReach-v4",
    "FetchPush-v4",
    "FetchPickAndPlace-v4",
    "FetchSlide-v4",
    "HandReach-v3",
    "HandManipulateBlockRotateXYZ-v1",
    "HandManipulateEggFull-v1",
)


def stock_seconds(description, actions):
    """Seconds for a stock episode per column of actions [T, N, A], and their part inside mj_step."""
    physics, mj_step = 0.0, mujoco.mj_step

    def timed_step(*args, **kwargs):
        nonlocal physics
        start = perf_counter()
        mj_step(*args, **kwargs)
        physics += perf_counter() - start

    with closing(description.blueprint.make()) as env, patch.object(mujoco, "mj_step", timed_step):
        start = perf_counter()
        for seed in range(actions.shape[1]):
            mujoco.mj_resetData(env.unwrapped.model, env.unwrapped.data)
            env.reset(seed=seed)
            for action in actions[:, seed]:
                env.step(action)
        return perf_counter() - start, physics


def direct_seconds(description, actions, **options):
    """The same episodes on the direct back end, whose last step includes the resets."""
    with closing(make_vector_env(description, actions.shape[1], backend="direct", **options)) as envs:
        envs.reset(range(envs.num_envs))
        start = perf_counter()
        for row in actions:
            envs.send(row)
            envs.receive()
        return perf_counter() - start


def measure(id, fetch_envs, rounds):
    description, is_fetch = describe(id), id.startswith("Fetch")
    spec = description.spec
    # A step of the Hand costs more, and its episodes are longer.
    shape = (spec.max_episode_steps, fetch_envs if is_fetch else fetch_envs // 2, spec.action_size)
    actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    ways = {"direct_one_core": {"workers": 0}, "direct_two_cores": {"workers": 1}}
    if is_fetch:
        ways |= {
            name.replace("direct", "reduced"): way | {"reduced_physics": True} for name, way in ways.items()
        }
    seconds = []
    for _ in range(rounds):
        direct = [direct_seconds(description, actions, **way) for way in ways.values()]
        seconds.append([*stock_seconds(description, actions), *direct])
    speeds = (shape[0] * shape[1] / np.min(seconds, axis=0)).round().astype(int).tolist()
    return {"envs": shape[1], **dict(zip(["gymnasium", "physics_alone", *ways], speeds, strict=True))}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--envs", type=int, default=16, help="for Fetch; the Hand gets half as many")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).parent / "results" / "stepping_speed.json"
    )
    arguments = parser.parse_args()

    speeds = {}
    for id in arguments.tasks:
        speeds[id] = row = measure(id, arguments.envs, arguments.rounds)
        share, gain = (
            row["direct_one_core"] / row["physics_alone"],
            row["direct_two_cores"] / row["direct_one_core"],
        )
        print(
            f"{id}: {share:.0%} of physics alone, {gain:.2f} times from the second core\n  {row}", flush=True
        )
    result = {"steps_per_second": speeds, "versions": machine.versions(), "hardware": machine.hardware()}
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    main()
