"""Score runs' policies in torch and, exported, in onnxruntime alone, on the same episodes.

    python experiments/exported_policies.py runs/studies/{cameras,images_discrete}/*/301

It takes policies without a memory, and writes `results/exported_policies.json`.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
from study import HERL, write_result

import herl
from herl.api.plan import describe_env
from herl.config.stored import read_config

EPISODES, FIRST_SEED = 50, 10**6
TYPES = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(uint8)": np.uint8}


def exported(run: Path) -> Callable[[dict], np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*HERL, "export", run, "-o", f"{folder}/policy.onnx"], check=True)
        session = onnxruntime.InferenceSession(f"{folder}/policy.onnx")
    types = {each.name: TYPES[each.type] for each in session.get_inputs()}
    return lambda seen: session.run(None, {key: np.array([seen[key]], types[key]) for key in types})[0][0]


def succeeds(act: Callable[[dict], np.ndarray], env: gymnasium.Env, seed: int) -> bool:
    observation, terminated, truncated = env.reset(seed=seed)[0], False, False
    while not (terminated or truncated):
        observation, _, terminated, truncated, info = env.step(act(observation))
    return bool(info["is_success"])


def compare(run: Path) -> dict:
    env, seeds = describe_env(read_config(run)).blueprint.make(), range(FIRST_SEED, FIRST_SEED + EPISODES)
    policies = {"torch": herl.load_policy(run), "onnxruntime": exported(run)}
    rates = {
        name: sum(succeeds(act, env, seed) for seed in seeds) / EPISODES for name, act in policies.items()
    }
    print(run, rates, flush=True)
    return rates


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, nargs="+")
    results = {"/".join(run.parts[-2:]): compare(run) for run in parser.parse_args().runs}
    write_result("exported_policies", {"episodes": EPISODES, "runs": results}, "onnxruntime")
