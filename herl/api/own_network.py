"""Loading a policy whose network was written outside herl. Its agent is built again, without any probing."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import torch

from herl.agents import Policy
from herl.api.loading import load_policy
from herl.building.agent import make_agent
from herl.building.plan import Plan
from herl.config import read_config, trusted_config
from herl.core import EnvSpec, InputError
from herl.envs import Description
from herl.envs.inspection.describing import with_structure
from herl.envs.inspection.recalling import recall
from herl.envs.registry import Blueprint
from herl.envs.wrappers import sparse_reward
from herl.extensions.student import Student
from herl.runs.folder import read_record
from herl.tasks.task import FunctionTask


def load_with_own_network(file: Path) -> Policy:
    saved, content = read_config(file.parent), torch.load(file, weights_only=True)
    config = trusted_config(saved | {"device": "cpu", "tracking": None, "ray": None}, file.parent, {})
    spec, task = EnvSpec.from_dict(content["spec"]), config.task_overrides()
    description = Description(spec, Blueprint(spec.id, gymnasium.Env, {}))
    # Only the structure of a stock robot needs an instance.
    if ":" not in spec.id or not read_record(file.parent).get("live_instance"):
        with suppress(InputError):
            stock = recall(spec.id, config.env.kwargs, task, spec, {"goal_key": None})
            description = replace(description, structure=stock.structure)
    # With the discount of 0 below, the agent's range of returns is this range of rewards.
    bounds = (content.get("environment") or {}).get("value_range", (-50.0, 0.0))
    ranged = FunctionTask(partial(sparse_reward, 0), reward_range=bounds)

    def load(holds_goal: bool) -> Policy:
        known = replace(with_structure(description, task), observation_holds_achieved_goal=holds_goal)
        plan = Plan(config, known, ranged, gamma=0.0)
        plan.extensions.extend([Student(plan)] if spec.has_training_only else [])
        return load_policy(file, make_agent(plan).deployed)

    # The weights' shapes tell whether the achieved goal was a further input.
    with suppress(InputError):
        return load(True)
    return load(False)
