"""Python values as overrides. A config holds only names, so classes and functions travel beside it."""

import inspect
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from herl.config.overrides import escaped, quote
from herl.config.settings import STAGES
from herl.errors import InputError, require

given_objects: ContextVar[Mapping[str, Any]] = ContextVar("given_objects", default=MappingProxyType({}))
"""What the caller of `herl.train` passed, by its name in the config. Such a name need not be importable."""


@contextmanager
def giving(objects: Mapping[str, Any]) -> Iterator[None]:
    token = given_objects.set(objects)
    try:
        yield
    finally:
        given_objects.reset(token)


def to_overrides(settings: Mapping[str, Any], objects: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """KEY=VALUE for each value of nested dicts. Classes and functions among them are added to `objects`."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        require(
            isinstance(name, str), f"{key} is no config key. A section takes names, as in {{'n_step': 3}}."
        )
        if isinstance(value, Mapping) and value:
            yield from to_overrides(value, objects, f"{key}.")
        elif callable(value):
            path = f"{value.__module__}.{getattr(value, '__qualname__', type(value).__qualname__)}"
            path += f" for {key}" * (objects.get(path, value) is not value)
            objects[path] = value
            is_stage = key.removesuffix("._target_") in STAGES
            require(
                not is_stage
                or inspect.isclass(value)
                or inspect.isroutine(value)
                or isinstance(value, partial),
                f"{key} is an instance of {type(value).__name__}, but herl builds it. Give its class.",
            )
            yield f"{key.removesuffix('._target_')}._target_={literal(path, key)}"
            yield from [f"{key}._partial_=true"] * (not is_stage)
        else:
            is_option = isinstance(value, str) and key in (*STAGES, "experiment")
            yield f"{key}={value if is_option else literal(value, key)}"


def literal(value: Any, key: str) -> str:
    """The value in the grammar of Hydra's overrides."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, str | os.PathLike):
        return quote(escaped(os.fspath(value)))
    if isinstance(value, list | tuple | range):
        return f"[{','.join(literal(each, key) for each in value)}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{name}:{literal(each, key)}" for name, each in value.items()) + "}"
    if isinstance(value, bool | None):
        return json.dumps(value)
    if isinstance(value, int | float):
        return repr(value)
    raise InputError(
        f"{key} is a {type(value).__name__}, which a config cannot hold. Give numbers, text, lists, "
        "dicts or a class or function. To pass an object to an environment, give env a factory."
    )
