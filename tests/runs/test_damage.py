"""Whichever file of a run is cut or has a bit flipped, a command does as with the whole file, or names it."""

import io
import random
import shutil
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herl.cli.main import main
from herl.config.stored import read_config
from herl.errors import InputError
from herl.runs.folder import has_ended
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
        patch("herl.runs.comparison.draw_panels", lambda panels, _: produced.append(repr(panels))),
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
    return (status, out.getvalue().replace(str(run.parent), ""), produced), err.getvalue()


@cache
def whole_outcome(finished, command):
    with tempfile.TemporaryDirectory() as scratch:
        return outcome(shutil.copytree(finished, Path(scratch, "run")), command)[0]


def cut(content, place):
    return content[: place // 8 % len(content)]


def flip(content, place):
    at, bit = divmod(place % (8 * len(content)), 8)
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def damages(name):
    """A changed value in the config counts as the user's edit."""
    return [cut] if name == "config.yaml" else [cut, flip]


@pytest.mark.parametrize(("name", "damage"), [(name, each) for name in FILES for each in damages(name)])
def test_a_command_does_as_with_the_whole_file_or_names_the_damaged_one(finished, name, damage, tmp_path):
    place = random.Random(name + damage.__name__).getrandbits(32)
    for command in COMMANDS:
        if (name, damage, command) == ("progress.csv", flip, "plot"):
            continue  # Only the checkpoint's copy shows a changed digit, and plotting does not read that.
        run = shutil.copytree(finished, tmp_path / command / "run")
        file = max(run.rglob(name))
        file.write_bytes(damage(file.read_bytes(), place))
        found, message = outcome(run, command)
        said = [line for line in message.splitlines() if not line.startswith("Note:")]
        assert any(file.name in line for line in said) or found == whole_outcome(finished, command), command


@pytest.mark.parametrize("name", FILES[:2])
def test_the_same_holds_all_over_the_config_and_the_record(run, name, capsys):
    def read():
        return repr((read_config(run), read_progress(run), has_ended(run)))

    whole, expected = (run / name).read_bytes(), read()

    @settings(max_examples=20, derandomize=True, database=None, deadline=None)
    @given(st.sampled_from(damages(name)), st.sampled_from(range(8 * len(whole))))
    def check(damage, place):
        (run / name).write_bytes(damage(whole, place))
        try:
            is_named_or_harmless = read() == expected or name in capsys.readouterr().err
        except InputError as error:
            is_named_or_harmless = name in str(error)
        capsys.readouterr()
        assert is_named_or_harmless

    check()
