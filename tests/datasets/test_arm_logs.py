"""Logs of an arm's joints, read into the scene of herl's own small arm."""

import gymnasium
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import herl
from herl.datasets import LogSettings
from herl.datasets.fitting import fit_log
from herl.datasets.reading import read_log
from herl.envs import TaskOverrides, describe
from herl.errors import InputError

ENV = gymnasium.make("herl.envs:Arm-v0", task="reach").unwrapped
FACTS, LOW, HIGH = ENV.scene.interface, ENV.action_space.low, ENV.action_space.high


def wander(episodes):
    """The joints, the tool's positions and the targets, each [episodes, 60, size]."""
    random, rows = np.random.default_rng(0), []
    for seed in range(episodes):
        state = ENV.reset(seed=seed)[0]
        poses = state["observation"] + random.uniform(-0.5, 0.5, (4, len(LOW))) * [[0], [1], [1], [1]]
        for target in np.transpose([np.interp(range(60), [0, 20, 40, 60], each) for each in poses.T]):
            rows.append((state["observation"], state["achieved_goal"], target.clip(LOW, HIGH)))
            state = ENV.step(rows[-1][2])[0]
    return [np.reshape(each, (episodes, 60, -1)) for each in zip(*rows, strict=True)]


def lerobot(folder, joints, targets, unit="degrees", rate=30):
    """The joints come in the opposite order to the file's."""
    columns = {"episode_index": np.arange(len(joints)).repeat(60)}
    for name, values in {"observation.state": np.vstack(joints), "action": np.vstack(targets)}.items():
        angles = np.degrees(values) if unit == "degrees" else 200 * (values - LOW) / (HIGH - LOW) - 100
        closed, opened = FACTS["gripper"]
        angles[:, -1] = 100 * (values[:, -1] - closed) / (opened - closed)
        columns[name] = list(angles[:, ::-1])
    names = ", ".join(f'"{name}.pos"' for name in FACTS["action"][::-1])
    features = ", ".join(f'"{key}": {{"dtype": "float64", "names": [{names}]}}' for key in list(columns)[1:])
    for part in "data", "meta":
        (folder / part).mkdir(parents=True)
    (folder / "meta/info.json").write_text(f'{{"fps": {rate}, "features": {{{features}}}}}')
    parquet.write_table(pa.table(columns), folder / "data/file.parquet")
    return str(folder)


def load(folder, unit, task="reach"):
    description = describe("Arm-v0", {"task": task})
    return fit_log(read_log(folder, LogSettings(unit=unit), description), description, TaskOverrides())


@pytest.mark.parametrize("unit", ["degrees", "percent"])
def test_the_joints_come_back_in_the_files_units_with_the_tools_position(unit, tmp_path):
    joints, tool, targets = wander(2)
    episodes = load(lerobot(tmp_path, joints, targets, unit), unit)
    np.testing.assert_allclose([each.states.observation for each in episodes], joints, atol=1e-3)
    np.testing.assert_allclose([each.states.achieved_goal for each in episodes], tool, atol=1e-5)
    scaled = (2 * targets[:, :-1] - LOW - HIGH) / (HIGH - LOW)
    np.testing.assert_allclose([each.action for each in episodes], scaled, atol=1e-5)


@pytest.mark.parametrize(
    ("unit", "task", "rate", "words"),
    [
        (None, "reach", 30, "Set columns.unit"),
        ("degrees", "push", 30, "arm.task=reach"),
        ("degrees", "reach", 15, "arm.control_rate=15"),
    ],
)
def test_what_does_not_fit_the_scene_is_named(unit, task, rate, words, tmp_path):
    joints, _, targets = wander(1)
    with pytest.raises(InputError, match=words):
        load(lerobot(tmp_path, joints, targets, rate=rate), unit, task)


@pytest.mark.slow
def test_wandering_teaches_reaching(tmp_path):
    joints, _, targets = wander(300)
    log = {"dataset": lerobot(tmp_path / "log", joints, targets), "columns": {"unit": "degrees"}}
    result = herl.train(env="arm", arm={"task": "reach"}, total_updates=2000, run_dir=tmp_path / "run", **log)
    assert result.success_rate > 0.7
