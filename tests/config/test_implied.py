"""What herl makes of what was typed: the preset that follows from it, and the key that was meant."""

import pytest

from herl.cli.main import main
from herl.config.compose import Composer
from herl.errors import InputError

FILES = {
    "alone.yaml": "env: {id: Mine-v0}",
    "on_top.yaml": "defaults: [config, _self_]\nenv: {id: Mine-v0}",
    "seeded.yaml": "seed: 0",
    "reach.yaml": "defaults: [{env: fetch_reach}, _self_]\nenv: {id: Mine-v0}",
    "experiment/mine.yaml": "# @package _global_\nenv: {id: Mine-v0}",
}


@pytest.mark.parametrize(
    ("name", "words", "expected"),
    [
        (None, "env.id=Mine-v0", ("Mine-v0", "auto", 200_000)),
        (None, "experiment=mine", ("Mine-v0", "auto", 200_000)),
        ("alone", "", ("Mine-v0", "auto", 200_000)),
        ("on_top", "", ("Mine-v0", "auto", 200_000)),
        ("seeded", "env.id=Mine-v0", ("Mine-v0", "auto", 200_000)),
        (None, "env.id=Mine-v0 recipe=plain", ("Mine-v0", "plain", 200_000)),
        (None, "env.id=Mine-v0 env=fetch_reach", ("Mine-v0", "plain", 20_000)),
        ("reach", "", ("Mine-v0", "plain", 20_000)),
        ("seeded", "", ("FetchReach-v4", "plain", 20_000)),
        (None, "", ("FetchReach-v4", "plain", 20_000)),
    ],
)
def test_an_id_takes_no_preset_unless_one_is_chosen(name, words, expected, tmp_path):
    (tmp_path / "experiment").mkdir()
    for file, text in FILES.items():
        (tmp_path / file).write_text(text)
    with Composer(tmp_path, name=name) as composer:
        for config in composer.compose(words.split()), composer.compose_job(words.split(), 0)[0]:
            assert (config.env.id, config.recipe, config.total_steps) == expected


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("learning_rate", "'agent.learning_rate'"),
        ("learning.lr", "'agent.learning_rate'"),
        ("hidden", "'agent.hidden'"),
        ("agent.batch_size", "'learning.batch_size'"),
        ("student.learning_rat", "'student.learning_rate'"),
        ("env.seed", "'seed'"),
        ("buffer_size", "'replay.capacity'"),
        ("sampler.share", "another option for sampler: impacts, moving"),
        ("temperature", "another option for agent: sac, tqc"),
    ],
)
def test_the_key_that_was_meant_is_named(typed, meant):
    with Composer() as composer, pytest.raises(InputError, match=meant):
        composer.compose([f"{typed}=1"])


@pytest.mark.parametrize("command", ["train", "robustness run"])
def test_only_a_command_that_can_sweep_advises_it(command, capsys):
    assert main([*command.split(), "perturb.mass=range(3)"]) == 1
    assert ("Add -m" in capsys.readouterr().err) == (command == "train")
