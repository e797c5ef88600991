"""Checking the arguments of `herl.train` and `herl.evaluate`, and composing a config from them."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from inspect import signature
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

from herl.config import Config
from herl.config.compose import Composer
from herl.config.overrides import PATH_KEYS
from herl.config.schema import leaves, require_takes
from herl.core import InputError, require, user_path
from herl.datasets.formats import is_minari_id
from herl.envs.registry import name_of
from herl.training.callbacks import Callback


def compose_call(env: Any, overrides: Any, keywords: Mapping[str, Any], config_dir: Any) -> Config:
    """The config for these arguments of `herl.train`. The overrides win over the keywords."""
    require(isinstance(config_dir, str | PathLike | None), "config_dir must be the path of a folder.")
    with Composer(Path(config_dir) if config_dir else None) as composer:
        # A name that is close to a preset's is taken for a misspelt one, and gets a suggestion.
        is_name = isinstance(env, str) and env.islower()
        if is_name and get_close_matches(env, composer.options("env"), cutoff=0.85):
            keywords = {"env": env, **keywords}
        elif env is not None:
            composer.objects[name_of(env)] = env
            keywords = {"env.id": name_of(env), **keywords}
        config = composer.compose(listed(overrides), keywords)
    if config.is_live and config.is_new and "env.num_envs" not in config.typed:
        return config.updated({"env.num_envs": 1})
    return config


def listed(overrides: Iterable[str] | None) -> list[str]:
    words = list(overrides or ()) if isinstance(overrides, Iterable | None) else [overrides]
    if isinstance(overrides, str | Mapping) or not all(isinstance(each, str) for each in words):
        raise InputError('overrides must be a list of strings, such as ["agent=sac", "replay.n_step=3"].')
    return words


def check_callbacks(callbacks: Sequence[Callback]) -> None:
    """Refuse now what would fail only when training first calls it."""
    if not (isinstance(callbacks, Sequence) and all(isinstance(each, Callback) for each in callbacks)):
        raise InputError("callbacks must be a list of instances of herl.Callback, as in callbacks=[Mine()].")
    for callback, name in product(callbacks, (name for name in vars(Callback) if name.startswith("on_"))):
        _, *wanted = signature(getattr(Callback, name)).parameters
        require_takes(getattr(callback, name), wanted, f"{type(callback).__name__}.{name}")


def with_absolute_paths(config: Config, here: Path) -> Config:
    """With absolute paths, `os.chdir` cannot mislead the run, and it can be resumed from any folder."""
    paths = {key: path for key, path in leaves(config.to_dict()) if key in PATH_KEYS and path}
    ids = [key for key in ("dataset", "demonstrations.path") if is_minari_id(paths.get(key, ""))]
    return config.updated({key: str(here / user_path(paths[key])) for key in paths if key not in ids})
