import json
import warnings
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
    env = gymnasium.make(description.spec.id)
    env.action_space.seed(0)
    observations, actions, rewards, infos = [env.reset(seed=0)[0]], [], [], []
    for _ in range(20):
        actions.append(env.action_space.sample())
        observation, reward, *_, info = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
        infos.append(info)
    stacked = {key: np.array([each[key] for each in observations]) for key in observations[0]}
    extras = {key: np.array([info[key] for info in infos]) for key in infos[0].keys() & {"tolerance"}}
    states = description.spec.flatten(stacked)
    return Episode(states, np.array(actions), np.array(rewards), extras=extras), stacked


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
        return fit_to_environment([replace(episode, **changes)], description.spec, description.task, {})

    np.testing.assert_allclose(description.spec.scale(fit()[0].action), episode.action, rtol=1e-4, atol=1e-4)
    narrow = episode.states._replace(observation=episode.states.observation[:, :1])
    with pytest.raises(InputError, match="'observation' has shape"):
        fit(states=narrow)
    with pytest.raises(InputError, match="outside the bounds"):
        fit(action=episode.action * 1000)
    with pytest.raises(InputError, match="Demonstration 0: 'reward' holds NaN"):
        fit(reward=episode.reward * np.nan)
    with pytest.raises(InputError, match="same reward settings"):
        fit(reward=episode.reward + 1)


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """`dataset(id)` stores a random episode of that environment as the Minari dataset toy/random-v0."""
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def create(description):
        episode, observations = play(description)
        recorded = minari.data_collector.EpisodeBuffer(
            observations=observations,
            actions=episode.action,
            rewards=episode.reward,
            terminations=[False] * 20,
            truncations=[False] * 19 + [True],
            # Minari's own collector begins with the info of the reset.
            infos={key: np.append(0, values) for key, values in episode.extras.items()},
        )
        env = gymnasium.make(description.spec.id)
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers("toy/random-v0", [recorded], **spaces)
        return episode

    return create


def test_a_minari_dataset_gives_the_episodes_that_were_put_in(dataset):
    description = describe(ID)
    episode = dataset(description)
    (loaded,) = load_minari("toy/random-v0", description.spec, ())
    np.testing.assert_array_equal(loaded.states.desired_goal, episode.states.desired_goal)
    np.testing.assert_array_equal(loaded.action, episode.action)
    assert not loaded.terminated


@pytest.mark.parametrize("name", ["NeedsInfo", "MovingGoal"])
def test_a_minari_dataset_supplies_what_relabelling_needs(dataset, train, toy, name):
    description = describe(f"tests.toy_envs:{name}-v0")
    assert description.columns
    dataset(description)
    run = train(
        *toy, f"env.id={description.spec.id}", "demonstrations.minari=toy/random-v0", "total_steps=80"
    )
    assert EventAccumulator(str(run)).Reload().Scalars("replay/rows")[-1].value == 80 + 20


def test_an_absent_minari_dataset_is_told_from_one_of_an_unsupported_version(dataset, tmp_path):
    description = describe(ID)
    with pytest.raises(InputError, match=r"minari\[hf\].*minari download"):
        load_minari("toy/random-v0", description.spec, ())
    dataset(description)
    file = tmp_path / "minari/toy/random-v0/data/metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"minari_version": "9.0.0"}))
    with pytest.raises(InputError, match=r"does not support .* 9\.0\.0"):
        load_minari("toy/random-v0", description.spec, ())


def test_a_missing_field_of_info_is_named_as_the_environment_names_it():
    description = describe("tests.toy_envs:NeedsInfo-v0")
    episode = replace(play(description)[0], extras={})
    with pytest.raises(InputError, match=r"lacks info\['tolerance'\]"):
        fit_to_environment([episode], description.spec, description.task, description.columns)
