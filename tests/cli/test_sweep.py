import json
import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
import yaml

from herl.cli import sweep
from herl.cli.main import main
from herl.config.groups import as_overrides
from herl.config.stored import read_config
from herl.core import machine
from herl.runs.folder import update_record
from herl.runs.progress import read_progress
from tests.datasets.logs import ENV, SMALL, rows, save
from tests.troubled_envs import OVERRIDES as TROUBLED


def same_policy(*runs):
    first, second = (torch.load(run / "policy.pt")["weights"] for run in runs)
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.slow
def test_a_job_equals_the_same_run_alone_also_in_parallel(train, toy, monkeypatch):
    monkeypatch.setattr(machine, "available_cores", lambda: 2)
    alone = train(*toy, "seed=2", name="alone")
    serial = train(*toy, "-m", "seed=1,2", name="serial")
    parallel = train(*toy, "cores=null", "-m", "seed=1,2", "--jobs=2", name="parallel")
    assert same_policy(alone, serial / "1")
    assert same_policy(alone, parallel / "1")
    assert not same_policy(alone, parallel / "0")
    assert yaml.safe_load((parallel / "0/config.yaml").read_text())["cores"] == 1


def status(run):
    return json.loads((run / "run.json").read_text())["status"]


@pytest.mark.slow
def test_an_interrupted_sweep_continues_where_it_stopped(toy, tmp_path, capsys):
    events = ["env.kwargs.events=[],[SIGTERM,slow,slow],[]", f"env.kwargs.pid={os.getpid()}"]
    words = ["train", "-m", *toy, *TROUBLED, *events, f"env.kwargs.once={tmp_path / 'once'}"]
    with pytest.raises(SystemExit, match="143"):
        main([*words, f"run_dir={tmp_path}"])
    assert "1 of the sweep's 3 runs have ended" in capsys.readouterr().out
    assert status(tmp_path / "1") == "interrupted"
    assert not (tmp_path / "2").exists()

    ended = (tmp_path / "0/run.json").stat().st_mtime_ns
    assert main([*words, f"run_dir={tmp_path}"]) == 1
    assert main([*words, "replay.n_step=2", f"resume={tmp_path}"]) == 1
    assert "other settings: replay.n_step was 1, not 2" in capsys.readouterr().err
    assert main([*words, f"resume={tmp_path}"]) == 0
    assert (tmp_path / "0/run.json").stat().st_mtime_ns == ended
    for job in "12":
        assert [row["env_steps"] for row in read_progress(tmp_path / job)] == [200, 400]


@pytest.mark.slow
def test_a_job_that_fails_exits_crashes_or_is_stuck_stops_no_other(toy, tmp_path, capsys):
    events = "env.kwargs.events=[SIGNOTHING],[exit],[SIGKILL],[block],[]"
    assert main(["train", "-m", *toy, *TROUBLED, events, "env.kwargs.after=1", f"run_dir={tmp_path}"]) == 1
    _, failed, exited, crashed, stuck = capsys.readouterr().err.splitlines()
    assert failed.startswith(f"{tmp_path / '0'}: ")
    assert "KeyError" in failed
    assert "sys.exit(0)" in exited
    assert "SIGKILL" in crashed
    assert "before its run did" in stuck
    assert status(tmp_path / "3") == "interrupted"
    assert (tmp_path / "3/checkpoint/state.npz").exists()
    assert status(tmp_path / "4") == "finished"


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """`planned("-m", "seed=1,2")` gives the config of each job by its folder, and runs none."""
    monkeypatch.chdir(tmp_path)
    jobs = {}
    monkeypatch.setattr(
        sweep, "run_jobs", lambda given, *_: jobs.update({job.folder.as_posix(): job.config for job in given})
    )

    def plan(*words):
        assert main(["train", *words]) == 0
        return jobs

    return plan


