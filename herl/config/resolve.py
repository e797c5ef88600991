"""Filling in defaults and checking keys and types, both from the constructors' signatures."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, get_type_hints

from hydra._internal.utils import _locate
from pydantic import ConfigDict, TypeAdapter, ValidationError

from herl.config.objects import given_objects
from herl.config.settings import SECTIONS, STAGES, Config, RunSettings
from herl.errors import InputError, require, suggest

TARGET, PARTIAL = "_target_", "_partial_"


def resolve(given: Config, typed: Collection[str] = ()) -> Config:
    """The complete config. `typed` holds the dotted keys that were set on the command line."""
    sections = (*SECTIONS, *STAGES)
    top = {key: value for key, value in given.items() if key not in sections}
    config = _fill(RunSettings, top, "", sections)
    for name in sections:
        values = given.get(name)
        require(
            isinstance(values, dict | None), f"{name} is a section. Set its keys, as in {name}.KEY=VALUE."
        )
        values = dict(values or {})
        config[name] = (
            _fill(SECTIONS[name], values, f"{name}.") if name in SECTIONS else _stage(name, values, typed)
        )
    RunSettings(**{key: value for key, value in config.items() if key not in sections})
    for name, section in SECTIONS.items():
        if dataclasses.is_dataclass(section):
            section(**config[name])
    return config


def build(value: Any, **supplied: Any) -> Any:
    """The value with each `{_target_: ...}` in it called, or only bound if it has `_partial_: true`."""
    if isinstance(value, list):
        return [build(each) for each in value]
    if not isinstance(value, dict):
        return value
    arguments = {key: build(each) for key, each in value.items() if key not in (TARGET, PARTIAL)}
    if TARGET not in value:
        return arguments
    for key in arguments.keys() & supplied.keys():
        hint = f"Set {key}=VALUE for the whole run" if key in options(RunSettings) else "Leave it out"
        raise InputError(f"herl itself gives {value[TARGET]} its {key}. {hint}.")
    bound = partial(locate(value[TARGET], TARGET), **arguments, **supplied)
    try:
        if not value.get(PARTIAL):
            inspect.signature(bound).bind()
    except TypeError as error:
        raise InputError(
            f"Cannot call {value[TARGET]}: {error}. Set it, or add {PARTIAL}: true if herl is to call it."
        ) from None
    return bound if value.get(PARTIAL) else bound()


def locate(path: str, key: str) -> Callable[..., Any]:
    try:
        return given_objects.get().get(path) or _locate(path)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{key}: cannot import '{path}' ({error.__cause__ or error}). Give the full dotted name of "
            "something in an installed package or in the current folder."
        ) from error


def options(target: Callable[..., Any]) -> dict[str, Any]:
    """The config keys of a class with their defaults: its arguments that have one."""
    parameters = inspect.signature(target).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if dataclasses.is_dataclass(target):
        for each in dataclasses.fields(target):
            if each.init and each.default_factory is not dataclasses.MISSING:
                defaults[each.name] = each.default_factory()
    return defaults


def _stage(name: str, values: Config, typed: Collection[str]) -> Config | None:
    path = values.pop(TARGET, None)
    if path is None:
        if values:
            raise InputError(
                f"{name}.{next(iter(values))} is set, but {name} is off. Choose an option for {name} too."
            )
        return None
    target = locate(str(path), f"{name}.{TARGET}")
    parameters = inspect.signature(target).parameters
    if f"{name}.{TARGET}" in typed:
        # The values of the option that this class replaces mean nothing to it.
        values = {
            key: value for key, value in values.items() if key in parameters or f"{name}.{key}" in typed
        }
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    known = options(target)
    further = {
        key: values.pop(key) for key in list(values) if key not in known and (open_ended or key in parameters)
    }
    return {TARGET: path, **_fill(target, values, f"{name}."), **further}


def _fill(target: Callable[..., Any], values: Config, prefix: str, siblings: Collection[str] = ()) -> Config:
    defaults = options(target)
    filled = {key: value for key, value in defaults.items() if _is_plain(value)}
    for key, value in values.items():
        if key not in defaults:
            known = [prefix + name for name in (*defaults, *siblings)]
            hint = _elsewhere(str(key)) or suggest(f"{prefix}{key}", known)
            raise InputError(f"Unknown config key '{prefix}{key}'. {hint}")
        filled[key] = value if _builds_something(value) else _convert(target, key, value, prefix)
    return filled


def _elsewhere(key: str) -> str:
    homes = [f"'{name}.{key}'" for name, target in SECTIONS.items() if key in options(target)]
    return f"Did you mean {' or '.join(homes)}?" if homes else ""


def _convert(target: Callable[..., Any], key: str, value: Any, prefix: str) -> Any:
    owner = target.__init__ if inspect.isclass(target) and not dataclasses.is_dataclass(target) else target
    try:
        annotation = get_type_hints(owner).get(key, Any)
    except NameError:
        return value
    try:
        lenient = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        return TypeAdapter(annotation, config=lenient).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input", "it").replace("valid tuple", "list such as [a,b]")
        raise InputError(f"{prefix}{key}={value} is not valid: {reason}.") from None


def _builds_something(value: Any) -> bool:
    if isinstance(value, dict):
        return TARGET in value or any(map(_builds_something, value.values()))
    return isinstance(value, list) and any(map(_builds_something, value))


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str | list | tuple | dict | None)
