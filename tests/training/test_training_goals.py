import numpy as np

from herl.envs import describe, make_vector_env
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from herl.training.training_goals import WithTrainingGoals


def stay(state, random):
    return state.achieved_goal


def test_training_goals_are_pursued_and_rewarded_in_every_episode():
    description = describe("tests.toy_envs:PointReach-v0")
    envs = WithTrainingGoals(make_vector_env(description, 2, workers=0), description.task, stay)
    first = envs.reset([0, 1])
    for _ in range(20):
        envs.send(np.array([[0.0] * 3, [1.0] * 3]))
        step = envs.receive()
        assert step.reward.tolist() == [0, -1]
        np.testing.assert_array_equal(step.reached.desired_goal, first.achieved_goal)
    assert step.truncated.all()
    assert not np.allclose(step.start.desired_goal, first.desired_goal)
    np.testing.assert_array_equal(step.start.desired_goal, step.start.achieved_goal)


def test_training_gets_the_hooks_goals_and_evaluation_keeps_the_tasks_own(train, toy):
    run = (*toy, "learning.warmup_steps=1000")
    hook = "env.training_goals={_target_:tests.training.test_training_goals.stay,_partial_:true}"
    own, hooked = train(*run, name="own"), train(*run, hook)
    assert read_progress(hooked)[-1]["eval_distance"] == read_progress(own)[-1]["eval_distance"]
    for folder, is_hooked in (own, False), (hooked, True):
        states = RunFolder(folder).read_checkpoint()["buffer"]["store"]["states"]["columns"]
        desired, achieved = (np.concatenate([*states[name]]) for name in ("desired_goal", "achieved_goal"))
        assert np.array_equal(desired[::21], achieved[::21]) == is_hooked
