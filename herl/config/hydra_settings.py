"""Hydra's own settings, those under `hydra`. Each one takes effect, or is refused with the reason."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from herl.config.overrides import key_of
from herl.config.settings import Config
from herl.errors import InputError, require

DEFAULTS = {"run": {"dir": ""}, "sweep": {"dir": "", "subdir": ""}, "output_subdir": None}
"""Where herl differs from Hydra. An empty folder is one that herl chooses."""
PLACE_KEYS = ("run_dir", "resume", "hydra.run.dir", "hydra.sweep.dir")
FOR_SWEEPS = ("sweep", "launcher", "sweeper")
HONOURED = (
    *("mode", "searchpath", "run.dir", "job.name", "job.config"),
    *("sweep.dir", "sweep.subdir", "launcher", "sweeper.params"),
)
COMPUTED = ("runtime", "overrides", "job.override_dirname", "job.config_name")
REASONS = {
    ("job.chdir",): "herl stays in the current folder, where it finds your modules and relative paths",
    ("output_subdir",): "a run's folder holds the complete config.yaml in place of Hydra's files",
    ("verbose", "job_logging", "hydra_logging"): "herl prints its messages and sets up no Python logging",
    ("job.env_set", "job.env_copy"): "libraries read variables at their import, so export them in the shell",
    ("callbacks",): "herl has its own, as in herl.train(callbacks=[Mine()])",
    ("help", "hydra_help"): "herl train --help has a fixed text",
    ("sweeper.max_batch_size",): "--jobs N sets how many jobs run at a time",
    ("sweeper",): "herl sweeps grids. To search, see examples/tune_with_optuna.py",
}


def _is_under(key: str, parents: Collection[str]) -> bool:
    return any(f"{key}.".startswith(f"{parent}.") for parent in parents)


def refuse_unused(settings: Mapping[str, Any], defaults: Mapping[str, Any], choices: Config) -> None:
    """Raise for a setting that differs from its default and would have no effect. The keys are dotted."""
    # These describe what herl does anyway.
    silent = [
        name for name in ("job_logging", "hydra_logging") if choices[f"hydra/{name}"] in ("none", "disabled")
    ]
    for key, value in settings.items():
        is_default = value == defaults.get(key, ...) or (key, value) == ("job.chdir", False)
        if not (is_default or _is_under(key, (*HONOURED, *COMPUTED, *silent))):
            reasons = [reason for keys, reason in REASONS.items() if _is_under(key, keys)]
            reason = reasons[0] if reasons else "herl has no use for it"
            raise InputError(f"hydra.{key} cannot be set: {reason}. Leave it out.")


def refuse_misplaced(overrides: Sequence[str], in_sweep: bool) -> None:
    """Raise for a typed setting of the other mode. Files and wrappers may name the folders of both."""
    keys = [key_of(each).replace("/", ".") for each in overrides]
    for key, override in zip(keys, overrides, strict=True):
        if key.startswith("hydra."):
            name = key.removeprefix("hydra.")
            require(not _is_under(name, COMPUTED), f"{key} cannot be set: Hydra computes it. Leave it out.")
            require(name != "output", f"{override} cannot be chosen. Set hydra.run.dir or hydra.sweep.dir.")
            if {"hydra.run.dir", "hydra.sweep.dir"} <= set(keys) and _is_under(name, ("run", "sweep")):
                continue
            require(in_sweep or not _is_under(name, FOR_SWEEPS), f"{override} is for a sweep. Add -m.")
            require(not in_sweep or name != "run.dir", f"{override} is for one run. Set hydra.sweep.dir.")


def folder(hydra: Any, run_dir: Any, overrides: Sequence[str], in_sweep: bool) -> Any:
    """The `run_dir`, of which Hydra's key for the folder is another name. A typed one wins over a file's."""
    mode, typed = "sweep" if in_sweep else "run", set(map(key_of, overrides))
    key, named = f"hydra.{mode}.dir", hydra[mode]["dir"]
    if named and run_dir and named != run_dir:
        require((key in typed) != ("run_dir" in typed), f"Give only one of run_dir and {key}.")
    if key in typed or (named and not run_dir and "run_dir" not in typed):
        return "${" + key + "}"
    if run_dir is None and hydra["job"]["name"] != "herl":
        return "runs/${now:%Y-%m-%d_%H-%M-%S}_${hydra.job.name}"
    return run_dir


def override_dirname(hydra: Any, overrides: Sequence[str]) -> str:
    """As Hydra forms it, but without the keys that name the folder itself."""
    style = hydra["job"]["config"]["override_dirname"]
    left_out = (*PLACE_KEYS, *style["exclude_keys"])
    kept = [
        each for each in overrides if key_of(each) not in left_out and not key_of(each).startswith("hydra")
    ]
    return str(style["item_sep"].join(sorted(kept)).replace("=", style["kv_sep"]))
