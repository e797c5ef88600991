import shutil

import numpy as np
import torch
from gymnasium.spaces import Box

from herl.cli.main import main
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from tests.saved import weights
from tests.toy_envs import PointReach


def test_a_run_begins_with_the_agent_of_another_and_its_own_steps(train, toy):
    first = train(*toy, name="first")
    files = {file: file.read_bytes() for file in first.rglob("*") if file.is_file()}
    second = train(*toy, f"start_from={first}", "seed=5", "learning.warmup_steps=9999", "total_steps=200")
    assert torch.equal(weights(second), weights(first))
    assert [(row["env_steps"], row["updates"]) for row in read_progress(second)] == [(200, 30)]
    assert files == {file: file.read_bytes() for file in first.rglob("*") if file.is_file()}


def test_its_random_numbers_follow_its_own_seed(train, toy):
    first = train(*toy, "agent=sac", name="first")
    idle = (*toy, "agent=sac", f"start_from={first}", "total_steps=4")
    states = [RunFolder(train(*idle, f"seed={seed}", name=str(seed))).read_checkpoint() for seed in (1, 2)]
    assert not np.array_equal(*(state["learner"]["agent"]["generator"]["cpu"] for state in states))


def test_it_resumes_without_the_other_run(train, toy):
    first = train(*toy, name="first")
    second = train(*toy, f"start_from={first}")
    shutil.rmtree(first)
    train(f"resume={second}", "total_steps=600")
    assert read_progress(second)[-1]["updates"] == 80


def test_another_shape_or_function_is_refused_before_there_is_a_folder(train, toy, tmp_path, capsys):
    toy = (*toy, "total_steps=4", "inputs.goal=absolute", "task.max_episode_steps=5")
    first = train(*toy)
    for change, words in {
        "agent.hidden=[8]": "agent.hidden is [8] here and [16, 16] there",
        "agent.critics=3": "another shape",
        "agent.dynamics_weight=1": "agent.dynamics_weight",
        "agent.layer_norm=false": "agent.layer_norm is false here and true there",
        "inputs.goal=relative": "inputs.goal",
        "env.id=tests.api.test_warm_start:Stronger": "upper bound of the actions",
    }.items():
        second = (f"start_from={first}", f"run_dir={tmp_path / 'second'}")
        assert main(["train", *toy, *second, change]) == 1
        assert words in capsys.readouterr().err
        assert not (tmp_path / "second").exists()


class Stronger(PointReach):
    def __init__(self):
        super().__init__()
        self.action_space = Box(-1, 2, (3,), np.float32)
