"""docs/configuration.md lists exactly the options, keys and defaults that exist."""

import json
from pathlib import Path

import pytest
import yaml

from herl.config import limits
from herl.config.compose import Composer
from herl.config.settings import GIVEN, SECTIONS, STAGES
from herl.errors import InputError

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


def table(heading):
    lines = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0].splitlines()
    return [
        [cell.strip() for cell in line.replace("`", "").split("|")[1:]] for line in lines if line[:3] == "| `"
    ]


@pytest.fixture
def composer():
    with Composer() as composer:
        yield composer


def test_the_groups_and_their_options(composer):
    listed = {group: sorted(row[1].split(", ")) for row in table("Groups") for group in row[0].split(", ")}
    assert listed == {
        group: sorted(composer.options(group)) for group in ("env", "experiment", "recipe", *STAGES)
    }


def test_the_keys_and_their_defaults(composer):
    config = json.loads(json.dumps(composer.compose(["env=custom", "env.id=A-v0"])))
    real = {key: value for key, value in config.items() if key not in (*SECTIONS, *STAGES, GIVEN, "recipe")}
    real |= {
        f"{name}.{key}": value for name in SECTIONS.keys() - {"task"} for key, value in config[name].items()
    }
    assert {row[0]: yaml.safe_load(row[1]) for row in table("Keys")} == real | {"env.id": None}


def test_the_agents_keys_and_their_defaults(composer):
    for agent in composer.options("agent"):
        real = json.loads(
            json.dumps(composer.compose(["env=custom", "env.id=A-v0", f"agent={agent}"])["agent"])
        )
        rows = [row for row in table("Agent keys") if row[1] == "all" or agent in row[1].split(", ")]
        assert {row[0] for row in rows} == {f"agent.{key}" for key in real.keys() - {"_target_"}}
        for key, _, default, meaning, _ in rows:
            exception = meaning.partition("; ")[2].partition(" for ")
            stated = exception[0] if agent in exception[2] else default
            assert real[key.removeprefix("agent.")] == yaml.safe_load(stated), (agent, key)


def test_the_limits(composer):
    stated = {key: int(row[1].replace(",", "")) for row in table("Limits") for key in row[0].split(", ")}
    assert stated.items() >= {(key, most) for key, most in limits.MOST.items() if most < limits.GREATEST}
    for key in stated.keys() - limits.MOST.keys():
        with pytest.raises(InputError, match=rf"{key} must be .* {stated[key]:,}\."):
            composer.compose(["env=custom", "env.id=A-v0", f"{key}={stated[key] + 1}"])
