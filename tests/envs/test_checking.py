import subprocess
import sys

import numpy as np
import pytest

from herl.cli.main import main
from herl.envs import check
from tests.toy_envs import OmittedPenalty, Plane, box


class IgnoresItsSeed(Plane):
    def reset(self, *, seed=None, options=None):
        self.resets = getattr(self, "resets", 0) + 1
        return super().reset(seed=self.resets)


class AlwaysTheSame(Plane):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


class TimeLimitAsEnding(Plane):
    def ended(self, info):
        return self.steps == 10


class Stuck(Plane):
    speed = 0.0001


class LeaksItsGoal(Plane):
    def __init__(self):
        super().__init__()
        self.observation_space["observation"] = box(4)

    def observe(self):
        return super().observe() | {"observation": np.concatenate([self.position, self.goal - self.position])}


class Boasts(Plane):
    def report(self, action):
        return {"is_success": True}


class Silent(Plane):
    def report(self, action):
        return {}


def complaints(id):
    return [verdict for verdict in check(id) if verdict.level != "ok"]


def test_a_sound_environment_gets_no_complaint():
    assert complaints("tests.toy_envs:PointReach-v0") == []


def test_the_report_has_the_description_if_probing_got_that_far():
    assert check("tests.toy_envs:PlainBox-v0").description.spec.observation_size == 4
    report = check("tests.toy_envs:Plane-v0", {"sise": 3})
    assert (report.description, [verdict.level for verdict in report]) == (None, ["fault"])


@pytest.mark.parametrize(
    ("env", "level", "text"),
    [
        (IgnoresItsSeed, "warning", "one seed gave two different episodes"),
        (AlwaysTheSame, "warning", "every seed gave the same start"),
        (TimeLimitAsEnding, "warning", "terminated at step 10"),
        (Stuck, "warning", "moves the achieved goal in 0 of 20"),
        (LeaksItsGoal, "warning", "indices [2, 3]"),
        (Boasts, "warning", "steps that got the least reward"),
        (Boasts, "warning", "begin at their goal"),
        (Silent, "warning", "task.success_key"),
        (OmittedPenalty, "warning", "stored and recomputed rewards differ"),
    ],
)
def test_each_flaw_is_reported(env, level, text, register):
    assert [verdict.level for verdict in complaints(register(env)) if text in verdict.text] == [level]


@pytest.mark.parametrize(
    ("id", "fault"),
    [
        pytest.param("FetchSlideDense-v4", None, marks=pytest.mark.slow),
        ("PointMaze_Medium_Diverse_GR-v3", None),
        pytest.param("AntMaze_UMaze-v5", None, marks=pytest.mark.slow),
        ("FrankaKitchen-v1", "stateful"),
        ("AdroitHandDoorSparse-v1", "goals=none"),
    ],
)
def test_verdicts_on_real_environments(id, fault):
    faults = [verdict.text for verdict in check(id) if verdict.level == "fault"]
    assert [fault in text for text in faults] == ([True] if fault else [])


def test_the_command_fails_on_a_fault_and_passes_once_it_is_fixed(capsys):
    id = "tests.toy_envs:PlainBox-v0"
    assert main(["check", id]) == 1
    assert "is not fit" in capsys.readouterr().out
    fixes = ["task.achieved_goal_indices=[0,1]", "task.desired_goal_indices=[2,3]", "task.tolerance=0.1"]
    assert main(["check", id, *fixes]) == 0
    assert f"herl train env=custom env.id={id} 'task.achieved_goal_indices=[0,1]'" in capsys.readouterr().out


def test_the_command_refuses_settings_that_it_would_ignore(capsys):
    assert main(["check", "tests.toy_envs:Plane-v0", "seed=1"]) == 1
    assert "no bearing" in capsys.readouterr().err


def test_describing_a_robot_is_silent_and_imports_no_torch():
    script = "import sys, herl.envs; herl.envs.describe('FetchReach-v4'); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
