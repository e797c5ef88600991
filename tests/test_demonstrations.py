import os
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from herl.cli.main import main
from herl.core.types import Episode
from herl.demonstrations import fit_to_environment, load_episodes, load_minari
from herl.envs import describe
from herl.errors import InputError

ID = "tests.toy_envs:OddUnits-v0"


def play(description):
    """A random episode, with actions in the environment's own units."""
    env = gymnasium.make(ID)
    env.action_space.seed(0)
    observations, actions, rewards = [env.reset(seed=0)[0]], [], []
    for _ in range(20):
        actions.append(env.action_space.sample())
        observation, reward, *_ = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
    stacked = {key: np.array([each[key] for each in observations]) for key in observations[0]}
    return Episode(description.spec.flatten(stacked), np.array(actions), np.array(rewards)), stacked


@pytest.mark.parametrize("agent", ["ddpg", "sac", "recurrent"])
def test_recorded_episodes_fill_the_buffer_and_are_cloned(train, toy, tmp_path, agent):
    file = tmp_path / "shown.npz"
    assert (
        main(["record", str(train(*toy, "total_steps=20", name="teacher")), "-o", str(file), "--episodes=3"])
        == 0
    )
    assert [len(episode.reward) for episode in load_episodes(file)] == [20] * 3
    folder = train(
        *toy, f"agent={agent}", f"demonstrations.path={file}", "agent.cloning=1", "total_steps=160"
    )
    file.unlink()
    train(f"resume={folder}", "total_steps=240")
    board = EventAccumulator(str(folder)).Reload()
    assert [event.value for event in board.Scalars("replay/rows")] == [160 + 60, 160 + 60, 240 + 60]
    assert board.Scalars("loss/cloning")[-1].step == 240


def test_demonstrations_must_fit_the_environment():
    description = describe(ID)
    episode, _ = play(description)

    def fit(**changes):
        return fit_to_environment([replace(episode, **changes)], description.spec, description.task, ())

    np.testing.assert_allclose(description.spec.scale(fit()[0].action), episode.action, rtol=1e-4, atol=1e-4)
    narrow = episode.states._replace(observation=episode.states.observation[:, :1])
    with pytest.raises(InputError, match="'observation' has shape"):
        fit(states=narrow)
    with pytest.raises(InputError, match="outside the bounds"):
        fit(action=episode.action * 1000)
    with pytest.raises(InputError, match="same reward settings"):
        fit(reward=episode.reward + 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_gives_the_episodes_that_were_put_in(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setitem(os.environ, "MINARI_DATASETS_PATH", str(tmp_path))
    description = describe(ID)
    episode, observations = play(description)
    recorded = minari.data_collector.EpisodeBuffer(
        observations=observations,
        actions=episode.action,
        rewards=episode.reward,
        terminations=[False] * 20,
        truncations=[False] * 19 + [True],
    )
    env = gymnasium.make(ID)
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("toy/random-v0", [recorded], **spaces)
    (loaded,) = load_minari("toy/random-v0", description.spec, ())
    np.testing.assert_array_equal(loaded.states.desired_goal, episode.states.desired_goal)
    np.testing.assert_array_equal(loaded.action, episode.action)
    assert not loaded.terminated
    with pytest.raises(InputError, match="minari download"):
        load_minari("toy/absent-v0", description.spec, ())
