import json
import runpy
import signal
import sys
from pathlib import Path

import pytest
import torch
import yaml

from herl.cli import sweep
from herl.cli.main import main
from herl.core import machine
from herl.runs.progress import read_progress
from herl.training.trainer import Trainer


def same_policy(*runs):
    first, second = (torch.load(run / "policy.pt")["weights"] for run in runs)
    return all(torch.equal(first[name], second[name]) for name in first)


def test_a_job_equals_the_same_run_alone_also_in_parallel(train, toy, monkeypatch):
    monkeypatch.setattr(machine, "available_cores", lambda: 2)
    alone = train(*toy, "seed=2", name="alone")
    serial = train(*toy, "-m", "seed=1,2", name="serial")
    parallel = train(*toy, "cores=null", "-m", "seed=1,2", "--jobs=2", name="parallel")
    assert same_policy(alone, serial / "1")
    assert same_policy(alone, parallel / "1")
    assert not same_policy(alone, parallel / "0")
    assert yaml.safe_load((parallel / "0/config.yaml").read_text())["cores"] == 1


def test_an_interrupted_sweep_continues_where_it_stopped(toy, tmp_path, monkeypatch, capsys):
    words, report, reports = ["train", "-m", *toy, "seed=1,2,3"], Trainer._evaluate, []

    def stop_in_the_second_job(*arguments):
        reports.append(report(*arguments))
        if len(reports) == 3:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Trainer, "_evaluate", stop_in_the_second_job)
    with pytest.raises(SystemExit):
        main([*words, f"run_dir={tmp_path}"])
    assert "1 of the sweep's 3 runs have ended" in capsys.readouterr().out

    assert main([*words, f"run_dir={tmp_path}"]) == 1
    assert main([*words, "replay.n_step=2", f"resume={tmp_path}"]) == 1
    assert "began with other settings" in capsys.readouterr().err
    assert main([*words, f"resume={tmp_path}"]) == 0
    assert len(reports) == 6
    assert [row["env_steps"] for row in read_progress(tmp_path / "1")] == [200, 400]


def test_a_failed_job_stops_no_other(toy, tmp_path, capsys):
    ids = "env.id=tests.toy_envs:Missing-v0,tests.toy_envs:Plane-v0"
    assert (
        main(["train", "-m", *(each for each in toy if "env.id" not in each), ids, f"run_dir={tmp_path}"])
        == 1
    )
    assert "Missing-v0" in capsys.readouterr().err
    assert json.loads((tmp_path / "1/run.json").read_text())["status"] == "finished"


def test_a_mistake_in_the_last_job_shows_before_the_first_starts(toy, tmp_path):
    assert main(["train", "-m", *toy, "seed=1,-1", f"run_dir={tmp_path / 'sweep'}"]) == 1
    assert not (tmp_path / "sweep").exists()


def test_the_objective_is_the_last_success_rate(toy, tmp_path):
    value = sweep.objective(
        [*toy, "env.kwargs.tolerance=2.0", "evaluation.final_episodes=16", f"run_dir={tmp_path}"]
    )
    assert 0 < value == pytest.approx(read_progress(tmp_path)[-1]["eval_success"])


def test_the_example_search_trains_with_what_it_reports(toy, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["search", str(tmp_path), "--trials=1", *toy])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tune_with_optuna.py"), run_name="__main__")
    tau = yaml.safe_load((tmp_path / "0/config.yaml").read_text())["agent"]["tau"]
    assert f"agent.tau={tau} " in capsys.readouterr().out.splitlines()[-1]
