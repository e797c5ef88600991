"""Hydra's own settings, those under `hydra`. A few are supported, and the others are refused."""

from collections.abc import Collection, Sequence
from typing import Any

from herl.config.overrides import key_of, substituted
from herl.config.schema import Values, is_under, leaves
from herl.errors import require

FOLDERS = {"run": {"dir": ""}, "sweep": {"dir": "", "subdir": ""}, "output_subdir": None}
DEFAULTS = FOLDERS | {"job": {"name": "herl"}}
"""Where herl differs from Hydra. An empty folder is one that herl chooses."""
FOR_SWEEPS = ("sweep.dir", "sweep.subdir", "launcher", "sweeper.params")
SUPPORTED = ("mode", "searchpath", "run.dir", "job.name", "job.config", *FOR_SWEEPS)
COMPUTED = ("runtime", "overrides", "job.override_dirname", "job.config_name")


def refuse_unsupported(hydra: Values, untouched: Values) -> None:
    """Raise for a setting that differs from its `untouched` value and would have no effect."""
    defaults, choices = dict(leaves(untouched)), hydra["runtime"]["choices"]
    # Switching Hydra's logging off asks for what herl does anyway.
    logs = ("job_logging", "hydra_logging")
    silent = [log for log in logs if choices[f"hydra/{log}"] in ("none", "disabled")]
    for key, value in leaves(hydra):
        is_default = value == defaults.get(key, ...) or (key, value) == ("job.chdir", False)
        require(
            is_default or is_under(key, *SUPPORTED, *COMPUTED, *silent),
            f"hydra.{key} cannot be set. docs/configuration.md#hydras-conventions says what to do instead.",
        )


def refuse_misplaced(hydra: Values, typed: Collection[str], in_sweep: bool) -> None:
    """Raise for a typed setting that is for the other mode. A file may name the folders of both."""
    require(hydra["mode"] != "RUN" or not in_sweep, "hydra.mode=RUN is for one run. Leave out -m.")
    require(hydra["mode"] != "MULTIRUN" or in_sweep, "Only herl train runs the sweep of hydra.mode.")
    for key in filter(lambda key: key.startswith("hydra"), typed):
        name = key.replace("/", ".").removeprefix("hydra.")
        require(not is_under(name, *COMPUTED, "output"), f"{key} cannot be set. Leave it out.")
        require(in_sweep or not is_under(name, *FOR_SWEEPS), f"{key} is for a sweep. Add -m.")
        require(not in_sweep or name != "run.dir", f"{key} is for one run. Set hydra.sweep.dir.")


def run_dir(hydra: Values, own: str | None, typed: Collection[str], in_sweep: bool) -> str | None:
    """Choose between herl's `own` key `run_dir` and Hydra's key for it. A typed one wins over a file's."""
    mode = "sweep" if in_sweep else "run"
    key, theirs = f"hydra.{mode}.dir", hydra[mode]["dir"]
    if theirs and own and theirs != own:
        require((key in typed) != ("run_dir" in typed), f"Give only one of run_dir and {key}.")
    if key in typed or (theirs and not own and "run_dir" not in typed):
        return "${" + key + "}"
    if own is None and hydra["job"]["name"] != "herl":
        return "runs/${now:%Y-%m-%d_%H-%M-%S}_${hydra.job.name}"
    return own


def override_dirname(hydra: Values, overrides: Sequence[str]) -> str:
    """As Hydra forms it, but without the keys that name the folder itself."""
    style = hydra["job"]["config"]["override_dirname"]
    left_out = ("run_dir", "resume", *style["exclude_keys"])
    kept = [each for each in overrides if not is_under(key_of(each).replace("/", "."), "hydra", *left_out)]
    return str(style["item_sep"].join(sorted(kept)).replace("=", style["kv_sep"]).replace("${", "{"))


def without_resolver(values: Values) -> Any:
    """Turn `${hydra:KEY}` into `${hydra.KEY}`, as the resolver would read a calling program's config."""
    return substituted(values, r"(?<!\\)\$\{hydra:", "${hydra.")
