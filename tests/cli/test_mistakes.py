"""A mistake gets one message and a non-zero status before training, and leaves nothing behind."""

import pytest
import torch

from herl.cli.main import main


class Unrelated:
    pass


class TakesNothing:
    def __call__(self):
        pass


MISTAKES = [
    ("env=fetch_psuh", "Did you mean 'fetch_push'?"),
    ("agnet=sac", "Did you mean 'agent'?"),
    ("total_step=5", "Did you mean 'total_steps'?"),
    ("agent.hiden=[3]", "Did you mean 'agent.hidden'?"),
    ("agent.gamma=0.9", "Did you mean 'replay.gamma'?"),
    ("sac", "KEY=VALUE"),
    ("seed=1,2", "-m"),
    ("total_steps=many", "total_steps=many is not valid"),
    ("total_steps=1.5", "total_steps=1.5 is not valid"),
    ("total_steps=0", "total_steps must be at least 1"),
    ("stop_at_success=90", "stop_at_success must be at most 1"),
    ("replay.gamma=1.5", "replay.gamma must be"),
    ("replay.n_step=0", "n_step must be"),
    ("agent.tau=-1", "agent.tau must be"),
    ("agent.hidden=64", "list such as"),
    ("device=tpu", "'auto', 'cpu' or 'cuda'"),
    ("selector.ratio=3", "selector is off"),
    ("goals=none goals.original=0", "sum to zero"),
    ("sampler._target_=nowhere.Sampler", "cannot import 'nowhere.Sampler'"),
    (f"goals._target_={__name__}.Unrelated", "goals must derive from herl.replay.GoalMixture"),
    (f"goals=none actor_goals._target_={__name__}.Unrelated", "actor_goals must derive from"),
    (f"replay.transform={{_target_:{__name__}.Unrelated}}", "takes (batch, first, last)"),
    (f"env.training_goals={{_target_:{__name__}.Unrelated}}", "env.training_goals needs a function"),
    (f"env.training_goals={{_target_:{__name__}.TakesNothing}}", "takes (states, rng)"),
    ("inputs.rotations=true", "goals that are poses"),
    ("actions.relative=0.3", "joint targets"),
    ("actions.scale=1.5", "actions.scale"),
    ("env.action_repeat=2 agent=recurrent", "step by step"),
    ("env.action_repeat=0", "at least 1"),
    ("exploration.random_share=2", "random_share must be at most 1"),
    ("ray.collectors=-1", "ray.collectors must be"),
    ("goals=null", "Did you mean 'none'?"),
    ("~goals", "goals=none"),
    ("agent.seed=3", "Set seed=VALUE"),
    ("agent.action_size=3", "Leave it out"),
    ("films.episodes=0", "films.episodes must be"),
    ("checkpoints.every_seconds=-1", "checkpoints.every_seconds must be"),
    ("replay.shaping=-1", "shaping must be"),
    ("ray.collectors=50", "allows no update"),
    ("-m --ray ray.collectors=1", "Leave out --ray or"),
    ("--ray", "Add -m"),
    ("replay.relay=true", "task.effector"),
    ("replay.symmetries=[left_right]", "no symmetry 'left_right'"),
    ("env.num_envs=512", "allows no update"),
    ("replay.capacity=5", "must hold an episode"),
    ("replay.capacity=1e13", "Lower replay.capacity"),
    ("agent.cloning=1", "demonstrations.path"),
    ("demonstrations.path=absent.npz", "no demonstrations file"),
    ("env.id=null", "needs the environment's id"),
    ("env.id=FetchPush-v2", "FetchPush-v4"),
    ("env.id=FetchPuhs-v4", "FetchPush"),
    ("env.id=absent_package:Task-v0", "absent_package"),
    ("env.id=CartPole-v1", "has no goals"),
    ("env.id=Pendulum-v1", "goals=none"),
    ("env.backend=direct", "Fetch and Hand"),
    ("start_from=absent", "not a run folder"),
    ("resume=absent", "not a run folder"),
    pytest.param(
        "device=cuda", "cannot use a GPU", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="GPU")
    ),
]


@pytest.mark.parametrize(("mistake", "words"), MISTAKES)
def test_a_mistake_is_named_before_training(toy, mistake, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", *toy, *mistake.split()]) == 1
    message = capsys.readouterr().err
    assert words in message
    assert "Traceback" not in message
    assert len(message.splitlines()) <= 4
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("eval ~runs/x --video ~runs/x.gif", "no policy at ~runs/x"),
        ("export ~runs/x", "no policy at ~runs/x"),
        ("robustness ~runs/x ~env.kwargs.size=1", "no policy at ~runs/x"),
        ("plot ~runs/x", "no run in ~runs/x"),
        ("train resume=~runs/x", "~runs/x is not a run folder"),
        ("train start_from=~runs/x", "~runs/x is not a run folder"),
        ("train -m seed=1,2 resume=~runs/x", "~runs/x holds no sweep"),
        ("train dataset=~runs/x.npz", "~runs/x.npz"),
        ("train env=arm arm.file=~runs/x.xml", "~runs/x.xml"),
        ("train -cd ~runs", "~runs is not a folder"),
        ("train -cn ~runs/x", "no config ~runs/x.yaml"),
    ],
)
def test_a_tilde_that_names_no_user_is_part_of_the_path(command, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 1
    assert words in capsys.readouterr().err


def test_a_misspelt_command_gets_a_suggestion(capsys):
    assert main(["trian"]) == 2
    assert "Did you mean 'train'?" in capsys.readouterr().err


def test_an_existing_run_is_never_overwritten(train, toy, capsys):
    folder = train(*toy)
    before = {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
    assert main(["train", *toy, f"run_dir={folder}"]) == 1
    assert "already holds a run" in capsys.readouterr().err
    assert {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()} == before


@pytest.mark.parametrize("preset", [[], ["env=custom"]])
def test_check_takes_the_words_that_train_takes(preset, capsys):
    assert main(["check", *preset, "env.id=tests.toy_envs:PointReach-v0"]) == 0
    assert "herl train env=custom env.id=tests.toy_envs:PointReach-v0\n" in capsys.readouterr().out


def test_an_id_in_place_of_a_preset_is_pointed_to_its_key(capsys):
    assert main(["train", "env=my_task:Puck-v1"]) == 1
    assert "write env.id=NAME" in capsys.readouterr().err
