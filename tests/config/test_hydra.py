"""What Hydra's tutorial teaches works, or is refused with the reason."""

import logging
import shlex
import shutil

import pytest
import yaml

from herl.cli.main import main
from herl.config.groups import as_overrides


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TASK_ID", "7")


@pytest.fixture
def printed(capsys):
    def run(words):
        capsys.readouterr()
        assert main(["train", *shlex.split(words)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def composed(printed):
    return lambda words: as_overrides(yaml.safe_load(printed(f"--cfg {words}")))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("seed=3 +cores=2 ++seed=4 replay={n_step:2}", {"seed": 4, "cores": 2, "replay.n_step": 2}),
        ("run_dir=s${seed}_${agent.policy_delay}_${hydra:runtime.choices.goals}", {"run_dir": "s0_2_mixed"}),
        ("seed=${oc.env:TASK_ID} hydra.run.dir=${seed} agent.hidden.1=5", {"seed": 7, "run_dir": "7"}),
        ("env=fetch_push ~replay.n_step seed=2 ~seed=2 ~cores", {"replay.n_step": 1, "seed": 0}),
        ("env=fetch_push ~replay replay.n_step=2", {"replay.n_step": 2, "replay.relay": False}),
        ("second_goals=future ~second_goals", {"second_goals": "none"}),
        (r"'run_dir=C:\runs\' 'start_from=a\'", {"run_dir": "C:\\runs\\", "start_from": "a\\"}),
        ("hydra.job.chdir=false hydra.output_subdir=null hydra/job_logging=disabled", {"seed": 0}),
    ],
)
def test_overrides(composed, words, expected):
    assert expected.items() <= composed(words).items()


def test_hydras_folder_is_the_runs(toy, tmp_path):
    assert main(["train", *toy, "seed=5", "hydra.run.dir=out/${seed}"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/5/policy.pt").exists()


def test_overrides_mean_the_same_on_resuming(train, toy, composed):
    folder = train(*toy, "replay.n_step=2")
    changed = composed(
        f"resume={folder} hydra.run.dir={folder} ~replay.n_step evaluation.every=${{total_steps}}"
    )
    assert (changed["replay.n_step"], changed["evaluation.every"]) == (1, 400)
    for mistake in ("replay.n_step=1e6", "stop_at_success=false", "total_steps=1,2", "hydra.job.chdir=true"):
        assert main(["train", "--cfg", f"resume={folder}", mistake]) == 1


def test_flags_that_print(printed):
    assert printed("-c job seed=3 --resolve") == printed("--cfg=job seed=3")
    assert printed("--cfg job -p agent.tau agent.tau=0.5") == "0.5\n"
    assert printed("-c -p evaluation").startswith("# @package evaluation\nevery:")
    assert yaml.safe_load(printed("--cfg hydra hydra.run.dir=x"))["hydra"]["run"] == {"dir": "x"}
    assert yaml.safe_load(printed("--cfg all")).keys() > {"hydra", "seed"}


def test_info_lists_the_chosen_files(printed, monkeypatch):
    # Hydra prints it through the root logger, which it sets up for that.
    for name, value in {"handlers": [], "level": logging.root.level}.items():
        monkeypatch.setattr(logging.root, name, value)
    assert "env/fetch_push" in printed("--info defaults env=fetch_push")


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        ("env: {id: Mine-v0}\nseed: 2", "", {"env.id": "Mine-v0", "seed": 2, "total_steps": 200_000}),
        ("agent: {tau: 0.5}", "env=fetch_push agent=sac", {"agent": "sac", "agent.tau": 0.5}),
        (
            "defaults: [env: fetch_push, agent: td3, _self_]\ntotal_steps: 5",
            "",
            {"agent": "td3", "total_steps": 5},
        ),
        ("defaults: [_self_, env: point_maze]\ntotal_steps: 5", "", {"total_steps": 300_000}),
        ("defaults: [config, _self_, override agent: sac]", "", {"agent": "sac", "env.id": "FetchReach-v4"}),
        ("seed: 1\nhydra: {run: {dir: 'x${seed}'}}", "+speed=fast", {"run_dir": "x1", "cores": 9}),
    ],
)
def test_a_primary_config_of_ones_own(composed, tmp_path, text, words, expected):
    (tmp_path / "conf/speed").mkdir(parents=True)
    (tmp_path / "conf/speed/fast.yaml").write_text("# @package _global_\ncores: 9")
    (tmp_path / "conf/mine.yaml").write_text(text)
    assert expected.items() <= composed(f"--config-path conf --config-name mine {words}").items()


