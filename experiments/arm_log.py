"""Learn to reach from the LeRobot log of a simulated SO-101 that only wanders.

    python experiments/arm_files.py FOLDER
    python experiments/arm_log.py FOLDER

The logs are in degrees, and hold no goal, reward or tool position. Each policy then plays fresh episodes
of `arm.task=reach`. Finished runs are skipped.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import gymnasium
import numpy as np
import pyarrow as pa
from arm_files import FILES
from pyarrow import parquet
from study import measure, write_result

import herl

SEEDS, EPISODES, STEPS, RATE = (3101, 3102), 200, 300, 30
STYLES = {"near home": 0.6, "far": 1.2}
"""How many radians from home each joint may wander."""


def wander(env: gymnasium.Env, radius: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Joints and targets [STEPS, A]. The targets glide from one random pose to the next."""
    random, space = np.random.default_rng(seed), env.action_space
    home = joints = env.reset(seed=seed)[0]["observation"]
    times = np.cumsum([0, *random.integers(15, 45, STEPS // 15)])
    poses = np.vstack([home, home + random.uniform(-radius, radius, (len(times) - 1, len(home)))])
    targets = np.transpose([np.interp(range(STEPS), times, each) for each in poses.T])
    states, targets = [], targets.clip(space.low, space.high)
    for target in targets:
        states.append(joints)
        joints = env.unwrapped.step(target)[0]["observation"]
    return np.array(states), targets


def write_log(folder: Path, file: Path, radius: float, seed: int) -> None:
    """A dataset in the layout of LeRobot 3. Its gripper goes from 0, closed, to 100."""
    env = gymnasium.make("herl.envs:Arm-v0", file=file, task="reach")
    facts = env.unwrapped.scene.interface
    episodes = [wander(env, radius, 1000 * seed + number) for number in range(EPISODES)]
    columns = {"episode_index": np.arange(EPISODES).repeat(STEPS), "frame_index": [*range(STEPS)] * EPISODES}
    for name, values in zip(("observation.state", "action"), np.concatenate(episodes, axis=1), strict=True):
        gripper = np.interp(values[:, -1], facts["gripper"], [0, 100])
        columns[name] = list(np.column_stack([np.degrees(values[:, :-1]), gripper]).astype(np.float32))
    joints = {"dtype": "float32", "shape": [6], "names": [f"{name}.pos" for name in facts["action"]]}
    features = {"observation.state": joints, "action": joints}
    for part in "data/chunk-000", "meta":
        (folder / part).mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), folder / "data/chunk-000/file-000.parquet")
    info = {"codebase_version": "v3.0", "fps": RATE, "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))


def run_all(file: Path, runs: Path) -> dict:
    results: dict = {}
    for style, seed in product(STYLES, SEEDS):
        log, run = (runs / f"{style.replace(' ', '_')}_{seed}" / name for name in ("log", "run"))
        if not (log / "meta/info.json").exists():
            write_log(log, file, STYLES[style], seed)
        arm = ["env=arm", f"arm.file={file}", "arm.task=reach"]
        result = measure(run, [*arm, f"dataset={log}", "columns.unit=degrees", f"seed={seed}"])
        score = herl.evaluate(run, episodes=200, seed=seed)
        results.setdefault(style, {})[seed] = result | {"success": score.success_rate}
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/arm_log"))
    arguments = parser.parse_args()
    model = arguments.folder.absolute() / FILES["SO-101, Menagerie"]
    write_result("arm_log", {"runs": run_all(model, arguments.runs.absolute())})
