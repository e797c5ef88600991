"""How the time and memory of reading, checking and storing a log grow with its rows and its episodes.

OMP_NUM_THREADS=1 python experiments/log_scaling.py
"""

import json
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from herl.core import machine
from herl.datasets.describing import describe_log
from herl.datasets.fitting import fit_log
from herl.datasets.reading import read_log
from herl.envs import TaskOverrides
from herl.replay import ReplayBuffer

SIZES = {"base": (300, 100), "10x rows": (300, 1000), "10x both": (3000, 100), "10x episodes": (3000, 10)}


def load(file):
    log, task = read_log(str(file)), TaskOverrides(achieved_goal_indices=[0, 1, 2])
    description = describe_log(log, task)
    return description.task, fit_log(log, description, task)


def measure(file, episodes, steps):
    actions = np.random.default_rng(0).uniform(-1, 1, (episodes, steps, 12)).astype(np.float32)
    states, ends = actions.cumsum(1).reshape(-1, 12), steps * np.arange(1, episodes + 1)
    np.savez(file, observations=states, actions=actions[..., :6].reshape(-1, 6), episode_ends=ends)
    tracemalloc.start()
    load(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    begun = time.process_time()
    task, fitted = load(file)
    read = time.process_time()
    ReplayBuffer(episodes * steps, task).add_episodes(fitted)
    seconds = {"reading": read - begun, "storing": time.process_time() - read}
    return seconds | {"reading's peak memory / data": peak / file.stat().st_size}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cases = {name: measure(Path(folder, "log.npz"), *size) for name, size in SIZES.items()}
    for case in cases.values():
        case |= {f"{part} / base": case[part] / cases["base"][part] for part in ("reading", "storing")}
    rounded = {name: {key: round(each, 3) for key, each in case.items()} for name, case in cases.items()}
    result = {"episodes and steps": SIZES, "cpu seconds and ratios": rounded}
    text = json.dumps(result | {"versions": machine.versions(), "hardware": machine.hardware()}, indent=2)
    (Path(__file__).parent / "results/log_scaling.json").write_text(text + "\n")
    print(rounded)
