"""Somebody else's run folder holds no surprise."""

import json
import sys

import pytest
import torch
import yaml

from herl.cli.main import main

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
    config, record = (
        yaml.safe_load((run / "config.yaml").read_text()),
        json.loads((run / "run.json").read_text()),
    )
    config[section] |= values
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    (run / "run.json").write_text(json.dumps(record | {"config": yaml.safe_dump(config)}))


@pytest.mark.parametrize(
    "command", ["eval run --episodes=1", "record run -o x.npz --episodes=1", "train resume=run"]
)
def test_foreign_code_is_named_before_it_is_imported(run, module, command, capfd):
    rewrite(run, "task", goal_embedding={"_target_": "theirs.embed", "_partial_": True})
    assert main(command.split()) == 0
    before, imported, _ = capfd.readouterr().err.partition("IMPORTED")
    assert imported
    assert "from outside herl: tests.toy_envs:PointReach-v0, theirs.embed\n" in before


def test_resuming_a_sweep_names_it_too(run, module, toy, tmp_path, capfd):
    rewrite(run, "sampler", _target_="theirs.embed")
    run.rename("0")
    assert main(["train", "-m", *toy, "seed=0,1", f"resume={tmp_path}"]) == 1
    assert "from outside herl: theirs.embed" in capfd.readouterr().err.partition("IMPORTED")[0]


def test_a_name_that_only_leads_through_herl_is_named_too(run, capfd):
    rewrite(run, "task", goal_embedding={"_target_": "herl.geometry.np.asarray", "_partial_": True})
    assert main(["eval", str(run), "--episodes=1"]) == 0
    assert "herl.geometry.np.asarray" in capfd.readouterr().err


def test_the_module_in_a_lone_policys_id_is_named_before_it_is_imported(run, module, capfd):
    content = torch.load(run / "policy.pt", weights_only=True)
    content["spec"]["id"] = "theirs:PointReach"
    torch.save(content, "lone.pt")
    assert main(["eval", "lone.pt", "--episodes=1"]) == 0
    before, imported, _ = capfd.readouterr().err.partition("IMPORTED")
    assert imported
    assert "lone.pt imports and runs code from outside herl: theirs:PointReach" in before


def test_plotting_imports_nothing(run, module):
    rewrite(run, "sampler", _target_="theirs.Sampler")
    assert main(["plot", "run", "-o", "curves.svg"]) == 0
    assert "theirs" not in sys.modules


def test_resuming_reads_no_environment_variable(run, module, capfd, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    rewrite(run, "env", id="theirs:Noted", kwargs={"note": r"\${oc.env:SECRET} ${oc.env:SECRET}"})
    for _ in range(2):
        assert main(["train", "resume=run"]) == 0
        assert "NOTED \\${oc.env:SECRET} ${oc.env:SECRET}\n" in capfd.readouterr().err


def test_a_tracker_that_resuming_would_send_to_is_named(run, capfd):
    rewrite(run, "tracking", wandb="theirs")
    assert main(["train", f"resume={run}", "--cfg"]) == 0
    assert "connects to other programs: tracking.wandb=theirs" in capfd.readouterr().err


def test_scoring_warns_of_other_package_versions(run, herl_command):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"versions": {"mujoco": "3.0.0"}}))
    assert "made with mujoco 3.0.0" in herl_command("eval", run, "--episodes=1")[0]
