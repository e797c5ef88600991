"""Notices when something has changed that the Python code of a step may read."""

import sys
from collections.abc import Collection
from itertools import chain
from operator import is_
from typing import Any

from torch import nn

KNOWN_PACKAGES = {"herl", "torch", "numpy", "builtins", "collections", "_abc"}
"""An object of a class from elsewhere may have methods that the step calls."""
CALLED_BY_PYTHON = {"__call__", "__getattr__", "__getattribute__"}
"""The special methods that can take part in a step."""


class PythonState:
    """The attributes, methods and hooks of an object and of its torch modules, as they are now.

    Args:
        ignored: Attributes of the object that have no effect on the step.

    Attributes:
        foreign_code: The names of those methods, hooks and objects that are not herl's own. Such code may
            read or change anything, so no comparison of attributes can show that it would do the same again.
            A class vouches for its own methods with `is_pure = True`.
        is_all_herls: There is no such code, vouched for or not.
    """

    def __init__(self, owner: object, ignored: Collection[str]) -> None:
        self._own, self._ignored = vars(owner), ignored
        own_modules = [each for each in vars(owner).values() if isinstance(each, nn.Module)]
        modules = list(nn.ModuleList(own_modules).modules())[1:]
        ancestors = {each for part in (owner, *modules) for each in type(part).__mro__[:-1]}
        classes = [each for each in ancestors if not each.__module__.startswith("torch.")]
        global_hooks = [each for each in _items([nn.modules.module], ()) if each[0].startswith("_global")]
        attributes = _items([owner, *modules, *classes], ignored) + global_hooks
        hooks = [(name, h) for name, each in attributes if name.endswith("_hooks") for h in each.values()]
        vouched = [value for each in classes if vars(each).get("is_pure") for value in vars(each).values()]
        foreign = [(name, value) for name, value in attributes + hooks if _is_foreign(value)]
        self.foreign_code = sorted({name for name, value in foreign if id(value) not in map(id, vouched)})
        self.is_all_herls, self.tensors = not foreign, list(nn.ModuleList(own_modules).parameters())

        files = [sys.modules[each.__module__] for each in classes if each.__module__.startswith("herl.")]
        containers = [value for _, value in attributes + _items(files, ()) if isinstance(value, list | dict)]
        # These views show any later change to their dicts.
        self._views: list[Any] = [vars(each).values() for each in (*modules, *classes, *files)]
        self._views += [each.values() if isinstance(each, dict) else each for each in containers]
        self._values = self._current()

    def _current(self) -> list[Any]:
        own = [value for name, value in self._own.items() if name not in self._ignored]
        return [*own, *chain.from_iterable(self._views)]

    def has_changed(self) -> bool:
        values = self._current()
        return len(values) != len(self._values) or not all(map(is_, values, self._values))


def _items(parts: list[Any], ignored: Collection[str]) -> list[tuple[str, Any]]:
    items = (each for part in parts for each in vars(part).items() if each[0] not in ignored)
    return [(name, value) for name, value in items if not name.startswith("__") or name in CALLED_BY_PYTHON]


def _is_foreign(value: Any) -> bool:
    function = getattr(value, "fget", getattr(value, "__func__", value))
    if isinstance(function, nn.Module):
        return False
    if not callable(function):
        return type(value).__module__.partition(".")[0] not in KNOWN_PACKAGES
    is_herls = str(getattr(function, "__module__", "")).startswith("herl.")
    # A wrapper takes over the module's name from the function that it wraps.
    return not is_herls or hasattr(function, "__wrapped__")
