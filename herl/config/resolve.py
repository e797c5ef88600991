"""Filling in defaults and checking keys and types, both from the constructors' signatures."""

import dataclasses
import inspect
import json
import re
from collections.abc import Callable, Collection, Iterator
from difflib import get_close_matches
from functools import partial
from itertools import product
from types import NoneType
from typing import Any, get_args, get_type_hints

from hydra._internal.utils import _locate
from pydantic import ConfigDict, TypeAdapter, ValidationError

from herl.agents import ActorCritic
from herl.config.objects import given_objects
from herl.config.settings import (
    BORROWED_GROUPS,
    SECTIONS,
    STAGES,
    SUPPLIED,
    Config,
    RunSettings,
    config_folder,
)
from herl.core.folders import find_modules_here
from herl.envs.registry import NO_ENV
from herl.errors import InputError, require, suggest

TARGET, PARTIAL = "_target_", "_partial_"
OTHER_NAMES = {"lr": "learning_rate", "discount": "gamma", "buffer_size": "capacity", "steps": "total_steps"}
"""What other libraries call some keys."""


def resolve(given: Config, typed: Collection[str] = (), interpolated: Collection[str] = ()) -> Config:
    """The complete config.

    Args:
        typed: The dotted keys that were set on the command line.
        interpolated: Those that came from `${...}`. An environment variable's text may stand for a number.
    """
    sections = (*SECTIONS, *STAGES)
    top = {key: value for key, value in given.items() if key not in sections}
    config = _fill(RunSettings, top, "", interpolated, given)
    for name in sections:
        values = given.get(name)
        require(
            isinstance(values, dict | None),
            f"{name} is a section, but holds {values!r}. Set its keys, as in {name}.KEY=VALUE.",
        )
        values = dict(values or {})
        if name in SECTIONS:
            config[name] = _fill(SECTIONS[name], values, f"{name}.", interpolated, given)
        else:
            config[name] = _stage(name, values, typed, interpolated, given)
    if config["dataset"] and config["env"]["id"] is None:
        config["env"]["id"] = NO_ENV
    if ":" in str(config["env"]["id"]).removeprefix("gymnasium_robotics:"):
        find_modules_here()
    for name, section in SECTIONS.items():
        if dataclasses.is_dataclass(section):
            section(**config[name])
    return config


def with_defaults(given: Config) -> Config:
    """Unchecked, with the default of every key that it lacks."""
    config = _defaults(RunSettings) | given
    for name in (*SECTIONS, *STAGES):
        values = config.get(name)
        if name in SECTIONS and isinstance(values, dict | None):
            config[name] = _defaults(SECTIONS[name]) | (values or {})
        elif isinstance(values, dict) and isinstance(path := values.get(TARGET), str) and "${" not in path:
            config[name] = _defaults(locate(path, f"{name}.{TARGET}")) | values
    return config


def leaves(config: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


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
    if not str(path).startswith("herl."):
        find_modules_here()
    try:
        found = given_objects.get().get(path) or _locate(str(path))
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{key}: cannot import '{path}' ({error.__cause__ or error}). Give the full dotted name of "
            "something in an installed package or in the current folder."
        ) from error
    try:
        inspect.signature(found)
    except (TypeError, ValueError):
        raise InputError(f"{key}: '{path}' is not a class or a function with named arguments.") from None
    return found


def options(target: Callable[..., Any]) -> dict[str, Any]:
    """The config keys of a class with their defaults: its arguments that have one."""
    parameters = inspect.signature(target).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    if dataclasses.is_dataclass(target):
        for each in dataclasses.fields(target):
            if each.init and each.default_factory is not dataclasses.MISSING:
                defaults[each.name] = each.default_factory()
    return {key: value for key, value in defaults.items() if key not in SUPPLIED}


def _stage(
    name: str, values: Config, typed: Collection[str], interpolated: Collection[str], given: Config
) -> Config | None:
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
    elif name == "agent" and name in typed:
        # A preset tunes the actor-critics, and a typed agent of another kind lacks some of their keys.
        foreign = options(ActorCritic).keys() - parameters.keys() if str(path).startswith("herl.") else set()
        values = {
            key: value for key, value in values.items() if key not in foreign or f"{name}.{key}" in typed
        }
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    known = options(target)
    further = {
        key: values.pop(key) for key in list(values) if key not in known and (open_ended or key in parameters)
    }
    return {TARGET: path, **_fill(target, values, f"{name}.", interpolated, given), **further}


