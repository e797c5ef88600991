"""The config of a run that is continued."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from herl.config.compose import Composer, apply_overrides, finish, short_errors, to_plain
from herl.config.consent import require_consent
from herl.config.overrides import escaped, is_set, key_of, parse, quote_path
from herl.config.resolve import leaves, resolve
from herl.config.settings import STAGES, Config
from herl.config.stored import blaming, read_config
from herl.errors import require
from herl.runs.folder import CONFIG_FILE

FIXED = (
    *("seed", "start_from", "waypoints", "task", "perturb", "inputs", "actions", "demonstrations"),
    *("env.id", "env.kwargs", "env.num_envs", "env.backend", "env.reduced_physics", "env.end_on_drop"),
    *("env.action_repeat", "env.strictness", "env.training_goals"),
    *("images", "student.hidden", "replay.capacity", "replay.relay", "replay.symmetries"),
    *("agent.hidden", "agent.layer_norm", "agent.critics", "agent.quantiles", "agent.memory"),
    "agent.learn_temperature",
    *(f"{stage}._target_" for stage in STAGES),
)
"""Keys that the checkpoint's content or shape depends on."""
SWITCHES = ("ray.collectors", "agent.cloning", "agent.dynamics_weight")
"""It also depends on whether these are 0."""


def saved_config(folder: Path, typed: Collection[str] | None = None) -> DictConfig:
    """A run's config, for a caller that goes on to build it. `${...}` in it resolves to itself.

    Args:
        typed: For a caller that also trains, and so connects: the keys that the user has set anew.
    """
    config = read_config(folder)
    used: Config = dict(config, tracking=None, ray=None) if typed is None else deepcopy(config)
    for key in typed or ():
        if key.startswith("tracking.") and isinstance(used.get("tracking"), dict):
            used["tracking"].pop(key.partition(".")[2], None)
    require_consent(used, folder / CONFIG_FILE)
    with blaming(folder), short_errors():
        return OmegaConf.create(escaped(config))


def is_resuming(overrides: Sequence[str]) -> bool:
    return is_set("resume", overrides)


def compose_or_resume(composer: Composer, overrides: Sequence[str]) -> Config:
    if not is_resuming(overrides):
        return composer.compose(overrides)
    require(not composer.name, "A resumed run keeps its own config. Leave out --config-name.")
    return _resumed_config(composer, overrides)


def _resumed_config(composer: Composer, overrides: Sequence[str]) -> Config:
    """The config saved in the `resume=` folder, with the other overrides on top."""
    values = {key_of(each): parse(quote_path(each)).value() for each in overrides}
    folder = Path(str(values["resume"])).expanduser()
    config = saved_config(folder, values)
    with blaming(folder):
        before = resolve(to_plain(config))
    places = ("resume", "run_dir", "hydra.run.dir")
    for key in values.keys() & places:
        require(
            Path(str(values[key])).expanduser().resolve() == folder.resolve(),
            "A resumed run stays in its folder. To branch it, copy the folder and resume the copy.",
        )
    changes = [each for each in overrides if key_of(each) not in places]
    for override in changes:
        require(
            not composer.is_for_hydra(override),
            f"A resumed run keeps the {key_of(override)} that it began with. "
            f"Leave out {override}, or start a new run.",
        )
    after = finish(apply_overrides(config, changes), changes) | {
        "run_dir": str(folder),
        "resume": str(folder),
    }
    old, new = dict(leaves(before)), dict(leaves(after))
    require(
        bool(old["dataset"]) == bool(new["dataset"]),
        "A resumed run stays online or on its dataset. To switch, begin a new run with start_from.",
    )
    for key in SWITCHES:
        require(
            bool(old.get(key)) == bool(new.get(key)),
            f"A resumed run can change {key}, but not from or to 0. Leave it out, or start a new run.",
        )
    for key in sorted((old.keys() | new.keys()) - {"task.simulated", "task.joint_targets"}):
        require(
            old.get(key) == new.get(key) or not any(f"{key}.".startswith(f"{fixed}.") for fixed in FIXED),
            f"{key} cannot change on resuming: the run began with {old.get(key)}, not {new.get(key)}. "
            "Leave it out, or start a new run.",
        )
    return after
