"""Reading a run's `config.yaml`, which may be damaged or somebody else's, and resuming with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from omegaconf._utils import get_yaml_loader

from herl.config.consent import require_consent
from herl.config.groups import GROUPS
from herl.config.merging import overridden
from herl.config.overrides import Setting, flattened, key_of, read_override
from herl.config.schema import TARGET, Values, is_under, leaves
from herl.config.settings import Config, checked
from herl.core import InputError, require, user_path
from herl.envs import NO_ENV
from herl.runs.folder import CONFIG_FILE, printable, read_record
from herl.runs.migrations import CONFIG

RESTORE = "Restore it from a copy of the run."
FOLDER_KEYS = ("resume", "run_dir", "hydra.run.dir")
FIXED = (
    *("recipe", "seed", "start_from", "waypoints", "task", "perturb", "inputs", "actions", "demonstrations"),
    *("env.id", "env.kwargs", "env.num_envs", "env.backend", "env.reduced_physics"),
    *("env.action_repeat", "env.strictness", "env.training_goals"),
    *("arm", "tool", "images", "student.hidden", "replay.capacity", "replay.relay", "replay.symmetries"),
    *("agent.hidden", "agent.layer_norm", "agent.critics", "agent.quantiles", "agent.memory"),
    *("agent.learn_temperature", *(f"{group}.{TARGET}" for group in GROUPS)),
)
"""Keys that the checkpoint's content or shape depends on."""
SWITCHES = ("dataset", "ray.collectors", "agent.cloning", "agent.dynamics_weight")
"""The checkpoint also depends on whether these are off."""


def read_config(folder: Path) -> Values:
    """A run's config in today's format, unchecked. It imports nothing, and `${...}` in it is text."""
    record, file = read_record(folder), folder / CONFIG_FILE
    require(file.is_file(), f"{file} is missing. {RESTORE}")
    try:
        # Unlike PyYAML's own loader, this one takes 3e-4 for a number.
        values: Values = yaml.load(file.read_bytes(), get_yaml_loader())
        if values.get("dataset") and values["env"]["id"] is None:
            values["env"]["id"] = NO_ENV
        values["tracking"] = dict(values.get("tracking") or {})
        if not _is_complete(values):
            raise ValueError("a section is incomplete")
        CONFIG.migrate(values, record["format_version"])
    except (yaml.YAMLError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" in line {mark.line + 1}: {printable(str(getattr(error, 'problem', '')))}" if mark else ""
        raise InputError(f"{file} is cut off or damaged{where}. {RESTORE}") from error
    return values


def _is_complete(values: Values) -> bool:
    """Whether it has what every release has written. The groups come last, so a cut loses one of them."""
    groups = [values[name] for name in GROUPS if name in values or name not in ("curriculum", "actor_goals")]
    sections = values["env"]["kwargs"], values["task"], values["agent"]
    names = [values["env"]["id"], *(each[TARGET] for each in groups if each is not None)]
    return all(isinstance(each, dict) for each in sections) and all(isinstance(each, str) for each in names)


def trusted_config(values: Values, folder: Path, objects: Values, own: Values | None = None) -> Config:
    """The config of a run's stored values, if the user consents to them. See `require_consent` for `own`."""
    require_consent(values, folder / CONFIG_FILE, own, objects)
    try:
        return Config(**checked(values, objects), objects=objects)
    except InputError as error:
        raise InputError(f"In {folder / CONFIG_FILE}: {printable(str(error))}") from error


def resumed_config(choices: Sequence[str], settings: Sequence[Setting], objects: Mapping[str, Any]) -> Config:
    """The config that is saved in the `resume` folder, with the settings on top. No option may be chosen."""
    typed = flattened([*settings, *map(read_override, choices)])
    folder = user_path(str(typed["resume"]))
    saved = read_config(folder)
    # A tracker that the user sets anew or switches off needs no consent.
    trackers = {key: name for key, name in saved["tracking"].items() if f"tracking.{key}" not in typed}
    before = trusted_config(saved | {"tracking": trackers}, folder, dict(objects))
    for key in typed.keys() & FOLDER_KEYS:
        advice = "A resumed run stays in its folder. To branch it, copy the folder and resume the copy."
        require(user_path(str(typed[key])).resolve() == folder.resolve(), advice)
    for choice in choices:
        cause = f"A resumed run keeps the {key_of(choice)} that it began with"
        require(key_of(choice) in FOLDER_KEYS, f"{cause}. Leave out {choice}, or start a new run.")
    after = overridden(saved, [each for each in settings if each.key not in FOLDER_KEYS], objects)
    old, new = dict(leaves(before.to_dict())), dict(leaves(after.to_dict()))
    for key in sorted((old.keys() | new.keys()) - {"task.simulated", "task.joint_targets"}):
        is_switched = key in SWITCHES and bool(old.get(key)) != bool(new.get(key))
        if old.get(key) != new.get(key) and (is_switched or is_under(key, *FIXED)):
            cause = f"{key} cannot change on resuming from {old.get(key)} to {new.get(key)}"
            raise InputError(f"{cause}. Leave it out, or begin a new run, perhaps with start_from.")
    return after.updated({"run_dir": str(folder), "resume": str(folder)})
