"""A complete config in the words of the command line."""

from collections import ChainMap
from pathlib import Path
from typing import Any

import yaml

from herl.config.compose import config_folder
from herl.config.resolve import TARGET, leaves
from herl.config.settings import BORROWED_GROUPS, STAGES, Config


def as_overrides(config: Config) -> dict[str, Any]:
    """Every value by its dotted key, and each stage's option by the name of its group."""
    overrides = dict(leaves(config))
    for stage in STAGES:
        overrides.pop(f"{stage}.{TARGET}", None)
        overrides[stage] = _option(stage, config.get(stage))
    return overrides


def _option(stage: str, values: Config | None) -> str:
    """The packaged option nearest to these values, or else the class that they build."""
    if not values:
        return "none"
    files = sorted((config_folder() / BORROWED_GROUPS.get(stage, stage)).glob("*.yaml"))
    options = {file.stem: _read(file) for file in files}
    differences = {
        name: (sum(values.get(key) != value for key, value in option.items()), -len(option))
        for name, option in options.items()
        if option.get(TARGET) == values[TARGET]
    }
    return min(differences, key=differences.__getitem__, default=values[TARGET])


def _read(file: Path) -> Config:
    """An option's values, with those that it inherits."""
    own: Config = yaml.safe_load(file.read_bytes())
    parents = [_read(file.with_stem(name)) for name in own.pop("defaults", []) if name != "_self_"]
    return dict(ChainMap(own, *parents))
