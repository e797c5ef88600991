"""Settings that herl chooses once it has seen the environment. Whatever the user gave wins over them."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from herl.config.consent import foreign_effects
from herl.config.limits import check_limits
from herl.config.naming import read_option
from herl.config.resolve import TARGET, leaves, resolve
from herl.config.settings import GIVEN, STAGES, Config
from herl.config.stored import read_config
from herl.runs.folder import read_record


def has_own_agent(config: Config) -> bool:
    """The settings of one of herl's algorithms suit the others, but perhaps not a user's own."""
    return not str((config["agent"] or {}).get(TARGET)).startswith("herl.")


def refuses_effector(config: Config) -> bool:
    task = config["task"]
    return task["effector"] == [] or ("task.structure" in config[GIVEN] and not task["structure"])


def open_settings(config: Config, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings, by dotted key or by group, that the user has left to herl.

    An option brings along the keys that its file sets in other sections.
    """

    def is_open(key: str) -> bool:
        section, _, name = key.partition(".")
        if section == "agent":
            return not {f"agent.{name or TARGET}", key} & {*config[GIVEN]}
        # A stage of the replay is the user's as a whole, once they have set any part of it.
        prefix = f"{section if section in STAGES else key}."
        return not any(f"{each}.".startswith(prefix) for each in config[GIVEN])

    result = {key: value for key, value in settings.items() if is_open(key)}
    for group in result.keys() & STAGES:
        if isinstance(result[group], str) and group in (content := read_option(group, result[group])):
            del content[group]
            result |= {key: value for key, value in leaves(content) if is_open(key)}
    return result


def with_settings(config: Config, settings: Mapping[str, Any]) -> Config:
    """The config with settings by dotted key, or by group for an option or a whole section."""
    result = deepcopy({key: value for key, value in config.items() if key != GIVEN})
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if name:
            result[section][name] = value
        elif key in STAGES and isinstance(value, str):
            option = read_option(key, value)
            typed = {
                each: result[key][each] for each in result[key] or () if f"{key}.{each}" in config[GIVEN]
            }
            result[key] = option.get(key, option) | typed
        else:
            result[key] = value
    result = resolve(result)
    check_limits(result)
    return result


def earlier_choices(folder: Path) -> dict[str, Any]:
    """What herl chose for the run in this folder. It chooses no foreign code, whatever a record claims."""
    saved, choices = read_config(folder), {}
    for key in read_record(folder).get("chosen", []):
        section, _, name = str(key).partition(".")
        if section in saved and (not name or name in (saved[section] or ())):
            value = saved[section][name] if name else saved[section]
            if not foreign_effects({section: {name: value} if name else value}):
                choices[key] = value
    return choices


def as_it_began(config: Config, folder: Path) -> Config:
    """The config with the choices that were made for it when its run began in this folder."""
    return (
        with_settings(config, open_settings(config, earlier_choices(folder))) if GIVEN in config else config
    )
