"""The replay buffer of a run, and the recorded episodes that it may start with."""

from dataclasses import replace
from typing import Any

import numpy as np

from herl.agents import Agent
from herl.building.plan import Plan
from herl.config.schema import require_takes
from herl.core import HIDDEN, EnvSpec, Episode, InputError, State, derive, machine, require, suggest, warn
from herl.envs.past_actions import episode_with_past_actions, symmetry_with_past_actions
from herl.replay import ReplayBuffer, Sequences
from herl.replay.store import pixels_of
from herl.structure import Symmetry
from herl.training.sensors import NoisySensors

STAGES = ("goals", "selector", "sampler", "window", "actor_goals", "second_goals", "actor_sampler")
"""The groups of the config that are arguments of `ReplayBuffer`."""


def make_buffer(plan: Plan, agent: Agent) -> ReplayBuffer:
    config, settings = plan.config, plan.config.replay
    stages = {name: _stage(plan, name) for name in STAGES}
    require(
        plan.task or not stages["goals"].needs_task,
        f"{plan.description.spec.id} has no goals to relabel. Train it with goals=none, or say where its "
        "observation holds them with task.achieved_goal_indices, task.desired_goal_indices and "
        "task.tolerance.",
    )
    for extension in plan.extensions:
        extension.add_stages(stages)
    if not plan.dataset:
        _require_room(plan, agent)
    stages |= {key: getattr(settings, key) for key in ("n_step", "reward_scale", "symmetry_updates")}
    stages |= {"symmetries": _symmetries(plan, agent), "transform": config.build(settings.transform)}
    if settings.transform:
        require_takes(stages["transform"], ["batch", "first", "last"], "replay.transform")
    return plain_buffer(plan, plan.agent_spec, "replay", sequence=sequences_for(agent), **stages)


def plain_buffer(plan: Plan, spec: EnvSpec, stream: str, **arguments: Any) -> ReplayBuffer:
    """A buffer for states of this spec, with what all buffers of a run share. `stream` names its seed."""
    noise = plan.config.perturbations.bounds("observation_noise")
    capacity = sum(len(each.action) for each in plan.dataset) or plan.config.replay.capacity
    arguments["augment"] = NoisySensors(spec, noise, plan.tool).augment if noise[1] else None
    seed = derive(plan.config.seed, stream)
    return ReplayBuffer(capacity, plan.task, gamma=plan.gamma, seed=seed, pixels=pixels_of(spec), **arguments)


def sequences_for(agent: Agent) -> Sequences | None:
    return Sequences(*agent.traits.sequence) if agent.traits.sequence else None


def as_collected(plan: Plan, agent: Agent, episodes: list[Episode]) -> list[Episode]:
    """Recorded episodes with the past actions, relative actions and hidden states that this run stores."""
    from_env, result = plan.actions.from_env, []
    for recorded in episodes:
        episode = episode_with_past_actions(recorded, plan.config.perturbations.longest_delay)
        episode.states.observation[:, list(plan.description.spec.blanked)] = 0
        action, extras = from_env(episode.states.observation[:-1], episode.action), dict(episode.extras)
        if agent.traits.hidden_size:
            extras[HIDDEN] = np.zeros((len(action), agent.traits.hidden_size))
        result.append(replace(episode, action=action, extras=extras))
    return result


def _stage(plan: Plan, name: str) -> Any:
    settings = getattr(plan.config, name)
    # If the environment names each episode's task, goals of "the same task" go by that name.
    if settings and "task" in plan.description.columns and settings.get("task_key", "") is None:
        settings = settings | {"task_key": None if settings.get("task_of") else "task"}
    return plan.config.build(settings)


def _symmetries(plan: Plan, agent: Agent) -> list[Symmetry]:
    names, known = plan.config.replay.symmetries, plan.description.structure.symmetries
    for name in names:
        hint = suggest(name, known) if known else "It has none: set replay.symmetries=[]."
        require(name in known, f"{plan.description.spec.id} has no symmetry '{name}'. {hint}")
    if names and plan.agent_spec.has_images:
        raise InputError("The mirror image of a camera's frame is not known. Set replay.symmetries=[].")
    if names and agent.traits.hidden_size:
        warn("a stored hidden state has no mirror image, so this agent trains without replay.symmetries.")
        return []
    delay = plan.config.perturbations.longest_delay
    return [symmetry_with_past_actions(known[name], delay) for name in names]


def _require_room(plan: Plan, agent: Agent) -> None:
    spec, capacity = plan.description.spec, plan.config.replay.capacity
    steps, columns = spec.max_episode_steps, plan.description.columns
    require(capacity >= steps, f"replay.capacity must hold an episode, which can have {steps} steps.")
    sizes = (plan.observation_size(spec), spec.goal_size, spec.goal_size)
    extras = {name: np.zeros((steps, *shape), dtype) for name, (_, shape, dtype) in columns.items()}
    states = State(*(np.zeros((steps + 1, size)) for size in sizes))
    extras[HIDDEN] = np.zeros((steps, agent.traits.hidden_size))
    example = Episode(states, np.zeros((steps, spec.action_size)), np.zeros(steps), extras=extras)
    needed, free = ReplayBuffer.bytes_needed(capacity, example, pixels_of(spec)), machine.free_memory()
    size = f"needs {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB are free"
    advice = "Lower replay.capacity" + (", or shrink the images." if spec.has_images else ".")
    require(needed < free, f"A buffer of {capacity:,} transitions {size}. {advice}")
