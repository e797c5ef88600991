"""Finding an environment's simulations, wherever it keeps them."""

import gc
import sys
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import gymnasium

LEAVES = (int, float, str, type, ModuleType, FunctionType, gymnasium.Space)
MOST_OBJECTS = 2000
"""It bounds the search, which each reset repeats. A container of more items holds data, and is skipped."""


def held_by(env: gymnasium.Env, module: str, name: str) -> list[Any]:
    """The instances of a class that an environment or its wrappers hold, however indirectly.

    The class is named, so that other environments do not wait for MuJoCo to load.
    """
    if (kind := getattr(sys.modules.get(module), name, None)) is None:
        return []
    queue: list[Any] = [env.unwrapped, env]
    for attribute in ("data", "physics", "sim"):
        # A property may lead to an object that the instance does not hold itself.
        with suppress(Exception):
            queue.append(getattr(env.unwrapped, attribute))
    found, seen = [], set()
    for holder in queue:
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        if isinstance(holder, kind):
            found.append(holder)
        elif len(seen) < MOST_OBJECTS and len(held := gc.get_referents(holder)) < MOST_OBJECTS:
            queue += [each for each in held if not isinstance(each, LEAVES)]
    return found
