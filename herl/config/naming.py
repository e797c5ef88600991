"""A complete config in the words of the command line."""

from collections import ChainMap
from typing import Any

import yaml

from herl.config.resolve import TARGET, leaves
from herl.config.settings import BORROWED_GROUPS, GIVEN, STAGES, Config, config_folder


def as_overrides(config: Config) -> dict[str, Any]:
    """Every value by its dotted key, and each stage's option by the name of its group."""
    overrides = {key: value for key, value in leaves(config) if key != GIVEN}
    for stage in STAGES:
        overrides.pop(f"{stage}.{TARGET}", None)
        overrides[stage] = _option(stage, config.get(stage))
    return overrides


def _option(stage: str, values: Config | None) -> str:
    """The packaged option nearest to these values, or else the class that they build."""
    if not values:
        return "none"
    group = BORROWED_GROUPS.get(stage, stage)
    contents = {
        file.stem: read_option(group, file.stem) for file in sorted((config_folder() / group).glob("*.yaml"))
    }
    options = {name: content.get(group, content) for name, content in contents.items()}
    differences = {
        name: (sum(values.get(key) != value for key, value in option.items()), -len(option))
        for name, option in options.items()
        if option.get(TARGET) == values[TARGET]
    }
    return min(differences, key=differences.__getitem__, default=values[TARGET])


def read_option(group: str, option: str) -> Config:
    """A packaged option's values, with those that it inherits."""
    own: Config = yaml.safe_load((config_folder() / group / f"{option}.yaml").read_bytes())
    parents = [read_option(group, name) for name in own.pop("defaults", []) if name != "_self_"]
    return dict(ChainMap(own, *parents))
