import pytest

from herl.config.compose import Composer
from herl.config.groups import as_overrides
from herl.errors import InputError
from herl.runs.progress import read_progress

MINE = """\
# @package _global_
defaults:
  - override /agent: sac
env:
  id: Mine-v0
total_steps: 1e6
replay:
  capacity: 2_000_000
agent:
  learning_rate: 3e-4
"""


def compose(tmp_path, content, group="env"):
    (tmp_path / "my configs" / group).mkdir(parents=True)
    (tmp_path / "my configs" / group / "mine.yaml").write_bytes(content)
    with Composer(tmp_path / "my configs") as composer:
        return composer.compose([f"{group}=mine"])


def assert_is_mine(config):
    assert config.env.id == "Mine-v0"
    assert (config.total_steps, config.replay.capacity) == (1_000_000, 2_000_000)
    assert isinstance(config.total_steps, int)
    assert (config.agent["_target_"], config.agent["learning_rate"]) == ("herl.agents.SAC", 0.0003)


@pytest.mark.parametrize("group", ["env", "experiment"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_preset_may_have_either_line_ending(tmp_path, group, newline):
    assert_is_mine(compose(tmp_path, MINE.replace("\n", newline).encode(), group))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_primary_config_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_text("# Größe\n" + MINE, encoding, newline="\r\n")
    with Composer(tmp_path, name="mine") as composer:
        assert_is_mine(composer.compose([]))


@pytest.mark.parametrize("group", ["env", "experiment"])
@pytest.mark.parametrize(
    ("first_line", "encoding"),
    [("", "utf-8-sig"), ("", "utf-16"), ("---\n", "utf-8"), ("# Mine\n", "utf-8")],
)
def test_a_preset_whose_header_hydra_would_miss_is_refused(tmp_path, group, first_line, encoding):
    with pytest.raises(InputError, match=r"mine\.yaml must begin with '# @package _global_', in UTF-8"):
        compose(tmp_path, (first_line + MINE).encode(encoding), group)


def test_an_option_may_have_a_byte_order_mark(tmp_path):
    text = "_target_: herl.agents.SAC\ntau: 0.5"
    assert compose(tmp_path, text.encode("utf-8-sig"), "agent").agent["tau"] == 0.5


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("capacity", "capasity", "Did you mean 'replay.capacity'"),
        ("  id", "\tid", "line 5"),
        ("# @package _global_\n", "", "@package _global_"),
    ],
)
def test_a_fault_in_a_file_is_named(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words):
        compose(tmp_path, MINE.replace(old, new).encode())


def test_paths_may_hold_spaces_and_punctuation(train, toy):
    folder = train(*toy, name="Zoë's runs (old), a=1")
    train(f"resume={folder}", "total_steps=6e2", name=folder.name)
    assert read_progress(folder)[-1]["env_steps"] == 600


@pytest.mark.parametrize("option", ["goals=jittered", "goals=mixed", "selector=cher", "selector=cher_paper"])
def test_an_option_is_labelled_by_its_own_name_and_not_its_parents(option):
    group, name = option.split("=")
    with Composer() as composer:
        assert as_overrides(composer.compose(["env=custom", "env.id=A-v0", option]).to_dict())[group] == name


@pytest.mark.parametrize("group", ["second_goals", "actor_sampler", "experiment"])
def test_null_leaves_an_optional_group_off(group):
    with Composer() as composer:
        assert composer.compose([f"{group}=null"]) == composer.compose([])
