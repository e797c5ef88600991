"""What a policy's file keeps of its environment, and describing that for scoring without a single step."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration

from herl.core.spec import PARTS, EnvSpec
from herl.envs.description import ANY_SUCCESS, Description, TaskOverrides
from herl.envs.discovery import is_known_robot, make_blueprint, outline, with_twin
from herl.envs.goal_wrappers import replaces_reward, sparse_reward
from herl.envs.gym.host import reset
from herl.envs.probing.layout import GOAL_FIELDS, Layout
from herl.envs.probing.length import with_limit_of_class
from herl.envs.registry import EnvLike
from herl.envs.robotics import describe_robot
from herl.envs.spaces import read_spec
from herl.tasks.function import FunctionTask

Plain = dict[str, Any]
FOUND = ("goal_key", "reward_radius", "success_key", "columns", "single_instance")


def remember(config: Plain, description: Description, is_live: bool, value_range: Any) -> Plain:
    """The value of `Policy.environment`. `is_live` says that the id cannot build it again."""
    env = {"id": config["env"]["id"], "kwargs": config["env"]["kwargs"]}
    found = {name: getattr(description, name) for name in FOUND}
    content = {
        "env": env,
        "task": config["task"],
        "live": is_live,
        "found": found,
        "value_range": value_range,
    }
    return dict(json.loads(json.dumps(content)))


def recall(id: EnvLike, kwargs: Plain, task: TaskOverrides, trained: EnvSpec, found: Plain) -> Description:
    """Unless it is a stock robot, its task knows only distances. Rewards come from the environment."""
    blueprint, task = make_blueprint(id, dict(kwargs), task)
    env = blueprint.build()
    if not isinstance(blueprint.source, type | Registration) or found.get("single_instance"):
        blueprint, env, twin = with_twin(blueprint, env)
        if twin:
            twin.close()
    layout = _layout(blueprint.id, env, task, trained, found)
    description = replace(outline(blueprint, env, layout), auto_reset=False)
    limited, is_own = with_limit_of_class(description, env, may_play=False), blueprint.id == trained.id
    # Training may have seen this environment run beyond the limit of its class.
    if not is_own or limited.spec.max_episode_steps >= trained.max_episode_steps:
        description = limited
    if is_known_robot(env, task):
        return describe_robot(description, env.unwrapped)
    env.close()
    goals = FunctionTask(partial(sparse_reward, 0), embed=task.goal_embedding) if trained.goal_size else None
    key = task.success_key or (is_own and found.get("success_key")) or ANY_SUCCESS
    columns = {**(found.get("columns", {}) if is_own else {}), **description.columns}
    return replace(description, task=goals, success_key=key, columns=columns)


def _layout(id: str, env: gymnasium.Env, task: TaskOverrides, trained: EnvSpec, found: Plain) -> Layout:
    is_keyed = any(entry.path[:1] == ("desired_goal",) for entry in trained.desired_entries)
    key = found.get("goal_key")
    if not is_keyed or "desired_goal" in getattr(env.observation_space, "spaces", ()):
        key = None
    elif not found:
        # A file from before format 3 does not name the field.
        _, info = reset(id, env, seed=0)
        key = next((each for each in GOAL_FIELDS if each in info), None)
    if not key:
        return Layout(replace(read_spec(id, env, task), blanked=trained.blanked), task)
    actions = read_spec(id, gymnasium.wrappers.FlattenObservation(env), TaskOverrides())
    if found.get("reward_radius") and not replaces_reward(task):
        task = replace(task, reward=partial(sparse_reward, found["reward_radius"]))
    return Layout(
        replace(actions, **{part: getattr(trained, part) for part in (*PARTS, "blanked")}), task, key
    )
