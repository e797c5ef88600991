"""From an id to a description."""

from typing import Any

from herl.envs.description import Description, TaskOverrides
from herl.envs.making import Blueprint, find
from herl.envs.robotics import describe_robot, is_stock_robot
from herl.envs.spaces import read_spec
from herl.errors import require


def describe(
    id: str, kwargs: dict[str, Any] | None = None, overrides: TaskOverrides | None = None
) -> Description:
    """Build one instance of an environment and find out what training on it needs to know."""
    overrides = overrides or TaskOverrides()
    blueprint = Blueprint(id, find(id), dict(kwargs or {}), overrides.max_episode_steps)
    env = blueprint.make()
    description = Description(read_spec(id, env, overrides), blueprint)
    require(is_stock_robot(env), f"{id} is not a Fetch or Hand task.")
    return describe_robot(description, env.unwrapped)
