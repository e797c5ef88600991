"""Building one instance of an environment, and describing it."""

import operator
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

from gymnasium import Env
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core.machine import has_display
from herl.envs.description import Description, TaskOverrides
from herl.envs.goal_wrappers import apply_hooks, sparse_reward
from herl.envs.gym.wrappers import Borrowed, layers, time_limits
from herl.envs.probing import probe
from herl.envs.probing.gentle import IF_REAL, Spare, find_servos
from herl.envs.probing.layout import Layout, find_layout
from herl.envs.probing.length import with_limit_of_class
from herl.envs.registry import BUILT_IN, Blueprint, EnvLike, find, name_of, registration_of
from herl.envs.robotics import describe_robot, is_stock_robot
from herl.envs.spaces import mark_training_only, read_spec
from herl.errors import require
from herl.structure import Grip, TaskStructure

# Other overrides may contradict what herl knows of a Fetch or Hand task, which is then probed like any other.
HARMLESS = {
    "max_episode_steps",
    "effector",
    "structure",
    "goal_in_info",
    "goal_leaks",
    "observation_holds_achieved_goal",
}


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
    blueprint, overrides = make_blueprint(id, dict(kwargs or {}), overrides or TaskOverrides())
    env, twin = blueprint.build(), None
    if not is_known_robot(env, overrides):
        blueprint, env, twin = with_twin(blueprint, env)
    try:
        return with_structure(_describe_instance(blueprint, env, twin, overrides), overrides)
    except BaseException:
        env.close()
        raise


def make_blueprint(id: EnvLike, kwargs: dict, overrides: TaskOverrides) -> tuple[Blueprint, TaskOverrides]:
    """Also returns the overrides, with any time limit that was among the arguments."""
    if (limit := kwargs.get("max_episode_steps")) is not None:
        is_whole = isinstance(limit, Real) and not isinstance(limit, bool) and limit % 1 == 0
        require(
            is_whole and limit >= 1,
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
    return Blueprint(name_of(id), source, kwargs, overrides.max_episode_steps), overrides


def is_known_robot(env: Env, overrides: TaskOverrides) -> bool:
    given = {key for key, value in vars(overrides).items() if value is not None}
    return is_stock_robot(env) and given - {"simulated"} <= HARMLESS


def with_twin(blueprint: Blueprint, env: Env) -> tuple[Blueprint, Env, Env | None]:
    """Add a second instance, if there can be one. A source that gives the same one again is a live one."""
    twin = blueprint.twin()
    if twin and twin.unwrapped is env.unwrapped:
        return replace(blueprint, source=env, kwargs={}), Borrowed(env), None
    return blueprint, env, twin


def outline(blueprint: Blueprint, env: Env, layout: Layout) -> Description:
    """What follows from an instance and the layout of its goals, without a step."""
    spec, overrides, goal_key, verdicts = layout
    is_mujoco = hasattr(env.unwrapped, "mujoco_renderer") or "gymnasium_robotics" in str(type(env.unwrapped))
    require(
        env.render_mode != "human" or has_display() or not is_mujoco,
        "render_mode=human needs a display, and there is none. Leave it out, and use herl eval --video.",
    )
    keys = overrides.training_only
    spec = mark_training_only(spec, env.metadata.get("training_only", ()) if keys is None else keys)
    hooks = partial(apply_hooks, spec=spec, overrides=overrides, goal_key=goal_key)
    wrapped = min((each._max_episode_steps for each in time_limits(env)), default=0)
    limit = overrides.max_episode_steps or wrapped
    blueprint = replace(blueprint, max_episode_steps=limit or None, wrapper=hooks)
    if not isinstance(blueprint.source, Registration):
        blueprint = replace(blueprint, registration=registration_of(env))
    columns = {"task": (overrides.task_key, (), "int64")} if overrides.task_key else {}
    radius = overrides.reward.args[0] if getattr(overrides.reward, "func", None) is sparse_reward else None
    description = Description(replace(spec, max_episode_steps=limit), blueprint, columns=columns)
    return replace(description, goal_key=goal_key, reward_radius=radius, verdicts=verdicts)


def _describe_instance(blueprint: Blueprint, env: Env, twin: Env | None, task: TaskOverrides) -> Description:
    if is_known_robot(env, task):
        description = outline(blueprint, env, Layout(read_spec(blueprint.id, env, task), task))
        description = describe_robot(with_limit_of_class(description, env, may_play=False), env.unwrapped)
        holds_goal = task.observation_holds_achieved_goal is not False
        return replace(description, observation_holds_achieved_goal=holds_goal)
    is_live = isinstance(blueprint.source, Env)
    require(is_live or task.simulated is not False, f"herl runs many copies of {blueprint.id}. {IF_REAL}")
    is_built_in = all(type(layer).__module__.startswith(BUILT_IN) for layer in layers(env))
    may_be_real = is_live and not (is_built_in if task.simulated is None else task.simulated)
    spare = Spare(env, blueprint.id, task, may_be_real)
    layout = find_layout(blueprint.id, spare, task)
    description = replace(outline(blueprint, env, layout), may_be_real=may_be_real)
    return probe(with_structure(description, task), spare, twin, layout.overrides)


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
    structure = replace(structure, servos=find_servos(spec, overrides) or structure.servos)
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
