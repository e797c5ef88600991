"""Whichever file of a run is cut or has a bit flipped, a command does as with the whole file, or names it."""

import io
import shutil
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from herl.cli.main import main
from herl.runs.progress import read_progress
from tests.saved import weights

COMMANDS = {
    "eval": "eval run --episodes=1 --json",
    "best": "eval run/best_policy.pt --episodes=1 --json",
    "record": "record run -o shown.npz --episodes=1",
    "export": "export run",
    "plot": "plot run",
    "resume": "train resume=run total_steps=124",
}
FILES = ["config.yaml", "run.json", "progress.csv", "policy.pt", "best_policy.pt", "state.npz", "events.*"]


def outcome(run, command):
    """The exit status with all that the command produced, and its stderr. Rendering is slow and left out."""
    out, err, produced = io.StringIO(), io.StringIO(), []
    with (
        chdir(run.parent),
        redirect_stdout(out),
        redirect_stderr(err),
        patch("herl.runs.curves.draw", lambda groups, *_: produced.append(repr(groups))),
        patch("herl.agents.policy.onnx.export", lambda policy, _: str(policy.network.state_dict())),
    ):
        status = main(COMMANDS[command].split())
        if command == "resume" and not status:
            curve = [str(row | {"wall_seconds": 0}) for row in read_progress(run)]
            return (
                status,
                curve,
                weights(run).tolist(),
                weights(run, "best_policy.pt").tolist(),
            ), err.getvalue()
    produced += [file.read_bytes() for file in run.parent.glob("*.npz")]
    return (status, out.getvalue(), produced), err.getvalue()


@cache
def whole_outcome(finished, command):
    with tempfile.TemporaryDirectory() as scratch:
        return outcome(shutil.copytree(finished, Path(scratch, "run")), command)[0]


def cut(content, random):
    return content[: random.randrange(len(content))]


def flip(content, random):
    at = random.randrange(len(content))
    return content[:at] + bytes([content[at] ^ 1 << random.randrange(8)]) + content[at + 1 :]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [cut, flip])
@settings(max_examples=1, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
@given(random=st.randoms(use_true_random=True))
def test_a_command_does_as_with_the_whole_file_or_names_the_damaged_one(finished, name, damage, random):
    for command in COMMANDS:
        with tempfile.TemporaryDirectory() as scratch:
            run = shutil.copytree(finished, Path(scratch, "run"))
            file = max(run.rglob(name))
            file.write_bytes(damage(file.read_bytes(), random))
            found, message = outcome(run, command)
        said = [line for line in message.splitlines() if not line.startswith("Note:")]
        assert found == whole_outcome(finished, command) or any(file.name in line for line in said), command
