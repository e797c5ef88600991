"""Checking the arguments of `herl.train` and `herl.evaluate`, and turning them into overrides."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from difflib import get_close_matches
from inspect import signature
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium

from herl.config.compose import Composer
from herl.config.objects import literal, to_overrides
from herl.config.overrides import key_of
from herl.config.resolve import PARTIAL, build
from herl.config.settings import Config
from herl.datasets.reading import is_minari_id
from herl.envs.registry import name_of
from herl.errors import InputError, require
from herl.training.callbacks import Callback

HOOKS = {("replay", "transform"): ["batch", "first", "last"], ("env", "training_goals"): ["states", "rng"]}


def gather(
    composer: Composer, env: Any, overrides: Sequence[str], settings: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """All overrides, and the objects that some of them name. The caller's `overrides` win."""
    objects: dict[str, Any] = {}
    words = [*to_overrides(settings, objects), *overrides]
    if env is None:
        return words, objects
    if (
        isinstance(env, str)
        and env.islower()
        and get_close_matches(env, composer.options("env"), cutoff=0.85)
    ):
        return [f"env={env}", *words], objects
    require(
        isinstance(env, str | gymnasium.Env) or callable(env),
        f"env is a {type(env).__name__}. Give a preset's name, a Gymnasium id, a class, a function or an "
        "environment.",
    )
    name = env if isinstance(env, str) else name_of(env)
    objects[name] = env
    if isinstance(env, gymnasium.Env):
        words.insert(0, "env.num_envs=1")
    return [f"env.id={literal(name, 'env')}", *words], objects


def listed(overrides: Iterable[str] | None) -> list[str]:
    words = list(overrides or ()) if isinstance(overrides, Iterable | None) else [overrides]
    require(
        not isinstance(overrides, str | Mapping) and all(isinstance(each, str) for each in words),
        'overrides must be a list of strings, such as ["agent=sac", "replay.n_step=3"].',
    )
    return words


def typed_keys(overrides: Sequence[str], settings: Mapping[str, Any]) -> list[str]:
    return [key_of(each) for each in (*to_overrides(settings, {}), *overrides)]


def check_hooks(config: Config, callbacks: Sequence[Callback]) -> None:
    """Refuse now what would fail only when training first calls it."""
    require(
        isinstance(callbacks, Sequence) and all(isinstance(each, Callback) for each in callbacks),
        "callbacks must be a list of instances of herl.Callback, as in callbacks=[Mine()].",
    )
    for callback, name in product(callbacks, (name for name in vars(Callback) if name.startswith("on_"))):
        _, *wanted = signature(getattr(Callback, name)).parameters
        _require_takes(getattr(callback, name), wanted, f"{type(callback).__name__}.{name}")
    for (section, key), wanted in HOOKS.items():
        # Building a class of the user's twice might do something twice.
        if (config[section][key] or {}).get(PARTIAL):
            _require_takes(build(config[section][key]), wanted, f"{section}.{key}")


def _require_takes(function: Any, wanted: list[str], name: str) -> None:
    try:
        signature(function).bind(*wanted)
    except TypeError:
        raise InputError(f"{name} must be a function that takes ({', '.join(wanted)}).") from None


def with_absolute_paths(config: Config, here: Path) -> Config:
    """So that `os.chdir` cannot mislead the run, and that it resumes from any folder."""
    config = deepcopy(config)
    for key in ("run_dir", "resume", "start_from", "dataset", "path"):
        section = config["demonstrations"] if key == "path" else config
        if section[key] and not (key == "dataset" and is_minari_id(section[key])):
            section[key] = str(here / Path(section[key]).expanduser())
    return config
