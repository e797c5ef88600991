"""The help of a script that the recipe has fitted to an effector."""

from dataclasses import replace

import numpy as np
import pytest

from herl.runs.progress import read_progress
from tests.replay.worlds import filled

PUSHER = ("env=custom", "env.id=tests.pushers:Pusher", "cores=1", "stop_at_success=null")


def test_a_teacher_advises_on_true_states_and_the_learner_reads_augmented_ones():
    def shifted(batch, random):
        return replace(batch, state=batch.state._replace(achieved_goal=batch.state.achieved_goal + 100))

    buffer = filled([5, 5], augment=shifted)
    block = buffer.sample_advised(8, 3, lambda state: state.achieved_goal[:, :1])
    assert block.action.shape == (3, 8, 1)
    np.testing.assert_array_equal(block.action + 100, block.state.achieved_goal[..., :1])


@pytest.mark.parametrize(
    ("changes", "is_scripted"),
    [([], True), (["env.kwargs.servo=true"], True), (["exploration.script_share=0"], False)],
)
def test_the_script_plays_the_episodes_before_the_first_update(changes, is_scripted, train):
    brief = ("total_steps=9000", "learning.warmup_steps=8990", "evaluation.every=9000")
    run = train(*PUSHER, *brief, "evaluation.final_episodes=1", *changes)
    assert (read_progress(run)[-1]["train_success"] > 0.6) == is_scripted
