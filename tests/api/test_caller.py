"""What the calling program does around `herl.train`, and the mistakes that it can make."""

import os
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

import herl
from herl.agents import SAC
from herl.cli.main import main
from herl.config.stored import read_config
from herl.errors import InputError
from herl.runs.folder import read_record
from tests.datasets.logs import ENV, SMALL, rows, save

WANDERER = """\
import os
from tests.toy_envs import PointReach

os.chdir(os.environ["ELSEWHERE"])

def embed(goals):
    return goals

class Task(PointReach):
    pass
"""


@pytest.fixture
def quick(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [*toy, "total_steps=160", "env.workers=0", "agent.compiled=false"]


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    """The folder that the module `wanderer` changes to when it is imported."""
    (tmp_path / "wanderer.py").write_text(WANDERER)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("ELSEWHERE", str(tmp_path / "elsewhere"))
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    yield tmp_path / "elsewhere"
    sys.modules.pop("wanderer", None)


def test_a_callback_that_changes_the_folder_does_not_split_the_run(quick, elsewhere, tmp_path):
    class Moves(herl.Callback):
        def on_step(self, run):
            os.chdir(elsewhere)

    result = herl.train(run_dir="run", overrides=quick, callbacks=[Moves()])
    assert result.run_dir == tmp_path / "run"
    assert read_record(result.run_dir)["status"] == "finished"
    assert list(elsewhere.iterdir()) == []


def test_paths_and_workers_start_from_the_folder_of_the_call(quick, elsewhere, tmp_path):
    herl.train(run_dir="first", overrides=quick)
    assert main(["record", "first", "-o", "shown.npz", "--episodes=1"]) == 0
    words = ["env.id=wanderer:Task", "task.max_episode_steps=20", "env.workers=1", "start_from=first"]
    result = herl.train(overrides=[*quick, *words, "demonstrations.path=shown.npz"])
    assert result.run_dir.parent == tmp_path / "runs"
    os.chdir(tmp_path)
    del sys.modules["wanderer"]
    assert main(["record", str(result.run_dir), "-o", "more.npz", "--episodes=1"]) == 0
    assert (tmp_path / "more.npz").exists()
    assert list(elsewhere.iterdir()) == []


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")])
def test_torchs_modes_do_not_change_a_run(quick, mode):
    plain = herl.train(overrides=quick).policy
    with mode():
        result = herl.train(overrides=iter(quick), callbacks=None)
        assert herl.evaluate(result.policy, episodes=1, overrides=None).episodes == 1
    assert result.updates > 0
    assert all(map(torch.equal, plain.network.parameters(), result.policy.network.parameters()))


def test_a_partial_serves_as_an_agent(quick):
    assert herl.train(agent=partial(SAC, temperature=0.5), overrides=quick).updates > 0


class Short(herl.Callback):
    def on_evaluation(self, run):
        pass


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"callbacks": [Short()]}, r"Short.on_evaluation must be a function that takes \(run, score\)"),
        ({"agent": torch.nn.Linear(2, 2)}, "instance of Linear"),
        ({"replay": {1: 2}}, "replay.1 is no config key"),
        ({"replay": {"transform": lambda batch: batch}}, "replay.transform must be a function"),
        ({"replay": dict}, "takes keys and values"),
        ({"config_dir": 3}, "config_dir must be"),
        ({"run_dir": Path(__file__) / "run"}, "a file is in the way"),
        ({"overrides": {"seed": 1}}, "list of strings"),
        ({"overrides": None, "seed": -1}, "seed must be at least 0"),
    ],
)
def test_a_wrong_argument_is_named_before_training(quick, arguments, words, tmp_path):
    with pytest.raises(InputError, match=words):
        herl.train(**{"overrides": quick} | arguments)
    assert list(tmp_path.iterdir()) == []


def test_a_tag_must_be_text(quick):
    class Logs(herl.Callback):
        def on_step(self, run):
            run.log(3, 1.0)

    with pytest.raises(InputError, match="the name is 3"):
        herl.train(overrides=quick, callbacks=[Logs()])


@pytest.mark.parametrize(
    "words",
    [
        "student.learning_rate=0.1",
        "images.features=8",
        "relay.share=0.5",
        "exploration.relay_share=0.1",
        "exploration.noise=0.5 agent=sac",
        "exploration.correlation=0.5 exploration.noise=0",
        "inputs.detail_weight=0.5",
        "inputs.effector_gap=true",
        "env.reduced_physics=true",
        "replay.symmetry_updates=5",
        "films.episodes=2",
        "goals.horizon=3",
        "goals.pool_size=500",
        "window.horizon=5 window=ere",
        "agent.target_entropy=-3 agent=sac agent.learn_temperature=false",
    ],
)
def test_a_typed_key_that_can_have_no_effect_is_refused(quick, words, tmp_path, capsys):
    assert main(["train", *quick, *words.split()]) == 1
    assert f"{words.partition('=')[0]} would have no effect" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_that_holds_on_a_dataset_and_on_resuming_but_not_for_a_default(quick, tmp_path):
    with pytest.raises(InputError, match="needs a run without a dataset"):
        herl.train(dataset=save(tmp_path, rows()), exploration={"noise": 0.5}, overrides=[*ENV, *SMALL])
    result = herl.train(student={"learning_rate": 0.001}, relay={"share": 0}, overrides=quick)
    with pytest.raises(InputError, match="needs a student"):
        herl.train(resume=result.run_dir, student={"learning_rate": 0.1})


def test_a_run_without_an_environment_has_no_id(quick, tmp_path):
    task = {"achieved_goal_indices": [0, 1], "tolerance": 0.1}
    arrays = {key: value for key, value in rows().items() if "goal" not in key}
    folder = herl.train(dataset=save(tmp_path, arrays), task=task, total_updates=2, overrides=SMALL).run_dir
    assert read_record(folder)["env_id"] is None
    assert "env:\n  id: null\n" in (folder / "config.yaml").read_text()
    assert herl.train(resume=folder, total_updates=4).updates == 4
    assert read_config(folder)["dataset"] == str(tmp_path / "logs.npz")
