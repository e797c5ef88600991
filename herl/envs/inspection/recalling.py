"""What a policy's file keeps of its environment, so that scoring can describe it without taking a step."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core import PARTS, EnvSpec
from herl.envs.description import ANY_SUCCESS, Description, TaskOverrides
from herl.envs.gym_backend import reset
from herl.envs.inspection import describing
from herl.envs.inspection.layout import GOAL_FIELDS
from herl.envs.registry import EnvLike
from herl.envs.robotics import describe_robot, is_known_robot
from herl.envs.spaces import read_spec
from herl.envs.wrappers import replaces_reward, sparse_reward
from herl.structure import Servos, TaskStructure
from herl.tasks.task import FunctionTask

Plain = dict[str, Any]
FOUND = ("goal_key", "reward_radius", "success_key", "columns", "single_instance", "interface")


def remember(config: Plain, description: Description, is_live: bool, value_range: Any) -> Plain:
    """The value of `Policy.environment`. `is_live` says that the environment cannot be built from its id."""
    env = {"id": config["env"]["id"], "kwargs": config["env"]["kwargs"]}
    found = {name: getattr(description, name) for name in FOUND}
    found["servos"] = description.structure.servos and vars(description.structure.servos)
    content = {"env": env, "task": config["task"], "live": is_live, "found": found}
    return dict(json.loads(json.dumps(content | {"value_range": value_range})))


def recall(id: EnvLike, kwargs: Plain, task: TaskOverrides, trained: EnvSpec, found: Plain) -> Description:
    """Describe an environment from the policy's spec `trained`, and the facts `found` by `remember`.

    Unless it is a stock robot, the task knows only distances, since scoring takes its rewards from `step`.
    """
    blueprint, task = describing.make_blueprint(id, dict(kwargs), task)
    env, is_same = blueprint.build(), blueprint.id == trained.id
    if not isinstance(blueprint.source, type | Registration) or found.get("single_instance"):
        blueprint, env, twin = describing.with_twin(blueprint, env)
        if twin:
            twin.close()
    hooks = task
    if goal_key := _goal_key(blueprint.id, env, trained, found):
        actions = read_spec(blueprint.id, gymnasium.wrappers.FlattenObservation(env), TaskOverrides())
        spec = replace(actions, **{part: getattr(trained, part) for part in PARTS})
        if found.get("reward_radius") and not replaces_reward(task):
            hooks = replace(task, reward=partial(sparse_reward, found["reward_radius"]))
    else:
        spec = read_spec(blueprint.id, env, task)
    spec = replace(spec, blanked=trained.blanked)
    description = replace(describing.outline(blueprint, env, spec, hooks, goal_key), auto_reset=False)
    limited = describing.with_registered_limit(description, env)
    # Training may have seen this environment run beyond the limit of its class.
    if not is_same or limited.spec.max_episode_steps >= trained.max_episode_steps:
        description = limited
    if is_known_robot(env, task):
        return describe_robot(description, env.unwrapped)
    env.close()
    goals = FunctionTask(partial(sparse_reward, 0), embed=task.goal_embedding) if trained.goal_size else None
    key = task.success_key or (is_same and found.get("success_key")) or ANY_SUCCESS
    columns = {**(found.get("columns", {}) if is_same else {}), **description.columns}
    structure = TaskStructure(servos=Servos(**found["servos"]) if found.get("servos") else None)
    return replace(description, task=goals, success_key=key, columns=columns, structure=structure)


def _goal_key(id: str, env: gymnasium.Env, trained: EnvSpec, found: Plain) -> str | None:
    """The field of `info` that holds the desired goal, if the policy takes one that the observation lacks."""
    is_keyed = any(entry.path[:1] == ("desired_goal",) for entry in trained.desired_entries)
    if not is_keyed or "desired_goal" in getattr(env.observation_space, "spaces", ()):
        return None
    if found:
        return found.get("goal_key")
    # A file from before format 3 does not name the field.
    _, info = reset(id, env, seed=0)
    return next((key for key in GOAL_FIELDS if key in info), None)
