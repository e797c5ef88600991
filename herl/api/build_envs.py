"""The environments of a run, and what steps them."""

import math
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import torch

from herl.agents import ActorCritic
from herl.agents.policy import Policy
from herl.api.build_agent import make_agent
from herl.api.plan import Plan, make_plan
from herl.config.resolve import build
from herl.config.settings import Config
from herl.core.seeds import derive
from herl.core.types import VectorEnv
from herl.envs import make_vector_env
from herl.errors import require
from herl.evaluation.evaluator import Evaluator
from herl.replay import ReplayBuffer
from herl.training.collector import Collecting, Collector
from herl.training.exploration import Explorer
from herl.training.exploration.training_goals import WithTrainingGoals
from herl.training.ray.collector import RoundCollector, RoundPlayer
from herl.training.ray.workers import RayPlayers
from herl.training.strictness import StricterTask, WithStricterReward


def make_collector(plan: Plan, agent: ActorCritic, buffer: ReplayBuffer, cleanup: ExitStack) -> Collecting:
    config = plan.config
    # Remote collectors build their own, but a mistake in its settings should show before they start.
    explorer = _explorer(plan, agent)
    repeat = config["env"]["action_repeat"]
    require(
        repeat == 1 or not (agent.memory_size() or any(config["demonstrations"].values())),
        "A memory and demonstrations go step by step, so they need env.action_repeat=1.",
    )
    if not config["ray"]["collectors"]:
        return Collector(_training_envs(plan, cleanup), explorer, buffer, config["seed"], repeat)
    steps = config["env"]["num_envs"] * _actions_per_episode(plan) * repeat
    stride = steps * config["ray"]["collectors"]
    require(
        config["total_steps"] > stride,
        f"A round of these collectors has {stride:,} steps, and learning begins after the first. "
        "Raise total_steps, or lower env.num_envs.",
    )
    collectors = cleanup.enter_context(RayPlayers(partial(make_player, config), **config["ray"]))
    return RoundCollector(collectors, steps, agent, buffer, config["seed"])


def make_player(config: Config) -> RoundPlayer:
    """What a remote collector runs, on one core. It lasts as long as its process."""
    plan = make_plan(config | {"cores": 1, "device": "cpu", "env": config["env"] | {"workers": 0}})
    explorer = _explorer(plan, make_agent(plan))
    return RoundPlayer(_training_envs(plan, ExitStack()), explorer, _actions_per_episode(plan))


def make_evaluator(plan: Plan, agent: ActorCritic, cleanup: ExitStack) -> Evaluator:
    config, description, workers = plan.config, plan.description, _workers(plan)
    quick = stock = _envs(plan, cleanup, 4, min(plan.cores, 4) if workers else 0, "gymnasium")
    if description.supports_direct and config["env"]["backend"] != "gymnasium":
        quick = _envs(plan, cleanup, min(config["evaluation"]["episodes"], 32), workers, "direct")
    policy = Policy(agent.deployed, description.spec)
    return Evaluator(policy, quick, stock, description.task, config["seed"], **config["evaluation"])


def _actions_per_episode(plan: Plan) -> int:
    repeat: int = plan.config["env"]["action_repeat"]
    return math.ceil(plan.description.spec.max_episode_steps / repeat)


def _explorer(plan: Plan, agent: ActorCritic) -> Explorer:
    config, seed = plan.config, derive(plan.config["seed"], "exploration")
    return Explorer(agent, plan.effector, config["relay"]["tolerance"], seed, **config["exploration"])


def _training_envs(plan: Plan, cleanup: ExitStack) -> VectorEnv:
    settings = plan.config["env"]
    require(
        not settings["end_on_drop"] or (plan.task and plan.task.reward_range),
        "env.end_on_drop needs a Shadow Hand task with a sparse reward. Set it to false.",
    )
    shortcuts = {
        "reduced_physics": settings["reduced_physics"],
        "action_repeat": settings["action_repeat"],
        # What the reward of -1 for ever after would add up to.
        "drop_penalty": plan.gamma / (1 - plan.gamma) if settings["end_on_drop"] else None,
    }
    envs = _envs(plan, cleanup, settings["num_envs"], _workers(plan), settings["backend"], **shortcuts)
    if isinstance(plan.task, StricterTask):
        envs = WithStricterReward(envs, plan.task)
    if hook := build(settings["training_goals"]):
        require(callable(hook) and plan.task, "env.training_goals needs a function, and a task with goals.")
        assert plan.task
        envs = WithTrainingGoals(envs, plan.task, hook)
    return envs


def _envs(
    plan: Plan, cleanup: ExitStack, count: int, workers: int, backend: str, **shortcuts: Any
) -> VectorEnv:
    envs = make_vector_env(plan.description, count, backend=backend, workers=workers, **shortcuts)
    return cleanup.enter_context(closing(envs))


def _workers(plan: Plan) -> int:
    workers: int | None = plan.config["env"]["workers"]
    return plan.cores - torch.get_num_threads() if workers is None else workers
