"""Every format gives the episodes that were recorded, and a bad file names its fault."""

import warnings
from functools import cache

import gymnasium
import numpy as np
import pytest

from herl.core.types import Episode, State
from herl.datasets import LogSettings, reading
from herl.datasets.describing import describe_log
from herl.datasets.fitting import fit_log
from herl.demonstrations import save_episodes
from herl.envs import TaskOverrides, describe
from herl.errors import InputError
from tests.datasets.logs import rows, save, wander

POSITIONS, ACTIONS = wander()
ENDS = rows()["episode_ends"]


@cache
def plane():
    return describe("tests.toy_envs:Plane-v0")


def read_log(name, description=None):
    return reading.read_log(name, LogSettings(), description)


def fitted(name, description=None, **overrides):
    log = read_log(name, description or plane())
    return fit_log(log, description or plane(), TaskOverrides(**overrides)), " ".join(log.notes)


def assert_recorded(episodes, steps):
    np.testing.assert_array_equal([each.states.observation for each in episodes], POSITIONS[:, : steps + 1])
    np.testing.assert_array_equal([each.states.achieved_goal for each in episodes], POSITIONS[:, : steps + 1])
    np.testing.assert_array_equal([each.action for each in episodes], ACTIONS[:, :steps])


@pytest.mark.parametrize(
    ("changes", "steps", "note"),
    [
        ({}, 9, "last action has no outcome"),
        ({"episode_ends": None, "terminals": ENDS.astype(float), "qpos": ENDS}, 9, "not used: qpos"),
        ({"episode_ends": None, "dones": ENDS[:, None]}, 9, "not a success or a crash"),
        ({"episode_ends": np.arange(10, 61, 10)}, 9, ""),
        ({"episode_ends": np.arange(9, 60, 10)}, 9, ""),
        ({"episode_ends": None, "episode_ids": np.arange(60) // 10}, 9, ""),
        ({"episode_ends": np.append(ENDS[:-1], False)}, 9, ""),
        ({"observations": POSITIONS.reshape(-1, 2)}, 10, ""),
        ({"next_observations": POSITIONS[:, 1:].reshape(-1, 2)}, 10, ""),
        ({"observations": POSITIONS, "actions": ACTIONS, "episode_ends": None}, 10, ""),
    ],
)
def test_plain_arrays_are_cut_into_their_episodes(tmp_path, changes, steps, note):
    episodes, notes = fitted(save(tmp_path, rows() | changes))
    assert_recorded(episodes, steps)
    assert note in notes
    assert "observation[0, 1]" in notes
    for each in episodes:
        assert (each.states.desired_goal == each.states.achieved_goal[-1]).all()
        gaps = np.linalg.norm(each.states.achieved_goal[1:] - each.states.achieved_goal[-1], axis=1)
        np.testing.assert_array_equal(each.reward, (gaps < 0.12) - 1.0)


def test_a_termination_is_kept_unless_the_user_says_that_it_is_no_crash(tmp_path):
    crash = np.arange(60) == 19
    arrays = rows() | {
        "observations": POSITIONS.reshape(-1, 2),
        "terminals": crash,
        "timeouts": ENDS & ~crash,
    }
    assert [each.terminated for each in fitted(save(tmp_path, arrays))[0]] == [False, True] + [False] * 4
    assert not reading.read_log(save(tmp_path, arrays), LogSettings(crashes=False), plane()).terminated.any()
    episodes, _ = fitted(save(tmp_path, arrays | {"desired_goals": np.full((60, 2), 0.5)}))
    assert [each.terminated for each in episodes] == [False, True, False, False, False, False]
    assert (episodes[0].states.desired_goal == 0.5).all()


def test_herls_own_file(tmp_path):
    own = [Episode(State(p, p, 0 * p), a, np.zeros(10)) for p, a in zip(POSITIONS, ACTIONS, strict=True)]
    save_episodes(tmp_path / "own.npz", own)
    assert_recorded(fitted(str(tmp_path / "own.npz"))[0], 10)


def test_a_minari_id_with_and_without_an_environment(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        minari.data_collector.EpisodeBuffer(
            observations={
                "observation": positions,
                "achieved_goal": positions,
                "desired_goal": 0 * positions,
            },
            actions=actions,
            rewards=np.zeros(10),
            terminations=[False] * 10,
            truncations=ENDS[:10].tolist(),
        )
        for positions, actions in zip(POSITIONS.astype(float), ACTIONS, strict=True)
    ]
    env = gymnasium.make("tests.toy_envs:Plane-v0")
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            "toy/wander-v0", buffers, observation_space=env.observation_space, action_space=env.action_space
        )
    for description in plane(), describe_log(read_log("toy/wander-v0"), TaskOverrides()):
        assert_recorded(fitted("toy/wander-v0", description)[0], 10)
    with pytest.raises(InputError, match="minari download toy/other-v0"):
        read_log("toy/other-v0")


def test_goals_inside_a_plain_observation(tmp_path):
    overrides = {"achieved_goal_indices": [0, 1], "desired_goal_indices": [2, 3], "tolerance": 0.08}
    description = describe("tests.toy_envs:PlainBox-v0", overrides=TaskOverrides(**overrides))
    arrays = rows() | {"observations": np.pad(rows()["observations"], ((0, 0), (0, 2)), constant_values=0.5)}
    episodes, _ = fitted(save(tmp_path, arrays), description, **overrides)
    assert_recorded(episodes, 9)
    assert (episodes[0].states.desired_goal == 0.5).all()


def test_a_log_alone_describes_the_robot(tmp_path):
    arrays = rows() | {"actions": 20 + 10 * rows()["actions"]}
    log = read_log(save(tmp_path, arrays))
    description = describe_log(log, TaskOverrides(achieved_goal_indices=[1]))
    np.testing.assert_allclose(description.spec.action_high, 20 + 10 * ACTIONS[:, :9].max((0, 1)), rtol=1e-6)
    assert description.spec.flatten({"observation": [3, 4], "desired_goal": [5]}).achieved_goal == [4]
    assert f"distance of {description.tolerance}" in " ".join(log.notes)
    name = save(tmp_path, arrays | {"action_low": 10, "action_high": [30, 30]})
    description = describe_log(read_log(name), TaskOverrides(tolerance=0.3))
    assert (description.spec.goal_size, description.tolerance) == (2, 0.3)
    np.testing.assert_allclose(fitted(name, description)[0][0].action, ACTIONS[0, :9], atol=1e-6)


def spoilt(name, row, value):
    values = rows()[name]
    values[row] = value
    return {name: values}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (spoilt("observations", 23, np.nan), "episode 2: 'observation' holds NaN or infinity at step 3"),
        (spoilt("actions", 41, np.inf), "episode 4: 'action' holds NaN or infinity at step 1"),
        (spoilt("actions", 15, 1.5), r"episode 1: 'action' at step 5 is \[1.5, 1.5\], outside the bounds"),
        ({"actions": rows()["actions"][:-1]}, "'episode_ends' has 60 rows, but there are 59 actions"),
        ({"observations": rows()["observations"][:-1]}, "'observations' has 59 rows, but there are 60"),
        ({"observations": np.zeros((60, 5))}, "'observation' does not fit .* 5 numbers .* needs 2"),
        ({"achieved_goals": np.zeros((60, 3))}, "'achieved_goal' does not fit"),
        ({"actions": np.zeros((60, 3))}, "its actions have 3 numbers"),
        (
            {"observations": np.array([np.zeros((3, 2)), np.zeros((4, 2))], object)},
            "'observations' is ragged",
        ),
        ({"actions": np.full((60, 2), "a")}, "'actions' is ragged or not numeric"),
        ({"next_observations": rows()["observations"]}, "mostly not the state of the next row"),
        ({"episode_ends": None}, "does not say where its episodes end"),
        ({"episode_ends": np.zeros(60)}, "does not say where its episodes end"),
        ({"episode_ends": np.array([10, 30, 20, 60])}, "rising row numbers"),
        ({"episode_ends": np.array([10, 10, 10])}, "rising row numbers"),
        ({"episode_ends": np.ones(60, bool)}, "holds no episode with a step"),
        ({"episode_ends": None, "terminals": np.arange(60)}, "'terminals' must hold True or False"),
        ({"actions": None}, "lacks 'actions'. It holds: observations, episode_ends"),
    ],
)
def test_a_fault_is_named(tmp_path, changes, words):
    name = save(tmp_path, rows() | {"action_low": -1, "action_high": 1} | changes)
    with pytest.raises(InputError, match=f"logs.npz.*{words}"):
        fitted(name)
    # Only an environment can tell that a shape is wrong.
    if "fit" not in words and "numbers" not in words.split()[-1:]:
        with pytest.raises(InputError, match=f"logs.npz.*{words}"):
            fitted(name, describe_log(read_log(name), TaskOverrides()))


def test_a_file_that_cannot_be_read(tmp_path):
    whole = tmp_path / save(tmp_path, rows())
    whole.write_bytes(whole.read_bytes()[:500])
    for name, words in {
        str(whole): "cut off or damaged, or is not a file of the kind .npz",
        "other.npz": "no dataset file",
    }.items():
        with pytest.raises(InputError, match=words):
            read_log(name)


def test_an_episode_of_one_step_may_come_first_among_last_rows(tmp_path):
    arrays = rows(2, 10) | {
        "observations": np.zeros((23, 2)),
        "episode_ends": np.array([0, 9, 19], np.uint64),
    }
    assert read_log(save(tmp_path, arrays)).lengths.tolist() == [1, 9, 10]


def test_a_recording_without_goals_is_read_as_plain_observations(tmp_path):
    states = State(POSITIONS[0], np.zeros((11, 0)), np.zeros((11, 0)))
    save_episodes(tmp_path / "plain.npz", [Episode(states, ACTIONS[0], np.zeros(10))])
    log = read_log(str(tmp_path / "plain.npz"))
    [episode] = fit_log(log, describe_log(log, TaskOverrides()), TaskOverrides())
    np.testing.assert_array_equal(episode.states.achieved_goal, POSITIONS[0])
