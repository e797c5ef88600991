"""The player and the record of transitions that probing, the check and the recipe share."""

import numpy as np

from herl.envs.inspection.playing import Play, play_episode


def test_an_episode_lasts_until_it_ends_or_the_actions_run_out(described, make):
    env = make(described("tests.toy_envs:Plane-v0"), 1, workers=0)
    short, whole = (play_episode(env, 0, np.zeros((steps, 2))) for steps in (3, 50))
    assert (len(short), len(whole), whole.truncated.nonzero()[0].tolist()) == (3, 20, [19])


def test_joined_episodes_keep_their_starts_and_never_look_back_across_one(described, make):
    env, actions = make(described("tests.toy_envs:Plane-v0"), 1, workers=0), np.full((3, 2), 0.1)
    random, steered = play_episode(env, 0, actions), play_episode(env, 1, actions[:2], lambda _, plan: -plan)
    play = Play.join([random, steered])
    assert (play.number.tolist(), play.is_steered.tolist()) == ([1, 2, 3, 1, 2], [0, 0, 0, 1, 1])
    assert play.earlier(np.arange(5)).tolist() == [0, 0, 1, 3, 3]
    np.testing.assert_allclose(play.change.achieved_goal[:, 0], [0.015] * 3 + [-0.015] * 2)
    np.testing.assert_array_equal(play.first.achieved_goal[1], env.reset([1]).achieved_goal[0])
    np.testing.assert_array_equal(play[play.is_steered].states, steered.states)
