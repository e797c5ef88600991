import json
import warnings
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from herl.cli.main import main
from herl.core.types import Episode
from herl.datasets import LogSettings
from herl.datasets.fitting import load_demonstrations
from herl.demonstrations import load_episodes, save_episodes
from herl.envs import TaskOverrides, describe
from herl.errors import InputError
from tests.datasets.logs import ENV, rows, save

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


@pytest.fixture
def fit(tmp_path):
    """`fit(description, episode, **changes)` saves the changed episode, and loads it as a demonstration."""

    def load(description, episode, **changes):
        save_episodes(tmp_path / "shown.npz", [replace(episode, **changes)])
        return load_demonstrations(str(tmp_path / "shown.npz"), description, TaskOverrides(), LogSettings())[
            0
        ]

    return load


def test_demonstrations_must_fit_the_environment(fit):
    description = describe(ID)
    episode, _ = play(description)
    action = description.spec.scale(fit(description, episode).action)
    np.testing.assert_allclose(action, episode.action, rtol=1e-4, atol=1e-4)
    narrow = episode.states._replace(observation=episode.states.observation[:, :1])
    with pytest.raises(InputError, match="'observation' does not fit"):
        fit(description, episode, states=narrow)
    with pytest.raises(InputError, match="outside the bounds"):
        fit(description, episode, action=episode.action * 1000)
    with pytest.raises(InputError, match="episode 0: 'reward' holds NaN"):
        fit(description, episode, reward=episode.reward * np.nan)


def test_a_rare_bonus_is_kept_and_rewards_of_another_task_are_computed_anew(fit, capsys):
    description = describe(ID)
    episode, _ = play(description)
    with_bonus = episode.reward + 5 * (np.arange(20) == 7)
    np.testing.assert_array_equal(fit(description, episode, reward=with_bonus).reward, with_bonus)
    assert capsys.readouterr() == ("", "")
    np.testing.assert_array_equal(fit(description, episode, reward=episode.reward + 1).reward, episode.reward)
    assert "same reward settings" in capsys.readouterr().err


def test_an_episode_may_be_saved_as_lists(fit):
    description = describe(ID)
    episode, _ = play(description)
    states = type(episode.states)(*(part.tolist() for part in episode.states))
    fitted = fit(description, episode, states=states, action=episode.action.tolist())
    np.testing.assert_array_equal(fitted.states.observation, episode.states.observation)


def test_plain_arrays_without_goals_or_rewards_serve_as_demonstrations(tmp_path, capsys):
    description = describe("tests.toy_envs:Plane-v0")
    episodes = load_demonstrations(save(tmp_path, rows()), description, TaskOverrides(), LogSettings())
    assert [(len(each.reward), each.reward[-1]) for each in episodes] == [(9, 0)] * 6
    assert "it has no desired goals" in capsys.readouterr().out


def test_a_run_clones_plain_arrays(train, toy, tmp_path):
    run = train(
        *toy, *ENV, f"demonstrations.path={save(tmp_path, rows())}", "agent.cloning=1", "total_steps=160"
    )
    assert EventAccumulator(str(run)).Reload().Scalars("replay/rows")[-1].value == 160 + 54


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
    (loaded,) = load_demonstrations("toy/random-v0", description, TaskOverrides(), LogSettings())
    np.testing.assert_array_equal(loaded.states.desired_goal, episode.states.desired_goal)
    np.testing.assert_allclose(loaded.action, description.spec.unscale(episode.action), atol=1e-6)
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


def test_a_minari_dataset_may_have_a_tuple_of_observations(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, hands = gymnasium.make("Blackjack-v1"), (np.array([12, 20]), np.array([3, 3]), np.array([0, 0]))
    recorded = minari.data_collector.EpisodeBuffer(
        observations=hands, actions=[1], rewards=[0.0], terminations=[False], truncations=[True]
    )
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            "toy/cards-v0", [recorded], observation_space=env.observation_space, action_space=env.action_space
        )
    description = describe("Blackjack-v1", overrides=TaskOverrides(max_episode_steps=20))
    (loaded,) = load_demonstrations("toy/cards-v0", description, TaskOverrides(), LogSettings())
    np.testing.assert_array_equal(loaded.states.observation, description.spec.flatten(hands).observation)


def test_an_absent_minari_dataset_is_told_from_one_of_an_unsupported_version(dataset, tmp_path):
    description = describe(ID)
    with pytest.raises(InputError, match=r"minari\[hf\].*minari download"):
        load_demonstrations("toy/random-v0", description, TaskOverrides(), LogSettings())
    dataset(description)
    file = tmp_path / "minari/toy/random-v0/data/metadata.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"minari_version": "9.0.0"}))
    with pytest.raises(InputError, match=r"does not support .* 9\.0\.0"):
        load_demonstrations("toy/random-v0", description, TaskOverrides(), LogSettings())


def test_a_missing_field_of_info_is_named_as_the_environment_names_it(fit):
    description = describe("tests.toy_envs:NeedsInfo-v0")
    with pytest.raises(InputError, match=r"lacks info\['tolerance'\]"):
        fit(description, play(description)[0], extras={})
