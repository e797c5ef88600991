"""Building one instance of an environment, and describing it."""

import operator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core.machine import has_display
from herl.core.spec import EnvSpec
from herl.envs.description import Description, TaskOverrides, Verdict
from herl.envs.goal_wrappers import apply_hooks
from herl.envs.gym.wrappers import time_limits
from herl.envs.probing import probe
from herl.envs.probing.layout import find_layout
from herl.envs.probing.playing import Announced, play_whole
from herl.envs.registry import Blueprint, EnvLike, find, name_of, registered_time_limit, registration_of
from herl.envs.robotics import describe_robot, is_stock_robot
from herl.envs.spaces import mark_training_only
from herl.errors import HerlError, require
from herl.structure import Grip, TaskStructure

# Other overrides may contradict what herl knows of a Fetch or Hand task, which is then probed like any other.
HARMLESS = frozenset(
    {"max_episode_steps", "effector", "structure", "goal_in_info", "observation_holds_achieved_goal"}
)


def describe(
    id: EnvLike, kwargs: dict[str, Any] | None = None, overrides: TaskOverrides | None = None
) -> Description:
    """Build one instance of an environment and find out what training on it needs to know.

    Args:
        id: A Gymnasium id, with a `module:` prefix if that module registers it; "module:Name" of a class or
            factory; a class or factory itself; or a live instance, which is then the only one used.
        kwargs: Arguments for the environment. Among them, `max_episode_steps` sets the time limit.
        overrides: Facts to use instead of finding them out, and hooks that give goals to a plain environment.
    """
    kwargs, overrides = dict(kwargs or {}), overrides or TaskOverrides()
    if (limit := kwargs.get("max_episode_steps")) is not None:
        require(
            not isinstance(limit, bool)
            and isinstance(limit, int | float | np.integer)
            and limit >= 1
            and limit % 1 == 0,
            f"env.kwargs.max_episode_steps must be a whole number above 0, not {limit}.",
        )
        require(
            overrides.max_episode_steps in (None, limit),
            "env.kwargs.max_episode_steps and task.max_episode_steps differ. Give only one of them.",
        )
        kwargs["max_episode_steps"] = int(limit)
        overrides = replace(overrides, max_episode_steps=int(limit))
    overrides.check()
    source = find(id) if isinstance(id, str) else id
    blueprint = Blueprint(name_of(id), source, kwargs, overrides.max_episode_steps)
    env = blueprint.build()
    try:
        return with_structure(_describe_instance(blueprint, env, overrides), overrides)
    except BaseException:
        env.close()
        raise


def _describe_instance(blueprint: Blueprint, env: gymnasium.Env, overrides: TaskOverrides) -> Description:
    is_mujoco = hasattr(env.unwrapped, "mujoco_renderer") or "gymnasium_robotics" in str(type(env.unwrapped))
    require(
        env.render_mode != "human" or has_display() or not is_mujoco,
        "render_mode=human needs a display, and there is none. Leave it out, and use herl eval --video.",
    )
    spare = Announced(env, blueprint.id)
    spec, overrides, goal_key, verdicts = find_layout(blueprint.id, spare, overrides)
    keys = overrides.training_only
    spec = mark_training_only(spec, env.metadata.get("training_only", ()) if keys is None else keys)
    hooks = partial(apply_hooks, spec=spec, overrides=overrides, goal_key=goal_key)
    limit = overrides.max_episode_steps or min(
        (each._max_episode_steps for each in time_limits(env)), default=0
    )
    if not limit and (limit := _limit_of_class(blueprint, spec, hooks(spare), is_stock_robot(env))):
        verdicts += (Verdict("ok", f"herl ends episodes at step {limit}, as its class's registration does"),)
    blueprint = replace(blueprint, max_episode_steps=limit or None, wrapper=hooks)
    if not isinstance(blueprint.source, Registration):
        blueprint = replace(blueprint, registration=registration_of(env))
    columns = {"task": (overrides.task_key, (), "int64")} if overrides.task_key else {}
    description = Description(
        replace(spec, max_episode_steps=limit), blueprint, columns=columns, verdicts=verdicts
    )
    given = {key for key, value in vars(overrides).items() if value is not None}
    if not (is_stock_robot(env) and given <= HARMLESS):
        return probe(description, blueprint.wrap(spare), overrides)
    holds_goal = overrides.observation_holds_achieved_goal is not False
    return replace(describe_robot(description, env.unwrapped), observation_holds_achieved_goal=holds_goal)


