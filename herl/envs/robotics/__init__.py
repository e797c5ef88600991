"""The stock Fetch and Hand tasks of gymnasium-robotics, which herl knows and so does not probe."""

from dataclasses import replace
from typing import Any

import gymnasium

from herl.envs.description import Description, Verdict
from herl.envs.gym.wrappers import Borrowed, layers

FETCH, HAND = "gymnasium_robotics.envs.fetch.", "gymnasium_robotics.envs.shadow_dexterous_hand."
NEUTRAL_WRAPPERS = (
    Borrowed,
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
)


def is_stock_robot(env: gymnasium.Env) -> bool:
    """Whether this is an unchanged Fetch or Hand task. A subclass or a wrapper could change anything."""
    *wrappers, inner = layers(env)
    return (
        type(inner).__module__.startswith((FETCH, HAND))
        and all(type(wrapper) in NEUTRAL_WRAPPERS for wrapper in wrappers)
        and inner.render_mode != "human"
    )


def describe_robot(description: Description, env: Any) -> Description:
    """Complete a description from the settings of an unwrapped Fetch or Hand environment."""
    # Imported here so that other environments do not wait for MuJoCo to load.
    from herl.envs.robotics.fetch import describe_fetch
    from herl.envs.robotics.hand import describe_hand

    task, structure, make_robot = (
        describe_fetch if type(env).__module__.startswith(FETCH) else describe_hand
    )(env)
    text = f"a stock gymnasium-robotics task with a {'dense' if task.dense else 'sparse'} reward"
    description = replace(
        description,
        task=task,
        structure=structure,
        success_key="is_success",
        tolerance=task.tolerance,
        verdicts=(*description.verdicts, Verdict("ok", text)),
    )
    if description.single_instance:
        return description
    return replace(description, make_robot=make_robot, template=env)
