import numpy as np

from herl.envs import describe, make_vector_env
from herl.strictness import StricterTask, WithStricterReward


def test_the_edge_of_the_tolerance_earns_nothing_in_training_and_still_counts_as_success():
    description = describe("tests.toy_envs:Plane-v0")
    envs = WithStricterReward(make_vector_env(description, 3, workers=0), StricterTask(description.task, 1.5))
    state = envs.reset([0, 1, 2])
    # The tolerance of 0.12 shrinks to 0.08.
    places = state.desired_goal + np.array([[0.07, 0], [0.1, 0], [0.13, 0]])
    for _ in range(19):
        envs.send(np.clip((places - state.achieved_goal) / 0.15, -1, 1))
        step = envs.receive()
        state = step.start
    assert step.reward.tolist() == [0, -1, -1]
    assert step.success.tolist() == [1, 1, 0]