def test_a_primary_config_may_have_its_extension_in_capitals(composed, tmp_path):
    (tmp_path / "mine.YAML").write_text("seed: 5")
    assert composed("--config-name mine.YAML")["seed"] == 5


def test_a_section_that_a_no_break_space_turned_into_text_is_shown(tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("env: \u00a0id")
    assert main(["train", "--config-name", "mine"]) == 1
    assert "env is a section, but holds '\\xa0id'" in capsys.readouterr().err


def test_the_search_path_adds_options(composed, tmp_path):
    (tmp_path / "more/env").mkdir(parents=True)
    (tmp_path / "more/env/mine.yaml").write_text("# @package _global_\nenv: {id: Mine-v0}")
    assert composed("hydra.searchpath=[file://more] env=mine")["env.id"] == "Mine-v0"


def test_a_runs_config_starts_the_same_run_again(train, toy, composed, tmp_path):
    first = train(*toy, "goals=final", "second_goals=future", "seed=3")
    assert main(["train", "--config-path", str(first), "--config-name", "config"]) == 0
    [again] = (tmp_path / "runs").iterdir()
    curves = [[line.split(",")[0] for line in (run / "progress.csv").open()] for run in (first, again)]
    assert curves[0] == curves[1]
    saved, repeated = (yaml.safe_load((run / "config.yaml").read_text()) for run in (first, again))
    assert repeated | {"run_dir": str(first)} == saved

    shutil.copy(first / "config.yaml", "copy.yaml")
    changed = composed("-cn copy.yaml goals=future selector=cher seed=4")
    expected = {"goals": "future", "goals.final": 0, "selector": "cher", "seed": 4, "run_dir": None}
    assert expected.items() <= changed.items()
    assert main(["train", "-cn", "copy.yaml", "env=fetch_push"]) == 1


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("hydra.job.chdir=true", "hydra.job.chdir cannot be set"),
        ("hydra.output_subdir=.hydra", "hydra.output_subdir cannot be set"),
        ("hydra.verbose=true", "hydra.verbose cannot be set"),
        ("+hydra.job.env_set.A=1", "hydra.job.env_set.A cannot be set"),
        ("-cn moving", "hydra.job.chdir cannot be set"),
        ("-cn absent", "no config absent.yaml"),
        ("hydra.sweep.dir=x", "Add -m"),
        ("hydra/launcher=basic", "Add -m"),
        ("hydra.run.dir=x run_dir=y", "only one of"),
        ("env.kwargs.log=${hydra:runtime.output_dir}", "hydra.runtime.output_dir"),
        ("seed=???", "seed: Missing mandatory value"),
        ("seed=${sed}", "seed: Interpolation key 'sed' not found"),
        ("~sed", "Did you mean 'seed'?"),
        ("~seed=1", "as seed is 0"),
        ("~agent.hidden.1", "Did you mean 'agent.hidden'?"),
        ("--cfg env.id=A-v0 agent.hidden.1=5", "list such as"),
        ("--cfg hydra.runtime.cwd=x", "cannot be set"),
        ("agent=[sac,td3]", "Choose from"),
        ("start_from=", "is empty"),
        ("--cfg -p agnet", "no agnet"),
        ("-p agent", "needs --cfg"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(words, reason, tmp_path, capsys):
    (tmp_path / "moving.yaml").write_text("hydra: {job: {chdir: true}}")
    assert main(["train", *words.split()]) == 1
    [message] = capsys.readouterr().err.splitlines()
    assert reason in message
