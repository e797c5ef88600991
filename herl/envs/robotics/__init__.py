"""Recognising the Fetch and Hand tasks of gymnasium-robotics, which need no probing."""

from dataclasses import replace
from typing import Any

import gymnasium

from herl.envs.description import Description, Verdict
from herl.tasks.geometric import PoseTask, PositionTask

FAMILIES = ("gymnasium_robotics.envs.fetch.", "gymnasium_robotics.envs.shadow_dexterous_hand.")


def is_stock_robot(env: gymnasium.Env) -> bool:
    """A subclass or a further wrapper could change anything, so neither counts."""
    while type(env) in (gymnasium.wrappers.TimeLimit, gymnasium.wrappers.OrderEnforcing):
        env = env.env  # type: ignore[attr-defined]
    return type(env).__module__.startswith(FAMILIES) and env.render_mode is None


def describe_robot(description: Description, env: Any) -> Description:
    """Complete a description from the settings of an unwrapped Fetch or Hand environment."""
    # Imported here so that other environments do not wait for MuJoCo to load.
    from herl.envs.robotics.fetch import fetch_structure, is_fetch
    from herl.envs.robotics.hand import hand_structure

    dense = env.reward_type != "sparse"
    task: PoseTask | PositionTask = PositionTask(env.distance_threshold, dense)
    if hasattr(env, "rotation_threshold"):
        ignored = env.target_position == "ignore", env.ignore_z_target_rotation
        task = PoseTask(env.distance_threshold, env.rotation_threshold, *ignored, dense)
    return replace(
        description,
        task=task,
        structure=fetch_structure(env) if is_fetch(env) else hand_structure(env),
        success_key="is_success",
        tolerance=task.tolerance,
        supports_direct=not hasattr(env, "touch_get_obs") and not getattr(env, "relative_control", False),
        verdicts=(
            Verdict("ok", f"a stock gymnasium-robotics task with a {'dense' if dense else 'sparse'} reward"),
        ),
        template=env,
    )
