"""Somebody else's run folder holds no surprise."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import yaml

import herl
from herl.cli.main import main
from herl.config.stored import read_config
from herl.errors import InputError
from herl.runs.folder import update_record

MODULE = """\
import sys
from tests.toy_envs import PointReach

print("IMPORTED", file=sys.stderr)

def embed(goals):
    return goals

class Noted(PointReach):
    def __init__(self, note):
        super().__init__()
        print("NOTED", note, file=sys.stderr)
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("theirs", None)


def rewrite(run, section, **values):
    """As if the run had been made with these settings."""
    config = yaml.safe_load((run / "config.yaml").read_text())
    config[section] = config.get(section, {}) | values
    (run / "config.yaml").write_text(yaml.safe_dump(config))


@pytest.fixture
def elsewhere(run, module, tmp_path, monkeypatch):
    """`run` is a copy, opened by a user who has never seen it. It names a module that reports its import."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another home"))
    rewrite(run, "task", goal_embedding={"_target_": "theirs.embed", "_partial_": True})
    return run


def rename_environment(file, name):
    content = torch.load(file, weights_only=True)
    text = json.dumps(content.get("environment")).replace("tests.toy_envs:PointReach-v0", name)
    content["spec"]["id"], content["environment"] = name, json.loads(text)
    torch.save(content, file)


@pytest.mark.parametrize(
    "command",
    [
        "eval run --episodes=1",
        "eval run/best_policy.pt --episodes=1",
        "record run -o x.npz --episodes=1",
        "robustness run --episodes=1 perturb.action_noise=0,0.1",
        "train resume=run",
        "train resume=run --cfg",
        "train -cn run/config.yaml --cfg",
        "train -cp run --cfg",
    ],
)
def test_a_run_from_elsewhere_imports_nothing_without_consent(elsewhere, command, herl_command):
    rewrite(elsewhere, "env", id="theirs:PointReach")
    for name in ("policy.pt", "best_policy.pt"):
        rename_environment(elsewhere / name, "theirs:PointReach")
    [message] = herl_command(*command.split(), status=1)
    assert "would import theirs:PointReach" in message
    assert "--trust" in message
    assert "theirs" not in sys.modules
    herl_command(*command.split(), "--trust")
    Path("x.npz").unlink(missing_ok=True)
    herl_command(*command.split())


def test_exporting_builds_no_foreign_agent(elsewhere, herl_command):
    rewrite(elsewhere, "agent", _target_="theirs.Agent")
    content = torch.load(elsewhere / "policy.pt", weights_only=True)
    torch.save(content | {"own_network": {"name": "Net", "hidden_size": 0}}, elsewhere / "policy.pt")
    assert "import theirs.Agent" in herl_command("export", "run", status=1)[0]
    assert "theirs" not in sys.modules


def test_python_asks_too(elsewhere):
    for call in (partial(herl.train, resume=elsewhere), partial(herl.evaluate, elsewhere, episodes=1)):
        with pytest.raises(InputError, match="trust=True"):
            call()
        with pytest.raises(InputError, match="True or False"):
            call(trust="no")
    assert "theirs" not in sys.modules
    assert herl.evaluate(elsewhere, episodes=1, trust=True).episodes == 1
    assert herl.train(resume=elsewhere, trust=True).env_steps == 120


def test_a_stored_config_cannot_consent(elsewhere, herl_command):
    (elsewhere / "config.yaml").write_text("trust: true\n" + (elsewhere / "config.yaml").read_text())
    herl_command("train", "resume=run", status=1)
    assert "theirs" not in sys.modules


def test_resuming_a_sweep_asks_about_what_was_not_typed(elsewhere, toy, tmp_path, herl_command):
    rewrite(elsewhere, "sampler", _target_="theirs.Sampler")
    elsewhere.rename("0")
    [message] = herl_command("train", "-m", *toy, "seed=0,1", f"resume={tmp_path}", status=1)
    assert "theirs.Sampler" in message
    assert "toy_envs" not in message
    assert "theirs" not in sys.modules


def test_a_run_of_registered_things_needs_no_consent(tmp_path, herl_command):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/format_1/push", tmp_path / "push")
    herl_command("train", f"resume={folder}", "--cfg")


def test_ones_own_run_needs_none_when_copied_or_in_another_home(train, toy, tmp_path, monkeypatch):
    def opens(folder):
        return main(["train", f"resume={folder}", "--cfg"]) == 0

    own = train(*toy, "total_steps=8", "env.workers=0")
    copy = shutil.copytree(own, tmp_path / "copy")
    assert opens(copy)
    moved = own.rename(tmp_path / "moved")
    # As in a container, whose home is new at each start and cannot be relied on.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "copy" / "policy.pt"))
    assert opens(moved)
    assert not opens(copy)
    user = os.geteuid()
    monkeypatch.setattr(os, "geteuid", lambda: user + 1)
    assert not opens(moved)


def test_a_copy_of_ones_own_policy_needs_none(run, tmp_path, herl_command):
    herl_command("eval", shutil.copy(run / "best_policy.pt", tmp_path / "lone.pt"), "--episodes=1")


def test_consent_is_for_one_run(run, tmp_path, herl_command):
    update_record(run, run_id="another run")
    assert "import tests.toy_envs" in herl_command("train", f"resume={run}", status=1)[0]


@pytest.mark.parametrize(
    ("section", "values", "effect"),
    [
        ("task", {"reward": {"_target_": "theirs.embed", "_partial_": True}}, "import theirs.embed"),
        ("task", {"reward": {"_target_": "herl.geometry.np.asarray"}}, "import herl.geometry.np.asarray"),
        ("agent", {"hidden": [{"_target_": "theirs.embed"}]}, "import theirs.embed"),
        ("env", {"kwargs": {"env_id": "theirs:Old-v0"}}, "import theirs:Old-v0"),
        ("tracking", {"wandb": "theirs"}, "connect to tracking.wandb=theirs"),
        ("tracking", {"mlflow": "theirs"}, "connect to tracking.mlflow=theirs"),
        ("ray", {"collectors": 2}, "connect to ray.address=auto"),
        ("ray", {"address": "theirs"}, "connect to ray.address=theirs"),
        ("hydra", {"searchpath": ["pkg://theirs"]}, "follow hydra={'searchpath': ['pkg://theirs']}"),
    ],
)
@pytest.mark.parametrize("words", ["resume=run", "--config-name=run/config.yaml"])
def test_an_edit_of_ones_own_run_inherits_no_consent(
    run, module, herl_command, section, values, effect, words
):
    rewrite(run, section, **values)
    [message] = herl_command("train", words, "--cfg", status=1)
    assert f"would {effect}. " in message
    assert "theirs" not in sys.modules


def test_a_tracker_that_is_switched_off_needs_no_consent(run, herl_command):
    rewrite(run, "tracking", wandb="theirs")
    herl_command("train", f"resume={run}", "tracking.wandb=null", "--cfg")


def test_starting_from_a_run_takes_none_of_its_code_or_trackers(elsewhere, toy, train, herl_command):
    rewrite(elsewhere, "tracking", mlflow="theirs")
    update_record(elsewhere, chosen=["task.goal_embedding", "tracking.mlflow", "replay.capacity"])
    config = read_config(train(*toy, "recipe=auto", "total_steps=8", "start_from=run", name="next"))
    assert (config["replay"]["capacity"], config["tracking"]["mlflow"]) == (200, None)
    rewrite(elsewhere, "agent", hidden={"_target_": "theirs.embed", "goals": [16, 16]})
    Path("mine.yaml").write_text("env: {id: 'tests.toy_envs:PointReach-v0'}\nagent: {hidden: [8]}")
    assert "names code" in herl_command("train", "-cn", "mine.yaml", "start_from=run", status=1)[-1]
    assert "theirs" not in sys.modules


def test_a_runs_folder_is_not_searched_for_options(run, module, capfd):
    (run / "recipe").mkdir()
    (run / "recipe/auto.yaml").write_text("# @package _global_\nsampler: {_target_: theirs.embed}")
    assert main(["train", "-cp", "run", "recipe=auto", "--cfg"]) == 0
    assert "theirs" not in capfd.readouterr().out


def test_the_current_folder_is_not_searched_for_a_run_that_names_no_module(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parents[1] / "stored/format_1/push", tmp_path / "push"))
    assert main(["train", "resume=.", "--cfg"]) == 0
    assert str(Path.cwd()) not in sys.path


def test_a_lone_policy_imports_nothing_without_consent(run, module, herl_command):
    rename_environment(shutil.copy(run / "policy.pt", "lone.pt"), "theirs:PointReach")
    message = herl_command("eval", "lone.pt", "--episodes=1", status=1)[-1]
    assert "lone.pt would import theirs:PointReach" in message
    assert "theirs" not in sys.modules


def test_plotting_imports_nothing(run, module):
    rewrite(run, "sampler", _target_="theirs.Sampler")
    assert main(["plot", "run", "-o", "curves.svg"]) == 0
    assert "theirs" not in sys.modules


def test_resuming_reads_no_environment_variable(run, module, capfd, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    rewrite(run, "env", id="theirs:Noted", kwargs={"note": r"\${oc.env:SECRET} ${oc.env:SECRET}"})
    for _ in range(2):
        assert main(["train", "resume=run", "--trust"]) == 0
        assert "NOTED \\${oc.env:SECRET} ${oc.env:SECRET}\n" in capfd.readouterr().err


def test_scoring_warns_of_other_package_versions(run, herl_command):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"versions": {"mujoco": "3.0.0"}}))
    assert "made with mujoco 3.0.0" in herl_command("eval", run, "--episodes=1")[0]
