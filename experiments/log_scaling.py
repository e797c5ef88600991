"""How the time and memory of loading a log grow with its rows and its episodes. It needs Linux.

    python experiments/log_scaling.py

Each load has a fresh process. It reads and checks the log, and fills a replay buffer with it. The memory is
the rise of the resident set while reading and checking, as a multiple of the file's size.
"""

import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet
from study import write_result

from herl.datasets import LogSettings
from herl.datasets.describing import describe_log
from herl.datasets.fitting import fit_log
from herl.datasets.reading import read_log
from herl.envs import TaskOverrides
from herl.replay import ReplayBuffer

SIZES = {
    "base": (2000, 100),
    "10x rows": (2000, 1000),
    "10x episodes": (20_000, 10),
    "10x both": (20_000, 100),
}
"""Episodes, and the rows of each."""


def write(file: Path, episodes: int, rows: int) -> None:
    moves = np.random.default_rng(0).uniform(-1, 1, (episodes, rows, 24)).astype(np.float32)
    states, actions = moves.cumsum(1).reshape(-1, 24), moves[..., :6].reshape(-1, 6)
    arrays = {"observations": states, "actions": actions, "episode": np.arange(episodes).repeat(rows)}
    if file.suffix == ".npz":
        np.savez(file, **arrays)
    elif file.suffix == ".hdf5":
        with h5py.File(file, "w") as opened:
            opened.update(arrays)
    else:
        parts = {"obs": states, "action": actions}
        columns = {f"{name}_{at}": each for name in parts for at, each in enumerate(parts[name].T)}
        table = pa.table(columns | {"episode": arrays["episode"]})
        (csv.write_csv if file.suffix == ".csv" else parquet.write_table)(table, file)


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def load(file: Path) -> dict:
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, begun = resident("VmRSS"), time.process_time()
    log, task = read_log(str(file), LogSettings()), TaskOverrides(achieved_goal_indices=[0, 1, 2])
    description = describe_log(log, task)
    episodes = fit_log(log, description, task)
    memory = (resident("VmHWM") - before) / file.stat().st_size
    ReplayBuffer(log.rows, description.task).add_episodes(episodes)
    return {"cpu_seconds": round(time.process_time() - begun, 2), "memory_over_file": round(memory, 2)}


def measure(file: Path) -> dict:
    cases = {}
    for name, size in SIZES.items():
        write(file, *size)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            cases[name] = case = pool.submit(load, file).result()
        case["time_over_base"] = round(case["cpu_seconds"] / cases["base"]["cpu_seconds"], 1)
        print(file.suffix, name, case, flush=True)
    return cases


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = {kind: measure(Path(folder, f"log.{kind}")) for kind in ("npz", "hdf5", "parquet", "csv")}
    write_result("log_scaling", {"episodes_and_rows": SIZES, "formats": results})
