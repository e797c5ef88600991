import numpy as np
import pytest

from herl.envs import TaskOverrides, describe
from herl.replay import EpisodeAssembler


def simulators(envs):
    if hasattr(envs, "_robot"):
        return envs._robot.data
    return [env.unwrapped.data for env in envs._hosts[0]._host._envs]


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("FetchPush-v4", {"backend": "gymnasium"}),
        ("FetchPush-v4", {"reduced_physics": True}),
        ("FetchPush-v4", {"action_repeat": 2}),
        ("HandManipulateEggFull-v1", {}),
    ],
)
def test_a_diverged_step_ends_its_episode_and_is_not_stored(env, options, make, capfd, monkeypatch, tmp_path):
    # MuJoCo writes its log into the current folder.
    monkeypatch.chdir(tmp_path)
    repeat = options.get("action_repeat", 1)
    description = describe(env, overrides=TaskOverrides(max_episode_steps=5 * repeat))
    envs, episodes = make(description, 2, workers=0, **options), []
    assembler, state = EpisodeAssembler(episodes.extend), envs.reset([0, 1])
    actions = np.zeros((2, description.spec.action_size))
    for number in range(9):
        # The second divergence is in an episode's first step, which leaves nothing to store.
        if number in (2, 3):
            simulators(envs)[0].qvel[-8:] = 1e12
        envs.send(actions)
        step = envs.receive()
        assembler.add(state, actions, step)
        state = step.start
    assert [(len(episode.action), episode.terminated) for episode in episodes] == [(2, 0), (5, 0), (5, 0)]
    assert np.abs(np.diff(episodes[0].states.achieved_goal[:, :3], axis=0)).max() < 0.05
    assert capfd.readouterr().err.count("diverged") == 1
