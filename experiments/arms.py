"""Train arms from their files alone, and score each policy beside the script.

    python experiments/arm_files.py FOLDER
    python experiments/arms.py FOLDER

Each run is `herl train env=arm arm.file=FILE arm.task=TASK seed=SEED cores=1`, timed from outside. Two run
side by side. The policy and the script then play the same fresh episodes of the Gymnasium environment.
Finished runs are skipped.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import gymnasium
import numpy as np
import torch
from arm_files import FILES
from study import SCORING_SEED, measure, write_result

import herl
from herl.agents.policy import Policy
from herl.api.evaluate import open_env, read_perturbations
from herl.core.seeds import episode_seeds
from herl.core.types import State
from herl.envs.perturbations import make_perturbed_env
from herl.evaluation.rollout import play
from herl.extensions.tool import ToolControl
from herl.recipe.script import script
from herl.tool import Tool

SEEDS, EPISODES = (2801, 2802), 200
SO_101, PICK, LATE = "SO-101, Menagerie", "arm.task=pick_and_place", "perturb.action_delay=[0,2]"
BRIEF = (PICK, "total_steps=30000", "stop_at_success=null", "evaluation.every=30000")
STUDIES = {
    "pick_and_place": (list(FILES)[::-1], [PICK]),
    "reach": (list(FILES), ["arm.task=reach"]),
    "push": ([SO_101, "SO-101, official", "Franka", "UR5e", "YAM", "ViperX"], ["arm.task=push"]),
    # The noise is in metres on the object's position, and in radians on the joints.
    "late, 5 mm": ([SO_101], [PICK, LATE, "perturb.observation_noise=0.005"]),
    "late, 7.5 mm": ([SO_101], [PICK, LATE, "perturb.observation_noise=0.0075"]),
    "no scripted starts, until solved": ([SO_101], [PICK, "exploration.script_share=0"]),
    "no scripted starts": ([SO_101], [*BRIEF, "exploration.script_share=0"]),
    "no advice": ([SO_101], [*BRIEF, "agent.cloning=0"]),
    "no script": ([SO_101], [*BRIEF, "exploration.script_share=0", "agent.cloning=0"]),
}


class TableTouches(gymnasium.Wrapper):
    """Reports whether a part of the arm touches the table at the end of a step."""

    def step(self, action):
        *outcome, info = self.env.step(action)
        model, contacts = self.unwrapped.model, self.unwrapped.data.contact
        pairs = [{model.geom(each).name for each in pair} for pair in contacts.geom[contacts.dist < 0]]
        touches = any("herl_table" in pair and "herl_object" not in pair for pair in pairs)
        return *outcome, info | {"touches_table": float(touches)}


class ScriptNetwork(torch.nn.Module):
    def __init__(self, tool: Tool) -> None:
        super().__init__()
        self.tool = tool

    def forward(self, observation, achieved, desired, hidden):
        action = script(self.tool, State(observation.numpy(), achieved.numpy(), desired.numpy()))
        return torch.tensor(action, dtype=torch.float32), hidden


def script_in_place_of(policy: Policy) -> Policy:
    control = policy.parts["tool"]
    assert isinstance(control, ToolControl)
    scripted = Policy(ScriptNetwork(control.tool), policy.spec)
    control.attach(scripted)
    return scripted


def assess(run: Path, perturbations: list[str], episodes: int = EPISODES) -> dict:
    policy = herl.load_policy(run)
    description, seeds = open_env(policy), episode_seeds(SCORING_SEED, "scoring", episodes)
    description = replace(description, blueprint=description.blueprint.with_wrapper(TableTouches))
    envs = make_perturbed_env(description, 25, read_perturbations(perturbations), "gymnasium", workers=0)
    with closing(envs):
        played = list(play(policy, envs, seeds))
        scripted = list(play(script_in_place_of(policy), envs, seeds, keep_observations=False))
    tool = policy.parts["tool"].tool
    joints = np.array([each.episode.states.observation[:, tool.joints] for each in played])
    targets = np.concatenate([joints[:, :1], [each.episode.action for each in played]], axis=1)
    # The gripper's target counts too. If it is in metres, it is far below the hinges' steps.
    steps, speeds = np.abs(np.diff(targets, axis=1)), np.abs(np.diff(joints, axis=1)) / tool.arm.seconds
    succeeded = np.array([each.statistics["success"] == 1 for each in played])
    last_half_second = speeds[succeeded, -round(0.5 / tool.arm.seconds) :].max(axis=2)
    return {
        "success": float(succeeded.mean()),
        "script_success": float(np.mean([each.statistics["success"] for each in scripted])),
        "return": round(float(np.mean([each.statistics["return"] for each in played])), 1),
        "script_return": round(float(np.mean([each.statistics["return"] for each in scripted])), 1),
        "largest_step_degrees": round(float(np.degrees(steps.max())), 2),
        "end_speed": round(float(np.median(last_half_second)), 4) if succeeded.any() else None,
        "episodes_touching_table": sum(each.statistics["info/touches_table"] > 0 for each in played),
    }


def run_one(folder: Path, overrides: list[str]) -> dict:
    torch.set_num_threads(1)
    try:
        result, scored = measure(folder, overrides), folder / "assessed.json"
    except SystemExit:
        # The command has printed why it refused the arm.
        return {"failed": True}
    if not scored.exists():
        scored.write_text(json.dumps(assess(folder, [each for each in overrides if "perturb." in each])))
        print(folder, scored.read_text(), flush=True)
    return result | json.loads(scored.read_text())


def run_all(models: Path, runs: Path) -> dict:
    jobs = {}
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for study, (arms, overrides) in STUDIES.items():
            for arm, seed in product(arms, SEEDS):
                folder = runs.joinpath(
                    *("".join(filter(str.isalnum, each)) for each in (study, arm, str(seed)))
                )
                command = [
                    "env=arm",
                    f"arm.file={models / FILES[arm]}",
                    *overrides,
                    f"seed={seed}",
                    "cores=1",
                ]
                jobs[study, arm, seed] = pool.submit(run_one, folder, command)
    results: dict = {}
    for (study, arm, seed), job in jobs.items():
        results.setdefault(study, {}).setdefault(arm, {})[seed] = job.result()
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/arms"))
    arguments = parser.parse_args()
    write_result("arms", {"runs": run_all(arguments.folder.absolute(), arguments.runs)})
