"""No command replaces a result by something lesser, and resuming mends what the checkpoint can."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import herl
from herl.runs.progress import read_progress
from tests.saved import weights


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != ".lock"}


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def as_released(run):
    """Take out of the record what the first release did not write."""
    record = json.loads((run / "run.json").read_text())
    del record["checkpointed"]
    (run / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize("age", [lambda run: None, as_released])
def test_a_run_that_lost_its_checkpoint_is_not_begun_again(run, herl_command, age):
    age(run)
    shutil.rmtree(run / "checkpoint")
    before = contents(run)
    (message,) = herl_command("train", f"resume={run}", "total_steps=200", status=1)
    assert "state.npz is missing" in message
    assert contents(run) == before


def test_a_run_that_failed_before_its_first_checkpoint_begins_again(toy, tmp_path, herl_command):
    class Fails(herl.Callback):
        def on_step(self, run):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        herl.train(overrides=[*toy, "total_steps=8"], run_dir=tmp_path, callbacks=[Fails()])
    herl_command("train", f"resume={tmp_path}")
    assert [row["env_steps"] for row in read_progress(tmp_path)] == [8]


@pytest.mark.parametrize("survivor", ["best_policy.pt", "progress.csv"])
def test_a_new_run_does_not_replace_what_is_left_of_another(run, toy, herl_command, survivor):
    for file in contents(run).keys() - {run / survivor}:
        file.unlink()
    (message,) = herl_command("train", *toy, f"run_dir={run}", status=1)
    assert "another run_dir" in message


def test_resuming_rebuilds_damaged_policies(run, finished, herl_command):
    for name in ("policy.pt", "best_policy.pt"):
        content = (run / name).read_bytes()
        at = content.index(b"archive/data/7") + 100
        (run / name).write_bytes(content[:at] + bytes(64) + content[at + 64 :])
        assert "resume that run" in herl_command("eval", run / name, status=1)[0]
    assert "rebuilt from the checkpoint" in herl_command("train", f"resume={run}")[0]
    for name in ("policy.pt", "best_policy.pt"):
        assert torch.equal(weights(run, name), weights(finished, name))


def test_results_that_are_ahead_of_the_checkpoint_are_kept(run, finished, herl_command):
    herl_command("train", f"resume={run}", "total_steps=200")
    later = weights(run)
    shutil.copy(finished / "checkpoint/state.npz", run / "checkpoint")
    herl_command("train", f"resume={run}", "total_steps=124")
    assert torch.equal(weights(run / "withdrawn/1"), later)
    assert read_progress(run / "withdrawn/1")[-1]["env_steps"] == 200
    assert [row["env_steps"] for row in read_progress(run)] == [40, 80, 120, 124]


@pytest.mark.parametrize("age", [lambda run: None, as_released])
def test_a_config_that_is_cut_off_is_refused(run, herl_command, age):
    age(run)
    text = (run / "config.yaml").read_text()
    for size in (text.index("  future:"), text.index("actor_sampler: null") + 17):
        (run / "config.yaml").write_text(text[:size])
        before = contents(run)
        (message,) = herl_command("train", f"resume={run}", "total_steps=200", status=1)
        assert "config.yaml is cut off or damaged" in message
        assert contents(run) == before


def test_an_edit_of_the_config_is_used_but_refused_if_the_weights_would_mean_something_else(
    run, herl_command
):
    edit(run / "config.yaml", "learning_rate: 0.001", "learning_rate: 0.002")
    assert herl_command("train", f"resume={run}") == []
    assert "learning_rate: 0.002" in (run / "config.yaml").read_text()
    edit(run / "config.yaml", "layer_norm: true", "layer_norm: false")
    assert "agent.layer_norm is false here" in herl_command("train", f"resume={run}", status=1)[-1]


def test_files_that_were_only_saved_again_pass_in_silence(run, finished, herl_command):
    config = yaml.safe_load((run / "config.yaml").read_text())
    (run / "config.yaml").write_text("# Mine\n" + yaml.safe_dump(config, indent=4), "utf-16", newline="\r\n")
    lines = [line.split(",")[::-1] for line in (run / "progress.csv").read_text().splitlines()]
    text = "\r\n".join(",".join(f'"{cell}"' for cell in line) for line in lines).replace('"120"', "120.0")
    (run / "progress.csv").write_bytes(text.encode("utf-8-sig"))
    assert herl_command("train", f"resume={run}") == []
    assert (run / "progress.csv").read_text() == (finished / "progress.csv").read_text()


@pytest.mark.parametrize(("old", "new"), [(",", ";"), ("80,", "eighty,"), ("80,", "81,")])
def test_a_spoilt_curve_is_named_kept_and_restored(run, herl_command, old, new):
    edit(run / "progress.csv", old, new)
    spoilt = (run / "progress.csv").read_text()
    (message,) = herl_command("train", f"resume={run}", "total_steps=160")
    assert "progress.csv" in message
    assert [row["env_steps"] for row in read_progress(run)] == [40, 80, 120, 160]
    assert (run / "withdrawn/1/progress.csv").read_text() == spoilt


def as_a_spreadsheet_saves(text):
    """Sorted from the last evaluation to the first, with the columns reversed and no final line break."""
    header, *lines = [",".join(line.split(",")[::-1]) for line in text.splitlines()]
    return "\r\n".join([header, *lines[::-1]]).encode("utf-8-sig")


def test_a_curve_that_was_sorted_is_read_in_the_order_of_time(run, finished):
    (run / "progress.csv").write_bytes(as_a_spreadsheet_saves((run / "progress.csv").read_text()))
    np.testing.assert_equal(read_progress(run), read_progress(finished))


def test_saving_the_curve_while_the_run_trains_costs_no_row(run):
    stale = as_a_spreadsheet_saves((run / "progress.csv").read_text())

    class Saves(herl.Callback):
        def on_step(self, run):
            if run.env_steps == 164:
                (run.run_dir / "progress.csv").write_bytes(stale)

    herl.train(resume=run, total_steps=200, callbacks=[Saves()])
    assert [row["env_steps"] for row in read_progress(run)] == [40, 80, 120, 160, 200]


def test_a_curve_that_lacks_its_last_rows_is_named_and_restored(run, finished, herl_command, tmp_path):
    whole = (run / "progress.csv").read_text()
    (run / "progress.csv").write_text("".join(whole.splitlines(keepends=True)[:-1]))
    assert "progress.csv lacks the last rows" in herl_command("plot", run, "-o", tmp_path / "curves.svg")[0]
    herl_command("train", f"resume={run}")
    assert (run / "progress.csv").read_text() == whole


def test_a_spoilt_curve_of_which_the_checkpoint_has_no_copy_is_left_to_its_owner(tmp_path, herl_command):
    run = shutil.copytree(Path(__file__).parents[1] / "stored/format_1/sac", tmp_path / "run")
    edit(run / "progress.csv", ",", ";")
    before = contents(run)
    assert (
        "progress.csv is damaged in line 1" in herl_command("train", f"resume={run}", "--trust", status=1)[-1]
    )
    assert contents(run) == before
    (run / "progress.csv").unlink()
    herl_command("train", f"resume={run}", "total_steps=200", "agent.compiled=false")


def test_recording_replaces_no_file(run, herl_command, monkeypatch):
    monkeypatch.setenv("HOME", str(run))
    monkeypatch.setenv("USERPROFILE", str(run))
    assert "exists" in herl_command("record", run, "-o", "~/best_policy.pt", status=1)[0]