@pytest.mark.parametrize(
    ("words", "folders"),
    [
        ("hydra.sweep.dir=all", ["all/0", "all/1"]),
        ("run_dir=all hydra.sweep.subdir=seed${seed}", ["all/seed1", "all/seed2"]),
        ("run_dir=all hydra.sweep.subdir=${hydra.job.override_dirname}", ["all/seed=1", "all/seed=2"]),
        ("run_dir=runs/s${seed}", ["runs/s1", "runs/s2"]),
    ],
)
def test_hydras_keys_name_the_folders_of_a_sweep(planned, words, folders):
    assert list(planned("-m", "seed=1,2", *words.split())) == folders


@pytest.mark.slow
def test_runs_in_named_subfolders_are_counted_and_skipped_on_resuming(toy, tmp_path, capsys):
    words = ["train", "-m", *toy, "seed=4", "hydra.sweep.subdir=seeds/${seed}"]
    assert main([*words, f"hydra.sweep.dir={tmp_path}"]) == 0
    assert main([*words, f"resume={tmp_path}"]) == 0
    output = capsys.readouterr().out
    assert output.count("1 of the sweep's 1 runs have ended") == 2
    assert output.count(f"{tmp_path / 'seeds/4'} ended") == 1


@pytest.mark.parametrize(
    ("override", "key", "values"),
    [
        ("sampler=glob(*,exclude=[e*,i*,p*])", "sampler", ["moving", "uniform"]),
        ("second_goals=glob(f*)", "second_goals", ["final", "future"]),
        ("dataset=a.npz,b.npz", "dataset", ["a.npz", "b.npz"]),
        ("start_from=a b,c\\", "start_from", ["a b", "c\\"]),
        ("demonstrations.path=choice(a.npz,b.npz)", "demonstrations.path", ["a.npz", "b.npz"]),
        ("agent.hidden=[3],[4,4]", "agent.hidden", [(3,), (4, 4)]),
        ("agent.tau=range(0.25,0.6,0.25)", "agent.tau", [0.25, 0.5]),
    ],
)
def test_hydras_ways_to_list_values(planned, override, key, values):
    assert [as_overrides(config.to_dict())[key] for config in planned("-m", override).values()] == values


