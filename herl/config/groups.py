"""The groups whose options choose a class, and the options that come with herl."""

from collections import ChainMap
from pathlib import Path

import yaml

from herl.config.schema import TARGET, Values, leaves

DEFAULT_OPTIONS = {
    "agent": "ddpg",
    "curriculum": "none",
    "goals": "mixed",
    "selector": "none",
    "sampler": "uniform",
    "window": "all",
}
BORROWED_GROUPS = {"actor_goals": "goals", "second_goals": "goals", "actor_sampler": "sampler"}
"""Groups that are off by default, and take the options of another."""
GROUPS = (*DEFAULT_OPTIONS, *BORROWED_GROUPS)


def config_folder() -> Path:
    """The packaged `configs` folder, or that of the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def read_option(group: str, option: str) -> Values:
    """What a packaged option sets, by section. Most set only their own group, but `agent=dqn` sets more."""
    file = config_folder() / BORROWED_GROUPS.get(group, group) / f"{option}.yaml"
    own = yaml.safe_load(file.read_bytes())
    parents = [read_option(group, name)[group] for name in own.pop("defaults", []) if name != "_self_"]
    return own if group in own else {group: dict(ChainMap(own, *parents))}


def packaged_options(group: str) -> dict[str, Values]:
    """The class and the arguments of each option, by its name."""
    files = sorted((config_folder() / BORROWED_GROUPS.get(group, group)).glob("*.yaml"))
    return {file.stem: read_option(group, file.stem)[group] for file in files}


def as_overrides(values: Values) -> Values:
    """A config as it would be typed: each value by its dotted key, and each group's option by its name."""
    classes = [f"{group}.{TARGET}" for group in GROUPS]
    overrides = {key: value for key, value in leaves(values) if key not in classes}
    return overrides | {group: _nearest_option(group, values.get(group)) for group in GROUPS}


def _nearest_option(group: str, values: Values | None) -> str:
    """The packaged option that differs least from these values, or else the name of their class."""
    if not values:
        return "none"
    differences = {
        name: (sum(values.get(key) != value for key, value in option.items()), -len(option))
        for name, option in packaged_options(group).items()
        if option[TARGET] == values[TARGET]
    }
    return min(differences, key=differences.__getitem__, default=values[TARGET])
