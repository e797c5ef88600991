"""The config of a run that is continued."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from herl.config.compose import Composer, key_of, short_errors, to_plain
from herl.config.naming import leaves
from herl.config.resolve import resolve
from herl.config.settings import STAGES, Config
from herl.config.stored import announce_connections, announce_imports, blaming, read_config
from herl.errors import require
from herl.runs.folder import CONFIG_FILE

FIXED = (
    *("seed", "start_from", "task", "inputs", "actions", "demonstrations"),
    *(
        "env.id",
        "env.kwargs",
        "env.num_envs",
        "env.backend",
        "env.reduced_physics",
        "env.end_on_drop",
        "env.action_repeat",
        "env.strictness",
        "env.training_goals",
    ),
    *("replay.capacity", "replay.relay", "replay.symmetries"),
    *(
        "agent.hidden",
        "agent.layer_norm",
        "agent.critics",
        "agent.quantiles",
        "agent.memory",
        "agent.learn_temperature",
    ),
    *(f"{stage}._target_" for stage in STAGES),
)
"""Keys that the checkpoint's content or shape depends on."""
SWITCHES = ("ray.collectors", "agent.cloning")
"""It also depends on whether these are 0."""


def saved_config(folder: Path) -> DictConfig:
    """A run's config, for a caller that goes on to build it. `${...}` in it resolves to itself."""
    config = read_config(folder)
    announce_imports(config, folder / CONFIG_FILE)
    with blaming(folder), short_errors():
        return OmegaConf.create(_escaped(config))


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_escaped(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def resumed_config(composer: Composer, overrides: Sequence[str]) -> Config:
    """The config saved in the `resume=` folder, with the other overrides on top."""
    with short_errors():
        parsed = OverridesParser.create().parse_overrides([composer.spell_out(each) for each in overrides])
    changes = {key_of(text): override.value() for text, override in zip(overrides, parsed, strict=True)}
    folder = Path(str(changes["resume"])).expanduser()
    config = saved_config(folder)
    with blaming(folder):
        before = resolve(to_plain(config))
    for key, value in changes.items():
        require(
            not composer.options(key),
            f"A resumed run keeps the {key} that it began with. Leave out {key}={value}, or start a new run.",
        )
        require(
            key != "run_dir" or Path(str(value)).resolve() == folder.resolve(),
            "A resumed run stays in its folder. To branch it, copy the folder and resume the copy.",
        )
        with short_errors():
            OmegaConf.update(config, key, value, force_add=True)
    after = resolve(to_plain(config)) | {"run_dir": str(folder), "resume": str(folder)}
    announce_connections(before, folder / CONFIG_FILE)
    old, new = dict(leaves(before)), dict(leaves(after))
    for key in SWITCHES:
        require(
            bool(old.get(key)) == bool(new.get(key)),
            f"A resumed run can change {key}, but not from or to 0. Leave it out, or start a new run.",
        )
    require(
        not old["env.end_on_drop"] or old["replay.gamma"] == new["replay.gamma"],
        "The stored penalties of env.end_on_drop follow from replay.gamma, so it cannot change on resuming.",
    )
    for key in sorted(old.keys() | new.keys()):
        require(
            old.get(key) == new.get(key) or not any(f"{key}.".startswith(f"{fixed}.") for fixed in FIXED),
            f"{key} cannot change on resuming: the run began with {old.get(key)}, not {new.get(key)}. "
            "Leave it out, or start a new run.",
        )
    return after
