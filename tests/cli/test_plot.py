import csv
import json
import re
import sys

import pytest

from herl.cli.main import main
from herl.config.compose import Composer


@pytest.fixture
def write_run(tmp_path):
    """A run that was evaluated every 100 steps and 2 seconds."""

    def write(name, successes, *overrides):
        folder = tmp_path / "runs" / name
        folder.mkdir(parents=True)
        with Composer() as composer:
            (folder / "config.yaml").write_text(composer.compose([*overrides, f"run_dir={folder}"]).to_yaml())
        (folder / "run.json").write_text(json.dumps({"format_version": 1, "status": "finished"}))
        rows = [f"{100 * count},{2 * count},{rate},-3\n" for count, rate in enumerate(successes, 1)]
        (folder / "progress.csv").write_text(
            "env_steps,wall_seconds,eval_success,eval_return\n" + "".join(rows)
        )

    return write


@pytest.fixture
def plot(tmp_path, capsys):
    def run(*words, status=0):
        assert main(["plot", str(tmp_path / "runs"), "-o", str(tmp_path / "curves.svg"), *words]) == status
        return capsys.readouterr()

    return run


def test_seeds_are_grouped_under_the_options_that_differ(write_run, plot, tmp_path):
    write_run("0", [0.2, 0.9, 1.0], "seed=1", "selector=cher")
    write_run("1", [0.1, 0.5, 0.9], "seed=2", "selector=cher")
    write_run("2", [0.0, 0.1, 0.2], "seed=3", "selector=cher")
    write_run("3", [0.3], "seed=1", "selector=none")
    assert list(csv.reader(plot("--table", "csv").out.splitlines()))[1:] == [
        ["FetchReach-v4", "selector=cher", "3", "0.70", "0.20", "1.00", "2", "300", "6.0"],
        ["FetchReach-v4", "selector=none", "1", "0.30", "0.30", "0.30", "0", "", ""],
    ]
    assert "selector=cher (3" in (tmp_path / "curves.svg").read_text(encoding="utf-8")


def test_a_label_leaves_out_what_an_option_or_a_preset_brings(write_run, plot):
    write_run("0", [1], "goals=final", "replay.n_step=10")
    write_run("1", [1], "goals=final", "replay.n_step=2")
    write_run("2", [1], "goals=future", "replay.n_step=2")
    write_run("3", [1], "env=fetch_push")
    labels = [row["settings"] for row in csv.DictReader(plot("--table", "csv").out.splitlines())]
    assert labels == [
        "",
        "replay.n_step=2 goals=final",
        "replay.n_step=2 goals=future",
        "replay.n_step=10 goals=final",
    ]
    assert "| FetchReach-v4 | goals=final | 2 " in " ".join(plot("--by", "goals").out.split())


def test_runs_that_report_no_success_are_drawn_by_their_return(write_run, plot, tmp_path):
    write_run("0", ["", ""])
    write_run("just begun", [])
    assert "just begun has no evaluation yet" in plot().err
    assert "<!-- return -->" in (tmp_path / "curves.svg").read_text(encoding="utf-8")


def test_a_mistake_names_its_fix(write_run, plot, monkeypatch):
    assert "There is no run" in plot(status=1).err
    write_run("0", [1])
    assert "Did you mean 'agent'?" in plot("--by", "agnet", status=1).err
    assert "Did you mean 'eval_return'?" in plot("-y", "return", status=1).err
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    printed = plot(status=1)
    assert 'pip install ".[plot]"' in printed.err
    assert "| 1.00 " in printed.out


def test_stored_text_stays_text(write_run, plot, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    for name, note in enumerate(["${oc.env:SECRET}", "a|b\nc", r"$\x$ ${"]):
        write_run(str(name), [1], "env.kwargs.note=NOTE")
        file = tmp_path / "runs" / str(name) / "config.yaml"
        text = file.read_text().replace("NOTE", json.dumps(note))
        file.write_text(text.replace("FetchReach-v4", "=1+1"))
    assert sorted(row[:2] for row in csv.reader(plot("--table", "csv").out.splitlines()[1:])) == [
        ["'=1+1", r"env.kwargs.note=$\x$ ${"],
        ["'=1+1", "env.kwargs.note=${oc.env:SECRET}"],
        ["'=1+1", r"env.kwargs.note=a|b\nc"],
    ]
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in plot().out.splitlines()] == [10] * 5


def test_another_programs_folder_is_left_out(write_run, plot, tmp_path):
    write_run("0", [1])
    (tmp_path / "runs/other").mkdir()
    (tmp_path / "runs/other/run.json").write_text('{"status": "COMPLETED"}')
    printed = plot()
    assert "other/run.json" in printed.err.replace("\\", "/")
    assert len(printed.out.splitlines()) == 3


def test_labels_stay_short_across_presets(write_run, plot):
    write_run("0", [1], "env=fetch_push")
    write_run("1", [1], "env=fetch_push", "replay.n_step=7")
    write_run("2", [1], "env=custom", "env.id=FetchPush-v4", f"env.kwargs.note={'x' * 300}")
    labels = [row["settings"] for row in csv.DictReader(plot("--table", "csv").out.splitlines())]
    assert len(set(labels)) == 3
    assert max(map(len, labels)) <= 80
    assert any("replay.n_step=7" in label for label in labels)
