"""Score a picking policy through the runner, on a simulated SO-101 with LeRobot's interface.

    pip install ./runner
    python experiments/arm_files.py FOLDER
    python experiments/arm_runner.py FOLDER

The arm speaks degrees, with other zeros and directions than its file. Some readings come 0.15 s late, some
repeat the one before, and some are lost. The same episodes are then scored as `herl eval` scores them.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
from arm_files import FILES
from herl_runner import Runner
from study import HERL, SCORING_SEED, measure, write_result

import herl

sys.path.append(str(Path(__file__).parents[1]))
from examples.simulated_follower import SimulatedFollower

SEEDS, EPISODES = (3101, 3102), 200
CALIBRATION = {"offsets": {"shoulder_lift": -7.0, "wrist_roll": 90.0}, "signs": {"shoulder_pan": -1}}
FAULTS = {"no faults": 0, "one of each fault": 1, "five of each fault": 5}
"""For each episode of 90 steps."""


class Troubled(SimulatedFollower):
    def begin(self, seed: int, faults: int) -> np.ndarray:
        goal, self.reads = self.reset(seed), 0
        reads = np.random.default_rng(seed).permutation(range(2, 90))
        self.late, self.old, self.lost = np.split(reads[: 3 * faults], 3)
        self.sent = [self.targets]
        return goal

    def get_observation(self) -> dict:
        self.reads += 1
        if self.reads not in self.old:
            self.reading = super().get_observation()
        if self.reads in self.late:
            self.sleep(0.15)
        if self.reads in self.lost:
            raise ConnectionError("There is no status packet.")
        return self.reading

    def send_action(self, action: dict) -> dict:
        super().send_action(action)
        self.sent.append(self.targets)
        return action


def through_the_runner(run: Path, file: Path, seeds: list[int], faults: int) -> dict:
    robot, successes, steps, excesses = Troubled(file=file, **CALIBRATION), [], [], []
    for seed in seeds:
        goal, space = robot.begin(seed, faults), robot.env.action_space
        options = {"unit": "degrees", "object_pose": robot.object_pose, "clock": robot}
        Runner(run / "policy.onnx", robot, **options, **CALIBRATION).run(goal)
        robot.sleep(1 / robot.rate)
        successes.append(robot.info["is_success"])
        steps.append(np.abs(np.diff(robot.sent, axis=0)).max())
        excesses.append(np.maximum(space.low - robot.sent[1:], robot.sent[1:] - space.high).max())
    return {
        "success": float(np.mean(successes)),
        "largest_step_degrees": round(float(np.degrees(max(steps))), 2),
        "most_beyond_limits_degrees": round(float(np.degrees(max(0, *excesses))), 4),
    }


def run_all(file: Path, runs: Path) -> dict:
    results = {}
    for seed in SEEDS:
        run = runs / str(seed)
        measure(run, ["env=arm", f"arm.file={file}", "arm.task=pick_and_place", f"seed={seed}"])
        subprocess.run([*HERL, "export", run], check=True, stdout=subprocess.DEVNULL)
        score = herl.evaluate(run, episodes=EPISODES, seed=SCORING_SEED)
        seeds = [each.seed for each in score.outcomes]
        results[seed] = {"herl eval": score.success_rate}
        results[seed] |= {name: through_the_runner(run, file, seeds, FAULTS[name]) for name in FAULTS}
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/runner"))
    arguments = parser.parse_args()
    model = arguments.folder.absolute() / FILES["SO-101, Menagerie"]
    write_result("arm_runner", {"runs": run_all(model, arguments.runs.absolute())})