def test_a_file_can_define_the_sweep(planned, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/grid.yaml").write_text(
        "# @package _global_\n"
        "hydra: {mode: MULTIRUN, sweep: {dir: grid}, sweeper: {params: {seed: 'range(2)', agent: 'sac,td3'}}}"
    )
    jobs = planned("--config-dir=.", "+experiment=grid", "agent=tqc")
    chosen = {
        folder: (config.seed, as_overrides(config.to_dict())["agent"]) for folder, config in jobs.items()
    }
    assert chosen == {"grid/0": (0, "tqc"), "grid/1": (1, "tqc")}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("seed=1,-1", "seed must be"),
        ("agent.tau=0.1,7", "agent.tau must be at most 1"),
        ("window=ere window.eta=0.9,7", "window.eta must be at most 1, not 7"),
        ("seed=range(0)", "no values"),
        ("sampler=glob(x*)", "no values"),
        ("seed=shuffle(range(1000000000000))", "more than 10,000 jobs"),
        ("seed=range(101) replay.n_step=range(1,101)", "more than 10,000 jobs"),
        ("agent.tau=interval(0,1)", "grids"),
        ("seed=1,2 hydra.sweep.subdir=same", "the same folder"),
        ("hydra.run.dir=one", "hydra.sweep.dir"),
        ("hydra.job.name=a,b", "all jobs share"),
        ("hydra.sweeper.max_batch_size=2", "max_batch_size cannot be set"),
        ("hydra/sweeper=optuna", "hydra/sweeper/optuna"),
        ("--jobs=2 --ray", "only one of"),
        ("resume=. run_dir=other", "stays in its folder"),
    ],
)
def test_a_mistake_in_any_job_shows_before_the_first_starts(mistake, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "-m", *mistake.split()]) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert words in message
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_job_is_requeued_and_resumed_after_slurms_signals(toy, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    events = ["env.kwargs.events=[SIGTERM,SIGUSR2]", f"env.kwargs.once={tmp_path / 'once'}"]
    launcher = ["hydra/launcher=submitit_local", "hydra.launcher.cpus_per_task=${cores}"]
    assert main(["train", "-m", *toy, *TROUBLED, *events, *launcher, f"run_dir={tmp_path}"]) == 0
    [output] = [file.read_text() for file in (tmp_path / ".submitit").rglob("*_0_log.out")]
    assert output.index("Interrupted after 240 steps") < output.index("Requeued")
    assert [row["env_steps"] for row in read_progress(tmp_path / "0")] == [200, 400]


def test_the_objective_is_the_last_success_rate(toy, tmp_path):
    value = sweep.objective(
        [*toy, "env.kwargs.tolerance=2.0", "evaluation.final_episodes=16", f"run_dir={tmp_path}"]
    )
    assert 0 < value == pytest.approx(read_progress(tmp_path)[-1]["eval_success"])


def test_the_example_search_trains_with_what_it_reports(toy, tmp_path, monkeypatch, capsys):
    monkeypatch.delattr(os, "symlink")
    monkeypatch.setattr(sys, "argv", ["search", str(tmp_path), "--trials=1", *toy])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/tune_with_optuna.py"), run_name="__main__")
    tau = yaml.safe_load((tmp_path / "0/config.yaml").read_text())["agent"]["tau"]
    assert f"agent.tau={tau} " in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.parametrize("is_offline", [False, True])
def test_settings_that_herl_rewrites_do_not_block_resuming(is_offline, toy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, rows())
    words = [*ENV, *SMALL, "dataset=logs.npz", "total_updates=4"] if is_offline else [*toy, "goals=none"]
    assert main(["train", "-m", *words, "run_dir=sweep"]) == 0
    assert main(["train", "-m", *words, "resume=sweep"]) == 0


def test_a_job_of_the_first_release_goes_on_with_its_own_settings(planned, tmp_path):
    job = shutil.copytree(Path(__file__).parents[1] / "stored/format_1/push", tmp_path / "sweep/0")
    update_record(job, status="interrupted")
    stored = read_config(job)
    jobs = planned("-m", "env=fetch_push", f"seed={stored['seed']},77", "resume=sweep")
    assert jobs["sweep/0"].replay.relay
    assert jobs["sweep/0"].agent["hidden"] == tuple(stored["agent"]["hidden"])
    assert not jobs["sweep/1"].replay.relay
    assert main(["train", "-m", "env=fetch_push", "seed=77", "resume=sweep"]) == 1


def test_a_begun_job_keeps_its_config_when_its_preset_has_changed(planned, train, toy, tmp_path):
    (tmp_path / "experiment").mkdir()
    preset, words = tmp_path / "experiment/mine.yaml", [*toy, "total_steps=8", "-cd", ".", "experiment=mine"]
    preset.write_text("# @package _global_\nreplay: {n_step: 2}")
    update_record(train(*words, name="sweep/0"), status="interrupted")
    preset.write_text("# @package _global_\nreplay: {n_step: 3}")
    jobs = planned("-m", *words, "seed=0,1", "resume=sweep")
    assert [config.replay.n_step for config in jobs.values()] == [2, 3]


@pytest.mark.parametrize(
    ("varied", "is_checked"), [("seed=0,1 agent.tau=0.1,0.2", True), ("agent=ddpg,sac", False)]
)
def test_a_key_may_be_idle_in_some_jobs_if_they_differ_in_kind(varied, is_checked, tmp_path, monkeypatch):
    jobs = []
    monkeypatch.setattr(sweep, "run_jobs", lambda given, *_: jobs.extend(given))
    assert main(["train", "-m", "exploration.noise=0.1", *varied.split(), f"run_dir={tmp_path}"]) == 0
    assert {"exploration.noise" in job.typed for job in jobs} == {is_checked}
