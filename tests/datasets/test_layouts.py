"""One set of episodes gives the same transitions in each format and layout, or a message with the cause."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium import spaces
from pyarrow import csv, parquet

import herl
from herl.cli.main import main
from herl.config.stored import read_config
from herl.core import machine
from herl.datasets import LogSettings
from herl.datasets.describing import describe_log
from herl.datasets.fitting import fit_log, load_demonstrations
from herl.datasets.reading import read_log
from herl.envs import TaskOverrides, describe
from herl.errors import InputError
from tests.datasets.logs import ENV, SMALL, save, wander
from tests.toy_envs import Plane


class Arrows(Plane):
    def __init__(self):
        super().__init__()
        self.action_space = spaces.Discrete(2)

    def step(self, action):
        return super().step(np.float32([2 * action - 1, 0]))


P, A = wander(24, 20)
STEP, RUN = np.tile(np.arange(20), (24, 1)), np.repeat(np.arange(24)[:, None], 20, 1)
DONE, GRID = STEP == 19, {"observations": P[:, :-1], "actions": A}
NAMED = {"observation": ["x", "y"], "action": ["vx", "vy"], "episode": "run"}


def flat(**arrays):
    return {key: np.reshape(each, (-1, *each.shape[2:])) for key, each in (GRID | arrays).items()}


def by_copy(**arrays):
    """[steps, 4 copies, ...]"""
    return {k: v.reshape(4, -1, *v.shape[2:]).swapaxes(0, 1) for k, v in (GRID | arrays).items()}


def padded(values, count):
    return np.pad(values, [(0, 0), (0, count)] + [(0, 0)] * (values.ndim - 2))


def load(name, **columns):
    log, task = read_log(str(name), LogSettings(**columns)), TaskOverrides()
    return fit_log(log, describe_log(log, task), task)


def assert_clean(episodes, steps):
    np.testing.assert_array_equal([each.states.observation for each in episodes], P[:, : steps + 1])
    np.testing.assert_array_equal([each.states.achieved_goal for each in episodes], P[:, : steps + 1])
    np.testing.assert_array_equal([each.action for each in episodes], A[:, :steps])
    assert not any(each.terminated for each in episodes)


FINAL = {"observations": P, "actions": padded(A, 1)}
PADDED = {"observations": padded(P, 5), "actions": padded(A, 5)}
LAYOUTS = {
    "steps first": (by_copy(dones=DONE), 19),
    "steps first with next": (by_copy(dones=DONE, next_observations=P[:, 1:]), 20),
    "steps first without flags": ({key: each.swapaxes(0, 1) for key, each in GRID.items()}, 19),
    "a step for the reset": (by_copy(**FINAL, truncated=padded(DONE, 1)), 20),
    "flags on first rows": (by_copy(episode_starts=STEP == 0), 19),
    "two in a line": ({k: v.reshape(12, 40, -1) for k, v in (GRID | {"episode_ends": DONE}).items()}, 19),
    "lengths": (PADDED | {"lengths": np.full(24, 20)}, 20),
    "padding": (PADDED | {"episode_ends": padded(DONE, 5)}, 20),
    "flat lengths": (flat() | {"lengths": np.full(24, 20)}, 19),
    "success held": (flat(terminals=(STEP > 10) & (RUN > 3), timeouts=DONE), 19),
    "success once": (flat(dones=STEP == RUN % 15, episode_ids=RUN), 19),
    "valids": (flat(**FINAL, valids=padded(STEP >= 0, 1), terminals=padded(STEP < 19, 1) == 0), 20),
    "masks": (flat(masks=STEP < 15, terminals=DONE, next_observations=P[:, 1:]), 20),
    "capitals": ({key.title(): each for key, each in flat(timeouts=DONE).items()}, 19),
    "interleaved": ({k: v.swapaxes(0, 1).reshape(480, -1) for k, v in (GRID | {"episode": RUN}).items()}, 19),
    "ids used again": (flat(episode_ids=RUN % 3), 19),
    "only next": (flat(next_observations=P[:, 1:]), 20),
    "unmarked time limit": (flat(dones=DONE & (RUN % 3 == 2)), 19),
    "timestamp": (flat(observations=np.dstack([1.7e9 + RUN + STEP / 30, P[:, :-1]]), dones=DONE), 19),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_clean_episodes(layout, tmp_path):
    arrays, steps = LAYOUTS[layout]
    episodes, starts = load(save(tmp_path, arrays)), P[:, 0].tolist()
    assert_clean(sorted(episodes, key=lambda each: starts.index(each.states.observation[0].tolist())), steps)


def table(rows=slice(None)):
    (x, y), (vx, vy) = (each.T for each in flat().values())
    return pa.table({"run": RUN.ravel(), "vy": vy, "vx": vx, "x": x, "y": y})[rows]


def lerobot(path, files):
    joints = {"dtype": "float32", "shape": [2], "names": ["pan.pos", "lift.pos"]}
    features = {"observation.state": joints, "action": joints, "observation.images.top": {"dtype": "video"}}
    for folder in "meta", "data/chunk-000":
        (path / folder).mkdir(parents=True)
    (path / "meta/info.json").write_text(json.dumps({"features": features, "total_frames": 480}))
    for number, rows in enumerate(np.split(np.arange(480), files)):
        states, actions, runs = (each[rows] for each in flat(runs=RUN).values())
        content = {"observation.state": list(states), "action": list(actions), "episode_index": runs}
        parquet.write_table(pa.table(content), path / f"data/chunk-000/file-{number}.parquet")


def robomimic(path):
    with h5py.File(path, "w") as file:
        for run in range(24):
            demo = file.create_group(f"data/demo_{run}")
            demo["actions"], demo["dones"] = A[run], STEP[0] > 12
            demo["obs/camera"] = np.zeros((20, 16, 16, 3), np.uint8)
            demo["obs/x"], demo["obs/y"] = P[run, :-1, :1], P[run, :-1, 1:]


def d4rl(path):
    with h5py.File(path, "w") as file:
        file.update(flat(timeouts=DONE, terminals=STEP > 12) | {"metadata/algorithm": "SAC"})


def folder(path):
    path.mkdir()
    for run in range(24):
        csv.write_csv(table(slice(20 * run, 20 * run + 20)).drop_columns("run"), path / f"take{run}.csv")


def spreadsheet(path):
    csv.write_csv(table(), path)
    text = path.read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    path.write_bytes(f"\ufeff{text};;;;\r\n".encode())


@pytest.mark.parametrize(
    ("name", "write", "columns"),
    [
        ("a.csv", lambda path: csv.write_csv(table(), path), NAMED),
        ("saved.csv", spreadsheet, NAMED),
        ("a.parquet", lambda path: parquet.write_table(table(), path), NAMED),
        ("takes", folder, NAMED | {"episode": None}),
        ("version2", lambda path: lerobot(path, 24), {}),
        ("version3", lambda path: lerobot(path, 2), {"action": ["pan.pos", "lift.pos"]}),
        ("demo.hdf5", robomimic, {}),
        ("maze.hdf5", d4rl, {}),
    ],
)
def test_a_format_serves_as_a_dataset_and_as_demonstrations(name, write, columns, tmp_path):
    write(path := tmp_path / name)
    assert_clean(load(path, **columns), 19)
    plane = describe("tests.toy_envs:Plane-v0")
    assert_clean(load_demonstrations(str(path), plane, TaskOverrides(), LogSettings(**columns)), 19)


def test_a_crash_keeps_its_action_and_a_rewarded_end_is_no_crash(tmp_path):
    ended = DONE & (RUN < 2)
    arrays = flat(terminations=ended, truncations=DONE & ~ended, rewards=1.0 * (DONE & (RUN == 1)))
    found = [(len(each.action), each.terminated) for each in load(save(tmp_path, arrays))]
    assert found == [(20, True)] + [(19, False)] * 23


NOISE = np.random.default_rng(0).normal(size=P[:, 1:].shape)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        (
            GRID | {"actions": np.where(((RUN == 2) & (STEP == 5))[..., None], 999, A)},
            "episode 2: 'actions.0' is 999 at step 5",
        ),
        (GRID | {"actions": (500 * A).round()}, "whole numbers"),
        (GRID | {"actions": (A > 0).astype(int)}, "whole numbers"),
        (GRID | {"observations": np.zeros((24, 21, 16, 16, 3), np.uint8)}, "holds images"),
        (GRID | {"observations": NOISE, "dones": STEP == RUN % 9}, "columns.axes"),
        ({k: v.reshape(480, -1) for k, v in by_copy(dones=DONE).items()}, "between 4 copies"),
    ],
)
def test_a_doubt_is_named(arrays, words, tmp_path):
    with pytest.raises(InputError, match=words):
        load(save(tmp_path, arrays))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("run,x,y,vx,vy\n", "has no rows"),
        ("Report,,,,\nrun,x,y,vx,vy\n1,0,0,0,0\n", "the first line must be the header"),
        ("run,x,y,vx,vy\n1,0,0,0.5,0\n  \n1,0,0,2 m,0\n", "'vx' .* '2 m' in its row 2"),
    ],
)
def test_a_fault_in_a_table_is_named(text, words, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        load(tmp_path / "a.csv", **NAMED)


def test_the_command_line_names_the_columns(train, tmp_path):
    csv.write_csv(table(), tmp_path / "a.csv")
    words = "columns.observation=[x,y]", "columns.action=[vx,vy]", "columns.episode=run"
    run = train(f"dataset={tmp_path / 'a.csv'}", *words, *SMALL, "total_updates=2")
    train(f"resume={run}", "total_updates=4")
    assert herl.load_policy(run)({"observation": [0, 0], "desired_goal": [0, 1]}).shape == (2,)


def test_a_log_beyond_the_memory_is_refused_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda: 1000)
    with pytest.raises(InputError, match="GiB of memory"):
        load(save(tmp_path, GRID))


def test_the_conversion_that_is_shown_for_baselines_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = ("observation", "achieved_goal", "desired_goal")
    states = [[dict.fromkeys(keys, state) for state in episode] for episode in P]
    with pytest.raises(InputError, match="Baselines") as refusal:
        load(save(tmp_path, {"acs": A, "obs": states}))
    exec(str(refusal.value).partition("\n")[2], {"numpy": np})
    assert_clean(load("converted.npz"), 20)


def test_a_discrete_environment_gets_dqn(tmp_path):
    name = save(tmp_path, GRID | {"actions": (A[..., 0] > 0).astype(int)})
    result = herl.train(
        Arrows,
        dataset=name,
        task={"max_episode_steps": 20},
        total_updates=2,
        run_dir=tmp_path / "run",
        overrides=SMALL,
    )
    assert read_config(result.run_dir)["agent"]["_target_"] == "herl.agents.DQN"


@pytest.mark.slow
def test_map_coordinates_keep_their_precision_up_to_the_exported_policy(tmp_path):
    name = save(tmp_path, GRID | {"observations": P.astype(float) + 5.4e6})
    np.testing.assert_allclose(
        np.diff(load(name)[0].states.observation, axis=0), np.diff(P[0], axis=0), atol=1e-6
    )
    result = herl.train(dataset=name, total_updates=2, run_dir=tmp_path / "run", overrides=SMALL)
    assert main(["export", str(result.run_dir)]) == 0
    assert b"observations.1" in (result.run_dir / "policy.onnx").read_bytes()


def test_a_run_on_logs_alone_is_scored_and_goes_on_in_their_simulator(train, tmp_path):
    first = train(
        f"dataset={save(tmp_path, GRID)}",
        *SMALL,
        "total_updates=2",
        "task.achieved_goal_indices=[0,1]",
        name="a",
    )
    assert main(["eval", str(first), ENV[1], "--episodes=1"]) == 0
    train(*ENV, *SMALL, f"start_from={first}", "total_steps=8", "env.num_envs=1")
