# until merged: this whole file, and those that import from it on marked lines or only re-export it.
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

given_objects: ContextVar[Any] = ContextVar("given_objects", default={})  # noqa: B039


@contextmanager
def giving(objects: Any) -> Any:
    token = given_objects.set(objects)
    try:
        yield
    finally:
        given_objects.reset(token)


class DictAccess:
    def __getitem__(self: Any, key: str) -> Any:
        value = getattr(self, key)
        return dict(value) if type(value).__mro__[1].__name__ == "Section" else value

    def __contains__(self: Any, key: str) -> bool:
        return bool(self.is_new) if key == "given" else hasattr(self, key)

    def __or__(self: Any, other: Any) -> Any:
        return replace(self.updated(other), given=self.given)


def to_yaml(config: Any) -> str:
    return str(config.to_yaml())