def _limit_of_class(blueprint: Blueprint, spec: EnvSpec, env: gymnasium.Env, is_stock: bool) -> int:
    """The limit with which the class is registered, or 0 if it has none or this instance has a later one."""
    limit = 0 if isinstance(blueprint.source, Registration) else registered_time_limit(env, blueprint.kwargs)
    # Some environments fail when they are stepped beyond their limit.
    with suppress(HerlError):
        if limit and not is_stock and (last := play_whole(spec, env, seed=0)[-1]).truncated:
            return 0 if last.number > limit else limit
    return limit


def _check_grip(grip: Grip) -> None:
    require(len(grip.half_size) == 3, "The grip's half_size needs 3 numbers.")
    require(
        grip.wrist.joints and grip.fingers and all(len(finger.joints) >= 3 for finger in grip.fingers),
        "The grip needs a wrist of at least 1 hinge, and fingers of at least 3.",
    )
    for chain in grip.wrist, *grip.fingers:
        count = len(chain.joints) + 1
        require(
            [len(frame) for frame in chain.frames] == [12] * count,
            f"The grip's chain of the joints {list(chain.joints)} needs {count} frames of 12 numbers.",
        )


def with_structure(description: Description, overrides: TaskOverrides) -> Description:
    spec, structure = description.spec, overrides.structure or description.structure
    size = spec.without_images().observation_size
    require(isinstance(structure, TaskStructure), "task.structure must be a herl.structure.TaskStructure.")
    if overrides.effector is not None and tuple(overrides.effector) != tuple(structure.effector):
        structure = replace(structure, effector=tuple(overrides.effector), effector_offset=0)
    require(
        len(structure.effector) in (0, spec.goal_size)
        and all(0 <= index < size for index in structure.effector),
        f"The effector must be {spec.goal_size} indices, one for each number of a goal, "
        f"between 0 and {size - 1}. Got {list(structure.effector)}.",
    )
    body, servos, grip = structure.body, structure.servos, structure.grip
    chains = (grip.wrist, *grip.fingers) if grip else ()
    indices = [
        *structure.details,
        *((*body.orientation, *body.spin) if body else ()),
        *(servos.joints if servos else ()),
        *(joint for chain in chains for joint in chain.joints),
    ]
    require(
        all(0 <= index < size for index in indices),
        f"The structure's details, body, servos and grip must lie between 0 and {size - 1}.",
    )
    require(
        not body or (spec.goal_size == 7 and len(body.spin) in (0, 3)),
        "The structure's body needs goals of a position and a quaternion, and a spin of 3 indices or none.",
    )
    require(
        not servos
        or (
            len(servos.joints) == len(servos.low) == len(servos.high) == spec.action_size
            and all(map(operator.ne, servos.low, servos.high))
        ),
        f"The structure's servos need {spec.action_size} joints, each with a low and a different high.",
    )
    if grip:
        _check_grip(grip)
    for name, symmetry in structure.symmetries.items():
        sizes = tuple(len(part.order) for part in (symmetry.observation, symmetry.goal, symmetry.action))
        expected = (size, spec.goal_size, spec.action_size)
        require(
            sizes == expected,
            f"The symmetry '{name}' has the observation, goal and action sizes {sizes}, not {expected}.",
        )
    return replace(description, structure=structure)
