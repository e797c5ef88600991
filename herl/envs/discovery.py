"""From an id to a description."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

from herl.envs.description import Description, TaskOverrides
from herl.envs.goal_wrappers import apply_hooks
from herl.envs.probing import probe
from herl.envs.registry import Blueprint, find
from herl.envs.robotics import describe_robot, is_stock_robot
from herl.envs.spaces import read_spec
from herl.errors import require
from herl.structure import TaskStructure

# Other overrides may contradict what herl knows of a Fetch or Hand task, which is then probed like any other.
HARMLESS = frozenset({"max_episode_steps", "effector", "structure", "observation_holds_achieved_goal"})


def describe(
    id: str, kwargs: dict[str, Any] | None = None, overrides: TaskOverrides | None = None
) -> Description:
    """Build one instance of an environment and find out what training on it needs to know.

    Args:
        id: A Gymnasium id, with a `module:` prefix if that module must be imported to register it.
        kwargs: Arguments for the environment.
        overrides: Facts to use instead of finding them out, and hooks that give goals to a plain environment.
    """
    overrides = overrides or TaskOverrides()
    overrides.check()
    blueprint = Blueprint(id, find(id), dict(kwargs or {}), overrides.max_episode_steps)
    env = blueprint.make()
    try:
        spec = read_spec(id, env, overrides)
        hooks = partial(apply_hooks, spec=spec, overrides=overrides)
        columns = {"task": (overrides.task_key, (), "int64")} if overrides.task_key else {}
        description = Description(spec, replace(blueprint, wrapper=hooks), columns=columns)
        if (
            is_stock_robot(env)
            and {key for key, value in vars(overrides).items() if value is not None} <= HARMLESS
        ):
            holds_goal = overrides.observation_holds_achieved_goal is not False
            description = replace(
                describe_robot(description, env.unwrapped), observation_holds_achieved_goal=holds_goal
            )
        else:
            description = probe(description, hooks(env), overrides)
        return replace(description, structure=_structure(description, overrides))
    except BaseException:
        env.close()
        raise


def _structure(description: Description, overrides: TaskOverrides) -> TaskStructure:
    spec, structure = description.spec, overrides.structure or description.structure
    require(isinstance(structure, TaskStructure), "task.structure must be a herl.structure.TaskStructure.")
    if overrides.effector is not None:
        structure = replace(structure, effector=tuple(overrides.effector))
    require(
        len(structure.effector) in (0, spec.goal_size)
        and all(0 <= index < spec.observation_size for index in structure.effector),
        f"The effector must be {spec.goal_size} indices, one for each number of a goal, "
        f"between 0 and {spec.observation_size - 1}. Got {list(structure.effector)}.",
    )
    body, servos = structure.body, structure.servos
    indices = [
        *structure.details,
        *((*body.orientation, *body.spin) if body else ()),
        *(servos.joints if servos else ()),
    ]
    require(
        all(0 <= index < spec.observation_size for index in indices),
        f"The structure's details, body and servos must lie between 0 and {spec.observation_size - 1}.",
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
    for name, symmetry in structure.symmetries.items():
        sizes = tuple(len(part.order) for part in (symmetry.observation, symmetry.goal, symmetry.action))
        expected = (spec.observation_size, spec.goal_size, spec.action_size)
        require(
            sizes == expected,
            f"The symmetry '{name}' has the observation, goal and action sizes {sizes}, not {expected}.",
        )
    return structure
