"""From the arguments of `herl.train` and `herl.evaluate` to overrides."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import gymnasium

from herl.config.compose import Composer
from herl.config.objects import literal, to_overrides
from herl.config.overrides import key_of
from herl.config.resume import is_resuming
from herl.envs.registry import name_of
from herl.errors import require


def gather(
    composer: Composer, env: Any, overrides: Sequence[str], settings: Mapping[str, Any]
) -> tuple[list[str], dict[str, Any]]:
    """All overrides, and the objects that some of them name. The caller's `overrides` win."""
    require(
        not isinstance(overrides, str) and all(isinstance(each, str) for each in overrides),
        'overrides must be a list of strings, such as ["agent=sac", "replay.n_step=3"].',
    )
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
    first = [f"env.id={literal(name, 'env')}", *["env.num_envs=1"] * isinstance(env, gymnasium.Env)]
    has_preset = is_resuming(words) or "env" in map(key_of, words)
    return [*["env=custom"] * (not has_preset), *first, *words], objects
