"""The tasks that herl knows and so does not probe: gymnasium-robotics' Fetch and Hand, and `Arm-v0`."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RenderCollection, TimeLimit

from herl.envs.description import Description, TaskOverrides
from herl.envs.wrappers import Borrowed, layers
from herl.errors import require

FETCH = ("gymnasium_robotics.envs.fetch.", "herl.envs.far.fetch.FetchPickHigh")
HAND = "gymnasium_robotics.envs.shadow_dexterous_hand."
ARM = "herl.envs.arm.env.ArmEnv"
NEUTRAL_WRAPPERS = (Borrowed, TimeLimit, OrderEnforcing, PassiveEnvChecker, RenderCollection)


def is_known_robot(env: gymnasium.Env, overrides: TaskOverrides) -> bool:
    """Whether it is a Fetch, Hand or arm that no subclass, wrapper or override may have changed."""
    *wrappers, inner = layers(env)
    harmless = {"max_episode_steps", "effector", "structure", "simulated", "goal_in_info", "goal_leaks"}
    given = {key for key, value in vars(overrides).items() if value is not None}
    is_robot = _class_name(inner).startswith((*FETCH, HAND, ARM))
    is_stock = is_robot and all(type(wrapper) in NEUTRAL_WRAPPERS for wrapper in wrappers)
    return is_stock and given <= {*harmless, "observation_holds_achieved_goal"}


def _class_name(env: gymnasium.Env) -> str:
    return f"{type(env).__module__}.{type(env).__qualname__}"


def describe_robot(description: Description, env: Any) -> Description:
    """Complete a description from the settings of an unwrapped environment that herl knows."""
    description = replace(description, success_key="is_success")
    if _class_name(env) == ARM:
        return env.describe(description)
    # Imported here so that other environments do not wait for MuJoCo to load.
    from herl.envs.robotics.fetch import describe_fetch
    from herl.envs.robotics.hand import describe_hand

    for name in ("distance_threshold", "rotation_threshold"):
        value = getattr(env, name, 1)
        is_positive = isinstance(value, int | float | np.number) and value > 0
        require(is_positive, f"env.kwargs.{name} must be above 0, not {value}.")
    # gymnasium-robotics would take any other word for "dense".
    reward = env.reward_type
    require(reward in ("sparse", "dense"), f"env.kwargs.reward_type must be sparse or dense, not {reward}.")
    describe = describe_fetch if _class_name(env).startswith(FETCH) else describe_hand
    task, structure, make_robot = describe(env)
    description = description.with_verdict(f"a stock gymnasium-robotics task with a {reward} reward")
    description = replace(description, task=task, tolerance=task.tolerance, structure=structure)
    # Neither the direct back end nor a clone has a window of its own.
    if description.single_instance or env.render_mode == "human":
        return description
    return replace(description, make_robot=make_robot, template=env)
