"""The agent of a run, and where it computes."""

from dataclasses import asdict
from itertools import pairwise
from typing import Any

import torch

from herl.agents import Actions, ActorCritic, Inputs
from herl.api.plan import Plan
from herl.config.resolve import build
from herl.core.seeds import derive
from herl.errors import require

PRODUCTS_PER_THREAD = 4e7
"""Multiply-adds in one forward pass that keep one more torch thread usefully busy."""
PRODUCTS_FOR_GPU = 1e8
"""Below this, launching a GPU's kernels takes longer than the CPU's arithmetic."""


def make_agent(plan: Plan) -> ActorCritic:
    """Also sets the number of torch's threads."""
    config = plan.config
    require(config["agent"], "A run needs an agent, such as agent=ddpg.")
    hidden = config["agent"].get("hidden", ())
    products = config["learning"]["batch_size"] * sum(a * b for a, b in pairwise(hidden))
    torch.set_num_threads(max(1, min(plan.cores // 2, int(products / PRODUCTS_PER_THREAD))))
    agent: ActorCritic = build(
        config["agent"],
        inputs=_inputs(plan),
        actions=Actions(_fields(plan.description.structure.servos), **config["actions"]),
        action_size=plan.description.spec.action_size,
        value_range=_value_range(plan),
        seed=derive(config["seed"], "agent"),
        device=_device(config["device"], products),
    )
    return agent


def _inputs(plan: Plan) -> Inputs:
    spec, structure, settings = plan.description.spec, plan.description.structure, dict(plan.config["inputs"])
    if settings["achieved_goal"] is None:
        settings["achieved_goal"] = not plan.description.observation_holds_achieved_goal
    body = _fields(structure.body)
    return Inputs(spec.observation_size, spec.goal_size, plan.effector, structure.details, body, **settings)


def _fields(part: Any) -> dict[str, Any] | None:
    """As plain values, which a policy's file can hold."""
    return None if part is None else asdict(part)


def _device(wanted: str, products: float) -> str:
    if wanted == "auto":
        return "cuda" if products >= PRODUCTS_FOR_GPU and torch.cuda.is_available() else "cpu"
    require(
        wanted == "cpu" or torch.cuda.is_available(),
        f"device=cuda, but torch {torch.__version__} finds no GPU. Use device=cpu, or install a CUDA build "
        "of torch on a machine with an NVIDIA driver.",
    )
    return wanted


def _value_range(plan: Plan) -> tuple[float, float] | None:
    """The least and the greatest return of an episode that may end at any step or go on for ever."""
    if plan.task is None or plan.task.reward_range is None or plan.config["replay"]["shaping"]:
        return None
    (low, high), gamma = plan.task.reward_range, plan.gamma
    if plan.description.ends_on_success and low <= 0:
        return low / (1 - gamma), max(high, high / (1 - gamma)) if low < 0 else high
    return min(low, low / (1 - gamma)), max(high, high / (1 - gamma))
