"""The agent of a run, its inputs, and where it computes."""

import inspect
from dataclasses import asdict
from typing import Any

import torch

from herl.agents import Agent, Inputs
from herl.agents.images import ImageInputs, with_images
from herl.building.plan import Plan
from herl.config.schema import TARGET, accepts
from herl.core import EnvSpec, InputError, derive, require, user_code


def make_agent(plan: Plan) -> Agent:
    config, spec = plan.config, plan.agent_spec
    seed, kind = derive(config.seed, "agent"), config.locate(config.agent[TARGET])
    offered: dict[str, Any] = {
        "inputs": make_inputs(plan, spec, is_plain=not spec.has_images),
        "actions": plan.actions,
        "action_size": spec.action_size,
        "value_range": plan.value_range,
        "seed": seed,
        "device": plan.device,
    }
    # A subclass that passes its `**arguments` on to one of herl's agents must not get this one.
    if "spec" in inspect.signature(kind).parameters:
        offered["spec"] = spec
    # An agent that draws its first weights from torch's global stream is seeded too, and leaves it as it was.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        agent: Agent = config.build(config.agent, **offered)
    _require_suitable(plan, agent, takes_actions=accepts(kind, "actions"))
    for extension in plan.extensions:
        agent = extension.wrap_agent(agent)
    return agent


def _require_suitable(plan: Plan, agent: Agent, takes_actions: bool) -> None:
    config, spec, name = plan.config, plan.agent_spec, plan.config.agent[TARGET]
    missing = [member for member in vars(Agent) if not member.startswith("_") and not hasattr(agent, member)]
    require(not missing, f"{name} is not an agent: it lacks {', '.join(missing)}. See herl.agents.Agent.")
    kind, other = ("discrete", "dqn") if spec.is_discrete else ("continuous", "ddpg")
    if agent.traits.discrete != spec.is_discrete:
        raise InputError(f"{spec.id} has {kind} actions, which {name} cannot take. Set agent={other}.")
    require(
        agent.traits.images or not spec.has_images,
        f"{spec.id} has images, which {name} does not learn from. Choose another agent, or let yours train "
        "the parameters of its inputs and declare Traits(images=True).",
    )
    unsupported = {
        "second_goals=null": config.second_goals and not agent.traits.second_goals,
        "actor_sampler=null": config.actor_sampler and not agent.traits.actor_batches,
        "actor_goals=null": config.actor_goals and not agent.traits.actor_batches,
        "replay.relay=false": config.replay.relay and not agent.traits.subgoals,
        "actions.relative=null": config.actions.relative and not takes_actions,
        "actions.heading=null": config.actions.heading is not None and not takes_actions,
        "actions.scale=1": config.actions.scale != 1 and not takes_actions,
    }
    fixes = [fix for fix, is_needed in unsupported.items() if is_needed]
    require(not fixes, f"{name} does not support some of this run's options. Set {' '.join(fixes)}.")


def make_inputs(plan: Plan, spec: EnvSpec, is_plain: bool) -> Inputs | ImageInputs:
    """A network's features. Unless `is_plain`, it encodes images and estimates training-only entries."""
    config, structure, vectors = plan.config, plan.description.structure, spec.without_images()
    settings: dict[str, Any] = dict(config.inputs) | {"effector_offset": structure.effector_offset}
    if settings["achieved_goal"] is None:
        settings["achieved_goal"] = not plan.description.observation_holds_achieved_goal
    has_direction = config.inputs.direction_scale and config.inputs.effector_direction
    sees_effector = config.replay.relay or config.inputs.effector_gap or has_direction
    # As dicts, which a policy's file can hold.
    body, settings["grip"] = (asdict(part) if part else None for part in (structure.body, structure.grip))
    sizes = plan.observation_size(vectors), vectors.goal_size
    inputs = Inputs(*sizes, structure.effector if sees_effector else (), structure.details, body, **settings)
    if is_plain:
        return inputs
    with torch.random.fork_rng(devices=[]), user_code("images.encoder"):
        torch.default_generator.manual_seed(derive(config.seed, "encoder"))
        return with_images(inputs, spec, **config.build(config.images))
