# until merged: this whole file.
from dataclasses import replace
from typing import Any

from herl.config.starting import earlier_choices  # noqa: F401


def has_own_agent(config: Any) -> bool:
    return not str((config.agent or {}).get("_target_")).startswith("herl.")


def refuses_effector(config: Any) -> bool:
    return config.task.effector == [] or not (config.is_open("task.structure") or config.task.structure)


def open_settings(config: Any, settings: Any) -> Any:
    return config.open_settings(settings)


def with_settings(config: Any, settings: Any) -> Any:
    return replace(config.with_defaults(settings), is_new=False)