def _defaults(target: Callable[..., Any]) -> Config:
    return {key: value for key, value in options(target).items() if _is_plain(value)}


def _fill(
    target: Callable[..., Any], values: Config, prefix: str, interpolated: Collection[str], given: Config
) -> Config:
    known, filled = options(target), _defaults(target)
    for key, value in values.items():
        require(key != TARGET, f"{prefix[:-1] or 'The config'} takes keys and values, and no class.")
        if key not in known:
            raise InputError(f"Unknown config key '{prefix}{key}'. {_meant(prefix, str(key), given)}")
        if (
            key not in filled
            or _kinds(value) != _kinds(filled[key])
            or _listed(value) != _listed(filled[key])
        ):
            filled[key] = _convert(target, key, value, prefix, f"{prefix}{key}" in interpolated)
    return filled


def _meant(prefix: str, name: str, given: Config) -> str:
    """A sentence on the key that was meant by one that its section does not have."""
    section, name = prefix.rstrip("."), OTHER_NAMES.get(name, name)
    targets: dict[str, Callable[..., Any]] = {"": RunSettings}
    for stage in STAGES:
        if isinstance(given.get(stage), dict) and given[stage].get(TARGET):
            targets[f"{stage}."] = locate(given[stage][TARGET], f"{stage}.{TARGET}")
    # The student's keys repeat those of the agent and of learning, and few runs have one.
    targets |= {f"{each}.": SECTIONS[each] for each in sorted(SECTIONS, key=lambda each: each == "student")}
    keys = {each: [*options(targets[each])] for each in (prefix, *targets)}
    keys[""] += [*SECTIONS, *STAGES]
    owners = []
    for file in sorted(config_folder().glob(f"{BORROWED_GROUPS.get(section, section or 'agent')}/*.yaml")):
        path = re.search(rf"{TARGET}: (herl\.[\w.]+)", file.read_text())
        if path and section != "env" and name in options(locate(path[1], TARGET)):
            owners.append(file.stem)
    if owners and not any(name in keys[each] for each in ([prefix] if prefix else keys)):
        return f"It needs another option for {section or 'agent'}: {', '.join(owners)}."
    for cutoff, home in product((1, 0.85, 0.7), keys):
        if nearest := get_close_matches(name, keys[home], 1, cutoff):
            return f"Did you mean '{home}{nearest[0]}'?"
    return suggest(name, keys[prefix])


def _convert(target: Callable[..., Any], key: str, value: Any, prefix: str, may_be_text: bool) -> Any:
    """The value as the annotated type. 1e6 may become a whole number, but nothing changes its kind."""
    owner = target.__init__ if inspect.isclass(target) and not dataclasses.is_dataclass(target) else target
    try:
        annotation = get_type_hints(owner).get(key, Any)
    except (NameError, TypeError):
        return value
    invalid = f"{prefix}{key}={_shown(value)} is not valid"
    is_stage = prefix.rstrip(".") in STAGES
    if annotation is Any and not is_stage:
        require(
            isinstance(value, dict) and TARGET in value,
            f"{invalid}: it should name your code, as in {{{TARGET}: my_module.name, {PARTIAL}: true}}.",
        )
    if is_stage and builds_something(value):
        return value
    try:
        lenient = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        converted = TypeAdapter(annotation, config=lenient).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input", "it").replace("valid tuple", "list such as [a,b]")
        raise InputError(f"{invalid}: {reason}.") from None
    or_null = " or null" * (NoneType in get_args(annotation))
    for given, wanted in zip(_kinds(value), _kinds(converted), strict=False):
        require(
            given == wanted or not (given and wanted) or (may_be_text and "text" in (given, wanted)),
            f"{invalid}: it should be {wanted}{or_null}, not {given}.",
        )
    return converted


def _kinds(value: Any) -> list[str | None]:
    """What the value is or, for a list, what each of its entries is."""
    if isinstance(value, list | tuple):
        return [kind for each in value for kind in _kinds(each)]
    return [{bool: "true or false", int: "a number", float: "a number", str: "text"}.get(type(value))]


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _shown(value: Any) -> str:
    return json.dumps(value, default=str) if not isinstance(value, str) or not value.isprintable() else value


def builds_something(value: Any) -> bool:
    if isinstance(value, dict):
        return TARGET in value or any(map(builds_something, value.values()))
    return isinstance(value, list) and any(map(builds_something, value))


def _is_plain(value: Any) -> bool:
    return isinstance(value, bool | int | float | str | list | tuple | dict | None)
