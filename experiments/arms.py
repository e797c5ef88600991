"""Train arms from their files alone, and score each policy beside the script.

    python experiments/arm_files.py FOLDER
    python experiments/arms.py FOLDER

Each run is `herl train env=arm arm.file=FILE arm.task=TASK seed=SEED`, timed from outside with the machine to
itself. The policy and the script then play the same fresh episodes of the Gymnasium environment. Finished
runs are skipped.
"""

import argparse
import json
from contextlib import closing
from dataclasses import replace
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
LATE_AND_NOISY = ["perturb.action_delay=[0,2]", "perturb.observation_noise=0.003"]
"""Three millimetres on the object's position, and as many milliradians on each joint."""
STUDIES = {
    "pick_and_place": (list(FILES), ["arm.task=pick_and_place"]),
    "push": (["SO-101, Menagerie", "SO-101, official", "Franka", "UR5e", "YAM", "ViperX"], ["arm.task=push"]),
    "reach": (list(FILES), ["arm.task=reach"]),
    "late_and_noisy": (["SO-101, Menagerie"], ["arm.task=pick_and_place", *LATE_AND_NOISY]),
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
        scripted = list(play(script_in_place_of(policy), envs, seeds, keep_transitions=False))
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
        "largest_step_degrees": round(float(np.degrees(steps.max())), 2),
        "end_speed": round(float(np.median(last_half_second)), 4),
        "episodes_touching_table": sum(each.statistics["info/touches_table"] > 0 for each in played),
    }


def run_one(folder: Path, overrides: list[str]) -> dict:
    result, scored = measure(folder, overrides), folder / "assessed.json"
    if not scored.exists():
        scored.write_text(json.dumps(assess(folder, [each for each in overrides if "perturb." in each])))
        print(scored.read_text(), flush=True)
    return result | json.loads(scored.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=Path, default=Path("runs/arms"))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    results: dict = {}
    for study, (arms, overrides) in STUDIES.items():
        for arm in arms:
            command = ["env=arm", f"arm.file={(arguments.folder / FILES[arm]).absolute()}", *overrides]
            folder = arguments.runs / study / "".join(filter(str.isalnum, arm))
            runs = {seed: run_one(folder / str(seed), [*command, f"seed={seed}"]) for seed in SEEDS}
            results.setdefault(study, {})[arm] = runs
    write_result("arms", {"runs": results})
