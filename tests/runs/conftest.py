import shutil

import pytest

from herl.cli.main import main
from herl.envs import describe
from tests.conftest import TOY

DESCRIPTIONS = {}


@pytest.fixture(scope="package")
def finished(tmp_path_factory):
    """A run of 120 steps and three evaluations. Tests change only copies of it."""
    folder = tmp_path_factory.mktemp("finished") / "run"
    short = ("total_steps=120", "evaluation.every=40", "learning.warmup_steps=0", "stop_at_success=null")
    quick = ("task.max_episode_steps=5", "agent.compiled=false", "env.workers=0")
    assert main(["train", *TOY, *short, *quick, "replay.capacity=200", f"run_dir={folder}"]) == 0
    return folder


@pytest.fixture(autouse=True)
def _probe_each_environment_once(monkeypatch):
    """Probing is most of the time of these short commands."""

    def remembered(*arguments):
        if repr(arguments) not in DESCRIPTIONS:
            DESCRIPTIONS[repr(arguments)] = describe(*arguments)
        return DESCRIPTIONS[repr(arguments)]

    monkeypatch.setattr("herl.api.plan.describe", remembered)


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


@pytest.fixture
def herl_command(capfd):
    """Runs a command, checks its exit status, and returns what it printed on stderr, without the notes."""

    def call(*words, status=0):
        capfd.readouterr()
        found = main(list(map(str, words)))
        lines = capfd.readouterr().err.splitlines()
        assert found == status, lines
        return [line for line in lines if not line.startswith("Note:")]

    return call
