"""What a run takes from the config of the run that it starts from."""

from collections.abc import Collection
from copy import deepcopy
from pathlib import Path

from herl.config.resolve import builds_something, options
from herl.config.settings import GIVEN, SECTIONS, Config
from herl.config.stored import read_config
from herl.errors import require
from herl.runs.folder import CONFIG_FILE, has_checkpoint


def with_networks_of_start(config: Config, typed: Collection[str]) -> Config:
    """The config with the networks of `start_from`, where a file asks for others on the same task.

    A preset may have changed since that run. Keys that were typed stay, and are refused if they differ.
    """
    folder = config["start_from"] and Path(config["start_from"]).expanduser()
    if not (folder and has_checkpoint(str(folder))):
        return config
    earlier, result = read_config(folder), deepcopy(config)
    if earlier["env"].get("id") != config["env"]["id"]:
        return config
    taken = [earlier.get("inputs"), earlier.get("actions"), earlier["agent"].get("hidden")]
    require(
        not builds_something(taken), f"{folder / CONFIG_FILE} names code in place of its networks' sizes."
    )
    for key in {*config[GIVEN]} - {*typed}:
        section, _, name = key.partition(".")
        if section in ("inputs", "actions") and name:
            result[section][name] = earlier[section].get(name, options(SECTIONS[section])[name])
        elif key == "agent.hidden" and "hidden" in earlier["agent"]:
            result["agent"]["hidden"] = earlier["agent"]["hidden"]
        elif key == "agent.dynamics_weight" and not earlier["agent"].get(name):
            result["agent"][name] = 0.0
    return result
