# until merged: this whole file.
"""What a run takes from the config of the run that it starts from. It never takes that run's own code."""

from pathlib import Path

from herl.config.consent import foreign_effects
from herl.config.schema import Values, defaults_of, leaves, targets
from herl.config.settings import SECTIONS, Config
from herl.config.stored import read_config
from herl.errors import require
from herl.runs.folder import CONFIG_FILE, has_checkpoint, read_record


def earlier_choices(folder: Path) -> Values:
    """The settings that herl chose for the run in this folder, by dotted key or by group."""
    saved, choices = read_config(folder), {}
    for key in read_record(folder).get("chosen", []):
        section, _, name = str(key).partition(".")
        if section in saved and (not name or name in (saved[section] or ())):
            value = saved[section][name] if name else saved[section]
            if not foreign_effects({section: {name: value} if name else value}):
                choices[key] = value
    return choices


def with_networks_of_start(config: Config) -> Config:
    """On the same environment, the shape of the earlier run's networks replaces what a file asks for.

    A preset may have changed since that run. Typed keys stay, and are refused later if they differ.
    """
    folder = Path(config.start_from or "").expanduser()
    earlier = read_config(folder) if config.start_from and has_checkpoint(str(folder)) else None
    if not (earlier and config.agent) or earlier["env"]["id"] != config.env.id:
        return config
    shape: Values = {name: defaults_of(SECTIONS[name]) | earlier[name] for name in ("inputs", "actions")}
    if "hidden" in config.agent and "hidden" in earlier["agent"]:
        shape["agent.hidden"] = earlier["agent"]["hidden"]
    if config.agent.get("dynamics_weight") and not earlier["agent"].get("dynamics_weight"):
        shape["agent.dynamics_weight"] = 0.0
    require(not targets(shape), f"{folder / CONFIG_FILE} names code in place of its networks' sizes.")
    return config.updated({key: value for key, value in leaves(shape) if key in config.given - config.typed})
