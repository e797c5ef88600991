"""Types that carry a range. The config, its reference and the constructors all read the range from there."""

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Annotated, Any, TypeVar, cast, get_args

from annotated_types import Interval

from herl.errors import InputError

GREATEST = 10**18
Count = Annotated[int, Interval(ge=1, le=GREATEST)]
Steps = Annotated[int, Interval(ge=1, le=1_000_000)]
Width = Annotated[int, Interval(ge=1, le=16_384)]
Positive = Annotated[float, Interval(gt=0, le=GREATEST)]
PositiveOrInfinite = Annotated[float, Interval(gt=0, le=math.inf)]
Weight = Annotated[float, Interval(ge=0, le=GREATEST)]
Share = Annotated[float, Interval(ge=0, le=1)]
Rate = Annotated[float, Interval(gt=0, le=1)]

BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
Constructor = TypeVar("Constructor", bound=Callable[..., None])


def require_ranges(function: Callable[..., Any], values: dict[str, Any], prefix: str = "") -> None:
    """Refuse a value, or an item of one, that lies outside the range of the argument with its name."""
    for name, parameter in inspect.signature(function).parameters.items():
        value = values.get(name)
        for bound, limit in _limits(parameter.annotation) if value is not None else ():
            numbers = value if isinstance(value, list | tuple) else [value]
            if not all(getattr(operator, bound)(number, limit) for number in numbers):
                raise InputError(f"{prefix}{name} must be {BOUNDS[bound]} {limit:,.16g}, not {value}.")


def checks_ranges(constructor: Constructor) -> Constructor:
    """Make a constructor call `require_ranges` on its arguments."""

    @wraps(constructor)
    def checked(*arguments: Any, **named: Any) -> None:
        require_ranges(constructor, inspect.signature(constructor).bind(*arguments, **named).arguments)
        constructor(*arguments, **named)

    return cast(Constructor, checked)


def _limits(annotation: Any) -> Iterator[tuple[str, float]]:
    if isinstance(annotation, Interval):
        yield from ((bound, limit) for bound in BOUNDS if (limit := getattr(annotation, bound)) is not None)
    for inner in get_args(annotation):
        yield from _limits(inner)
