"""The help of a script that the recipe has fitted to an effector."""

from dataclasses import replace

import numpy as np
import pytest

import herl
from tests.replay.worlds import filled

PUSHER = ("env=custom", "env.id=tests.pushers:Pusher", "cores=1", "stop_at_success=null")


def test_a_teacher_advises_on_true_states_and_the_learner_reads_augmented_ones():
    def shifted(batch, random):
        return replace(batch, state=batch.state._replace(achieved_goal=batch.state.achieved_goal + 100))

    buffer = filled([5, 5], augment=shifted)
    size = buffer.sample(1).action.shape[-1]
    block = buffer.sample_advised(8, 3, lambda state: state.achieved_goal.repeat(size, 1))
    assert block.action.shape == (3, 8, size)
    np.testing.assert_array_equal(block.action[..., :1] + 100, block.state.achieved_goal)


class Successes(herl.Callback):
    def on_finish(self, run):
        self.rate = np.mean([each.reward[-1] == 0 for each in run.buffer.episodes()])


@pytest.mark.parametrize(
    ("changes", "is_scripted"),
    [([], True), (["env.kwargs.servo=true"], True), (["exploration.script_share=0"], False)],
)
def test_the_script_fills_the_buffer_with_successes(changes, is_scripted, tmp_path):
    brief = ("total_steps=9000", "learning.warmup_steps=8990", "evaluation.every=9000")
    overrides, seen = [*PUSHER, *brief, "evaluation.final_episodes=1", *changes], Successes()
    herl.train(overrides=overrides, callbacks=[seen], run_dir=tmp_path)
    assert (seen.rate > 0.6) == is_scripted
