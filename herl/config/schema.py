"""A class's arguments as config keys: their defaults, and checking a value against its annotation."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache
from pkgutil import resolve_name
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from pydantic import BeforeValidator, ConfigDict, Field, Strict, TypeAdapter, ValidationError

from herl.core import InputError, find_modules_here, require
from herl.core.ranges import BOUNDS, GREATEST

Values = dict[str, Any]
"""A config or a part of one, as nested plain values."""
TARGET, PARTIAL = "_target_", "_partial_"
UNSIGNED, SIGNED, UNLIMITED = Field(ge=0, le=GREATEST), Field(ge=-GREATEST, le=GREATEST), Field()
WORDING = {"Input": "it", "Tuple": "it", "valid tuple": "list such as [a,b]", " after validation": ""}
"""Replacements in pydantic's messages."""
CONVERTING = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


class Key(NamedTuple):
    annotation: Any
    default: Any
    limits: Any
    """The range of a number whose annotation states none. The user's own classes judge their own numbers."""


def keys_of(owner: Callable[..., Any]) -> dict[str, Key]:
    """The config keys of a class or function, which are its arguments with a default that YAML can hold."""
    limits = UNSIGNED if getattr(owner, "__module__", "").startswith("herl.") else UNLIMITED
    defaults = {each.name: each.default for each in inspect.signature(owner).parameters.values()}
    if dataclasses.is_dataclass(owner):
        fields = [each for each in dataclasses.fields(owner) if each.init]
        defaults |= {each.name: each.default_factory() for each in fields if callable(each.default_factory)}
    elif inspect.isclass(owner):
        owner = owner.__init__
    try:
        annotations = get_type_hints(owner, include_extras=True)
    except (NameError, TypeError):
        annotations = {}
    plain = int | float | str | list | tuple | dict | None
    names = [name for name in defaults if isinstance(defaults[name], plain)]
    return {name: Key(annotations.get(name, Any), deepcopy(defaults[name]), limits) for name in names}


def defaults_of(owner: Callable[..., Any]) -> Values:
    return {name: key.default for name, key in keys_of(owner).items()}


def accepts(function: Callable[..., Any], name: str) -> bool:
    """Whether the function takes an argument of this name."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def require_takes(function: Any, wanted: Sequence[str], name: str) -> None:
    """Refuse a user's function that cannot be called with these arguments, unless it has no signature."""
    try:
        with suppress(ValueError):
            inspect.signature(function).bind(*wanted)
    except TypeError:
        raise InputError(f"{name} must be a function that takes ({', '.join(wanted)}).") from None


def convert(name: str, value: Any, key: Key, is_group: bool, is_interpolated: bool) -> Any:
    """Return the value as the key's type, or raise an error that gives the key's dotted `name`.

    1e6 becomes a whole number, but no value changes its kind: `false` is not 0, and "3" is not 3. The
    exception is the result of an interpolation, because an environment variable is always text.
    """
    if as_text(value) == as_text(key.default):
        return key.default
    if is_group and (targets(value) or key.annotation is Any):
        return value
    require(
        key.annotation is not Any or (isinstance(value, dict) and TARGET in value),
        f"{name}={as_text(value)} should name your code, as in {{{TARGET}: my.function, {PARTIAL}: true}}.",
    )
    try:
        if is_interpolated:
            value = TypeAdapter(key.annotation, config=CONVERTING).validate_python(value)
        limits = SIGNED if is_under(name, "task") else key.limits
        return _validator(key.annotation, limits).validate_python(value)
    except ValidationError as failure:
        error = failure.errors()[0]
    shown = value if isinstance(value, str) and value.isprintable() else as_text(value)
    for bound, limit in error.get("ctx", {}).items():
        if bound in BOUNDS:
            raise InputError(f"{name} must be {BOUNDS[bound]} {limit:,.16g}, not {shown}.")
    reason = error["msg"]
    for theirs, ours in WORDING.items():
        reason = reason.replace(theirs, ours)
    raise InputError(f"{name}={shown} is not valid: {reason}.")


def as_text(value: Any) -> str:
    """The value as one would type it in an override."""
    return json.dumps(value, default=str, ensure_ascii=False, separators=(",", ":"))


@cache
def _validator(annotation: Any, limits: Any) -> TypeAdapter:
    return TypeAdapter(_strict(annotation, limits), config=ConfigDict(arbitrary_types_allowed=True))


def _strict(annotation: Any, limits: Any) -> Any:
    """The annotation with strict numbers, flags and text. A list may still stand for a tuple."""
    origin: Any = get_origin(annotation)
    if origin is Annotated:
        return Annotated[_strict(get_args(annotation)[0], UNLIMITED), *annotation.__metadata__]
    if origin in (Union, UnionType, tuple, list, Sequence) and get_args(annotation):
        generic = Union if origin is UnionType else origin
        return generic[tuple(_strict(each, limits) for each in get_args(annotation))]
    if annotation is int:
        return Annotated[int, Strict(), limits, BeforeValidator(_as_whole)]
    if annotation is float:
        return Annotated[float, Strict(), limits]
    return Annotated[annotation, Strict()] if annotation in (bool, str) else annotation


def _as_whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def locate(name: str, objects: Mapping[str, Any], key: str = TARGET) -> Callable[..., Any]:
    """The class or function with this dotted name: one of the given `objects`, or else imported."""
    if not name.startswith("herl."):
        find_modules_here()
    try:
        found: Callable[..., Any] = objects[name] if name in objects else resolve_name(name)
    except Exception as error:
        raise InputError(
            f"{key}: cannot import '{name}' ({error.__context__ or error}). Give the full dotted name of "
            "something in an installed package or in the current folder."
        ) from error
    try:
        inspect.signature(found)
    except (TypeError, ValueError):
        raise InputError(f"{key}: '{name}' is not a class or a function with named arguments.") from None
    return found


def targets(value: Any) -> list[str]:
    """The name in every `_target_` of a value, at any depth."""
    if isinstance(value, dict):
        own = [str(value[TARGET])] if TARGET in value else []
        return own + targets(list(value.values()))
    return [name for each in value for name in targets(each)] if isinstance(value, list | tuple) else []


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every value of nested dicts, with its dotted key."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def is_under(key: str, *parents: str) -> bool:
    """Whether the dotted key is one of the parents, or lies inside one."""
    return any(f"{key}.".startswith(f"{parent}.") for parent in parents)
