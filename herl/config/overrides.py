"""Reading what the user sets: overrides in Hydra's grammar, and keyword arguments in Python."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from herl.config.groups import GROUPS
from herl.config.schema import PARTIAL, TARGET, leaves
from herl.errors import InputError, require

INPUT_KEYS = ("dataset", "demonstrations.path", "arm.file", "arm.object_mesh")
PATH_KEYS = ("run_dir", "resume", "start_from", *INPUT_KEYS)
UNQUOTED = (*PATH_KEYS, "hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")


class Setting(NamedTuple):
    """A dotted key with its value, in which `${...}` is an interpolation unless it is escaped."""

    key: str
    value: Any
    is_deletion: bool = False


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quote(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@lru_cache
def parse(override: str, quote_paths: bool = True) -> Override:
    """Hydra's reading of an override, except that a path needs no quotes."""
    key, equals, value = override.partition("=")
    if not (key_of(key) and (equals or key.startswith("~"))):
        raise InputError(f"'{override}' is not an override. Write KEY=VALUE, such as env=fetch_push.")
    if quote_paths and equals and key_of(key) in UNQUOTED and not re.match(r"""null$|['"]""", value):
        require(value, f"{key}= is empty. Give it a path, or leave it out.")
        override = f"{key}={quote(value)}"
    try:
        return OverridesParser.create().parse_overrides([override])[0]
    except HydraException as error:
        reason = " ".join(str(error).partition("\nSee https")[0].split())
        raise InputError(
            f"Cannot read {override!r}: {reason.rstrip('.')}. Text with punctuation needs quotes inside the "
            f"shell's own, as in \"{key_of(override)}='TEXT'\"."
        ) from None


def read_override(override: str, advice: str = "Give one, or a list [a,b].") -> Setting:
    """The `advice` is for an override that lists several values."""
    parsed = parse(override)
    require(not parsed.is_sweep_override(), f"{override} gives several values. {advice}")
    return Setting(key_of(override), parsed.value(), parsed.is_delete())


def read_keyword(key: str, value: Any, objects: dict[str, Any]) -> Setting:
    """Classes and functions in the value are replaced by their names, and added to `objects` under those."""
    return Setting(key, escaped(_plain(value, key, objects)))


def _plain(value: Any, key: str, objects: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_plain(each, key, objects) for each in value]
    if isinstance(value, Mapping):
        plain: dict[str, Any] = {}
        for name, each in value.items():
            require(isinstance(name, str), f"{key}.{name} is no config key. A section takes a dict of names.")
            is_class, path = name == TARGET and callable(each), f"{key}.{name}"
            plain |= _named(each, key, objects) if is_class else {name: _plain(each, path, objects)}
        return plain
    if callable(value):
        return _named(value, key, objects)
    require(
        isinstance(value, str | os.PathLike | int | float | None),
        f"{key} is a {type(value).__name__}, which a config cannot hold. Give numbers, text, lists, "
        "dicts or a class or function. To pass an object to an environment, give env a factory.",
    )
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _named(code: Callable[..., Any], key: str, objects: dict[str, Any]) -> dict[str, Any]:
    """herl builds the class of a group, and passes any other class or function on as it is."""
    require(
        key not in GROUPS or inspect.isclass(code) or inspect.isroutine(code) or isinstance(code, partial),
        f"{key} is an instance of {type(code).__name__}, but herl builds it. Give its class.",
    )
    name = f"{code.__module__}.{getattr(code, '__qualname__', type(code).__qualname__)}"
    if objects.get(name, code) is not code:
        name += f" for {key}"
    objects[name] = code
    return {TARGET: name} if key in GROUPS else {TARGET: name, PARTIAL: True}


def flattened(settings: Iterable[Setting]) -> dict[str, Any]:
    """The last value of each dotted key that the settings touch. That of a deleted key is None."""
    nested = [{key: None if is_deletion else value} for key, value, is_deletion in settings]
    return {key: value for each in nested for key, value in leaves(each)}


def substituted(value: Any, pattern: str, replacement: str) -> Any:
    """The value with `re.sub` applied to each text in it."""
    if isinstance(value, dict):
        return {key: substituted(each, pattern, replacement) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [substituted(each, pattern, replacement) for each in value]
    return re.sub(pattern, replacement, value) if isinstance(value, str) else value


def escaped(value: Any) -> Any:
    """The value with each `${...}` in it marked as text, and not an interpolation."""
    return substituted(value, r"(\\*)\$\{", r"\1\1\\${")
