"""Finding the goal among an instance's attributes, and replacing it for that instance alone.

Anything that an environment holds may be shared with other instances: a settings object, a class attribute,
an array. So nothing is written to it. The environment gets a changed copy for a while instead.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from herl.core.types import Array
from herl.envs.goal_wrappers import GoalFromInfo

DEPTH = 2
"""How many objects or dicts may lie between an environment and its goal."""
NUMBERS = (int, float, np.integer, np.floating)
OPAQUE = (type, ModuleType, FunctionType, MethodType, gymnasium.Space, gymnasium.Env)

Path = tuple[int, tuple[Any, ...]]
"""Which of the nested environments, and the names that lead from it to a value."""


class Slot(NamedTuple):
    """A value that gives the observed goal as `scale * value + offset`."""

    path: Path
    scale: float
    offset: Array


def numbers_in(env: gymnasium.Env) -> dict[Path, Array]:
    """Flat copies of the short sequences of numbers that an environment holds."""
    return {
        (index, names): np.array(value, float).ravel()
        for index, owner in enumerate(_environments(env))
        for names, value in _leaves(_own_attributes(owner), DEPTH)
    }


def find_slots(env: gymnasium.Env, snapshots: Sequence[dict[Path, Array]], goals: Array) -> list[Slot]:
    """The values that followed the goals [E, G] of E episodes, in whichever units and frame."""
    slots, varies = [], np.ptp(goals, axis=0).any()
    for path in snapshots[0]:
        if any(np.size(each.get(path, ())) != goals.shape[1] for each in snapshots):
            continue
        values = np.array([each[path] for each in snapshots])
        if not np.isfinite(values).all():
            continue
        # A constant goal shows no offset.
        origins = (values[0], goals[0]) if varies else (0 * goals[0],) * 2
        moves, goal_moves = values - origins[0], goals - origins[1]
        scale = float((moves * goal_moves).sum() / (np.square(moves).sum() or 1))
        if scale > 0 and np.abs(scale * moves - goal_moves).max() <= 1e-4 * np.abs(goal_moves).max():
            is_plain = np.array_equal(np.float32(values), np.float32(goals)) and abs(scale - 1) < 1e-4
            offset = origins[1] - scale * origins[0]
            if is_plain:
                slots.append(Slot(path, 1, 0 * offset))
            # One constant number is a multiple of any other, such as a mass or a time step.
            elif varies or goals.shape[1] > 1:
                slots.append(Slot(path, scale, offset))
    # herl's own copy of a goal changes what is observed, but not what the environment goes by.
    owners = _environments(env)
    return [] if all(isinstance(owners[slot.path[0]], GoalFromInfo) for slot in slots) else slots


@contextmanager
def replaced_goal(env: gymnasium.Env, slots: Sequence[Slot], goal: Array) -> Iterator[None]:
    owners, copies = _environments(env), dict[int, Any]()
    with ExitStack() as undo:
        for (index, (name, *names)), scale, offset in slots:
            owner = owners[index]
            attributes, old = vars(owner), _own_attributes(owner)[name]
            if name in attributes:
                undo.callback(attributes.__setitem__, name, old)
            else:
                undo.callback(attributes.pop, name, None)
            attributes[name] = _with_value(old, names, (goal - offset) / scale, copies)
        yield


def _with_value(holder: Any, names: Sequence[Any], numbers: Array, copies: dict[int, Any]) -> Any:
    """A copy of `holder` with other numbers at the end of `names`. What was one object stays one copy."""
    if not names:
        if isinstance(holder, np.ndarray):
            numbers = numbers if holder.dtype.kind == "f" else numbers.round()
            return numbers.reshape(holder.shape).astype(holder.dtype)
        return numbers.item() if isinstance(holder, NUMBERS) else type(holder)(numbers.tolist())
    if id(holder) not in copies:
        # Not `copy.copy`, which runs the object's own code, and that may build a simulator.
        kind: Any = type(holder)
        twin = kind.__new__(kind)
        _contents(twin).update(_contents(holder))
        copies[id(holder)] = copies[id(twin)] = twin
    contents = _contents(twin := copies[id(holder)])
    contents[names[0]] = _with_value(contents[names[0]], names[1:], numbers, copies)
    return twin


def _environments(env: gymnasium.Env) -> list[gymnasium.Env]:
    """The environment, and those that it wraps or holds."""
    found = [env]
    for owner in found:
        for value in vars(owner).values():
            if isinstance(value, gymnasium.Env) and not any(value is other for other in found):
                found.append(value)
    return found


def _own_attributes(env: gymnasium.Env) -> dict[str, Any]:
    """Those of its classes too, which an attribute of the instance can hide."""
    layers = [*map(vars, reversed(type(env).__mro__)), vars(env)]
    return {name: value for layer in layers for name, value in layer.items() if not name.startswith("__")}


def _leaves(contents: dict[Any, Any], depth: int) -> Iterator[tuple[tuple[Any, ...], Any]]:
    for name, value in contents.items():
        if _is_numbers(value):
            yield (name,), value
        elif depth and _can_copy(value):
            yield from (((name, *names), leaf) for names, leaf in _leaves(_contents(value), depth - 1))


def _is_numbers(value: Any) -> bool:
    if type(value) in (list, tuple):
        return 0 < len(value) <= 4096 and all(isinstance(each, NUMBERS) for each in value)
    if isinstance(value, np.ndarray):
        return 0 < value.size <= 4096 and value.dtype.kind in "biuf"
    return isinstance(value, NUMBERS)


def _can_copy(value: Any) -> bool:
    """Whether it is a dict, or an object that is no more than its attributes and frees nothing at its end."""
    kind = type(value)
    if kind in (dict, SimpleNamespace):
        return len(_contents(value)) <= 256
    is_plain = kind.__new__ is object.__new__ and not (
        hasattr(kind, "__del__") or getattr(kind, "__slots__", None)
    )
    return is_plain and not issubclass(kind, OPAQUE) and isinstance(getattr(value, "__dict__", None), dict)


def _contents(holder: Any) -> dict[Any, Any]:
    return holder if isinstance(holder, dict) else vars(holder)
