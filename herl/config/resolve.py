# until merged: this whole file.
from typing import Any

from herl.config import schema
from herl.config.old_access import given_objects
from herl.config.schema import TARGET  # noqa: F401
from herl.config.settings import Config


class _Builder:
    build: Any = Config.build

    def locate(self, name: str) -> Any:
        return locate(name, "_target_")


def locate(name: str, key: str) -> Any:
    return schema.locate(name, given_objects.get(), key)


build = _Builder().build
