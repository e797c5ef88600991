"""Stored runs that use a name which is gone."""

import shutil
from pathlib import Path

from herl.config.stored import read_config


def test_a_run_of_fast_ddpg_opens_as_one_of_ddpg(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "stored/format_2/relay", tmp_path / "run")
    for file in run / "config.yaml", run / "run.json":
        text = file.read_text()
        assert "herl.agents.DDPG" in text
        file.write_text(text.replace("herl.agents.DDPG", "herl.agents.FastDDPG"))
    assert read_config(run)["agent"]["_target_"] == "herl.agents.DDPG"
