"""Hooks of extensions whose effect no test of a whole run shows plainly, and extensions in combination."""

from contextlib import ExitStack

import numpy as np
import pytest

import herl
from herl.api.arguments import compose_call
from herl.api.build import assemble
from herl.cli.main import main
from herl.errors import InputError
from herl.runs.folder import RunFolder
from tests.saved import weights

STUDENT = "task.training_only=[achieved_goal]"


@pytest.fixture
def assembled(toy):
    with ExitStack() as cleanup:
        yield lambda *overrides: assemble(compose_call(None, [*toy, *overrides], {}, None), cleanup)


@pytest.fixture
def recorded(train, toy, tmp_path):
    """A file with 60 transitions."""
    run, file = train(*toy, "total_steps=4", name="recorder"), tmp_path / "recorded.npz"
    assert main(["record", str(run), "-o", str(file), "--episodes=3"]) == 0
    return file


def test_a_dataset_fills_the_buffers_of_teacher_and_student(assembled, recorded):
    parts = assembled(f"dataset={recorded}", "total_updates=1", STUDENT)
    assert len(parts.buffer) == len(parts.plan.extensions[0].buffer) == 60


def test_a_student_and_its_cloning_teacher_get_the_demonstrations_and_resume(train, toy, recorded):
    run = (*toy, STUDENT, f"demonstrations.path={recorded}", "agent.cloning=1", "agent.compiled=false")
    whole, parted = train(*run, "total_steps=240", name="whole"), train(*run, "total_steps=160")
    recorded.unlink()
    train(f"resume={parted}", "total_steps=240")
    assert {"demonstrations", "student's buffer"} < RunFolder(parted).read_checkpoint().keys()
    assert weights(parted).equal(weights(whole))


def test_the_relay_gives_its_share_of_a_batch_subgoals(assembled, recorded):
    parts = assembled(f"demonstrations.path={recorded}", "task.effector=[2,1,0]", "replay.relay=true")
    assert parts.buffer.sample(4000).subgoal.mean() == pytest.approx(0.25, abs=0.03)


def test_a_run_keeps_the_map_of_the_one_that_it_starts_from(train, toy, tmp_path):
    run = (*toy, "total_steps=100", "agent.compiled=false")
    first = train(*run, "waypoints=9", name="first")
    second = train(*run, f"start_from={first}", "seed=1", name="second")
    train(f"resume={second}", "total_steps=120", name="second")
    points = [herl.load_policy(each).parts["waypoints"].points for each in (first, second)]
    assert len(points[0]) == 9
    np.testing.assert_array_equal(*points)
    with pytest.raises(InputError, match="start_from has waypoints=9"):
        herl.train(overrides=run, start_from=first, waypoints=4, run_dir=tmp_path / "fewer")
