"""The replay buffer of a run, and its demonstrations."""

from dataclasses import replace
from typing import Any

import numpy as np

from herl.agents import Agent
from herl.api.build_agent import make_actions, observation_size
from herl.api.plan import Plan
from herl.config.resolve import build
from herl.config.settings import STAGES
from herl.core import machine
from herl.core.seeds import derive
from herl.core.spec import EnvSpec
from herl.core.types import HIDDEN, Episode, State
from herl.demonstrations import fit_to_environment, load_episodes, load_minari
from herl.envs.perturbation.past_actions import episode_with_past_actions, symmetry_with_past_actions
from herl.errors import require, suggest
from herl.replay import GoalMixture, Relay, ReplayBuffer, Sequences
from herl.replay.batches import Augment
from herl.replay.store.pixels import pixels_of
from herl.runs.folder import has_checkpoint
from herl.structure import Symmetry
from herl.training.exploration.sensors import NoisySensors
from herl.training.teaching import TwoBuffers


def make_stages(plan: Plan) -> dict[str, Any]:
    """The buffer's stages by the names of its arguments. One that is off is None."""
    require(plan.config["goals"], "A run needs an option for goals. For plain replay, give goals=none.")
    stages = {stage: _stage(plan, stage) for stage in STAGES if stage not in ("agent", "curriculum")}
    require(
        plan.task or not stages["goals"].needs_task,
        f"{plan.description.spec.id} has no goals to relabel. Train it with goals=none, or say where its "
        "observation holds them with task.achieved_goal_indices, task.desired_goal_indices and "
        "task.tolerance.",
    )
    return stages


def make_buffer(plan: Plan, agent: Agent, stages: dict[str, Any]) -> ReplayBuffer:
    config, settings = plan.config, plan.config["replay"]
    symmetries = _symmetries(plan, agent)
    if not plan.dataset:
        _require_room(plan, agent)
    return ReplayBuffer(
        _capacity(plan),
        plan.task,
        gamma=plan.gamma,
        n_step=settings["n_step"],
        reward_scale=settings["reward_scale"],
        relay=_relay(plan) if settings["relay"] else None,
        symmetries=symmetries,
        symmetry_updates=settings["symmetry_updates"],
        transform=build(settings["transform"]),
        augment=_observation_noise(plan, plan.agent_spec),
        sequence=_sequences(agent),
        seed=derive(config["seed"], "replay"),
        pixels=pixels_of(plan.agent_spec),
        **stages,
    )


def make_student_buffers(plan: Plan, teacher: ReplayBuffer) -> TwoBuffers:
    """The student's buffer holds whole states, and the teacher's the same without their images."""
    spec = plan.description.spec
    student = ReplayBuffer(
        _capacity(plan),
        plan.task,
        goals=GoalMixture(original=1, future=1 if plan.task else 0),
        augment=_observation_noise(plan, spec),
        seed=derive(plan.config["seed"], "student's replay"),
        pixels=pixels_of(spec),
    )
    return TwoBuffers(teacher, student, spec)


def add_dataset(plan: Plan, agent: Agent, buffer: ReplayBuffer | TwoBuffers) -> None:
    buffer.add_episodes(_as_collected(plan, agent, plan.dataset))


def add_demonstrations(plan: Plan, agent: Agent, buffer: ReplayBuffer | TwoBuffers) -> ReplayBuffer | None:
    """Fill the buffer with them. Returns a second one that holds only them, if the agent clones."""
    config = plan.config
    path, dataset = config["demonstrations"]["path"], config["demonstrations"]["minari"]
    require(not (path and dataset), "Give demonstrations.path or demonstrations.minari, not both.")
    if not (path or dataset):
        require(
            not agent.traits.imitates, "agent.cloning needs episodes to imitate. Set demonstrations.path."
        )
        return None
    spec, columns = plan.description.spec, plan.description.columns
    demonstrations = ReplayBuffer(
        config["replay"]["capacity"],
        plan.task,
        gamma=plan.gamma,
        goals=GoalMixture(original=1),
        augment=_observation_noise(plan, plan.agent_spec),
        sequence=_sequences(agent),
        seed=derive(config["seed"], "demonstrations"),
        pixels=pixels_of(plan.agent_spec),
    )
    # A checkpoint holds both buffers, so resuming does not need the file.
    if not has_checkpoint(config["resume"]):
        info_keys = [key for key, _, _ in columns.values()]
        episodes = load_episodes(path) if path else load_minari(dataset, spec, info_keys)
        episodes = _as_collected(
            plan, agent, fit_to_environment(episodes, spec, plan.description.task, columns)
        )
        buffer.add_episodes(episodes)
        if isinstance(buffer, TwoBuffers):
            episodes = buffer.for_teacher(episodes)
        demonstrations.add_episodes(episodes if agent.traits.imitates else [])
    return demonstrations if agent.traits.imitates else None


def _as_collected(plan: Plan, agent: Agent, episodes: list[Episode]) -> list[Episode]:
    """Recorded episodes with the past actions, relative actions and hidden states that this run stores."""
    episodes = [episode_with_past_actions(each, plan.perturbations.longest_delay) for each in episodes]
    for episode in episodes:
        episode.states.observation[:, list(plan.description.spec.blanked)] = 0
    from_env = make_actions(plan).from_env
    episodes = [
        replace(each, action=from_env(each.states.observation[:-1], each.action)) for each in episodes
    ]
    if size := agent.traits.hidden_size:
        episodes = [
            replace(each, extras={**each.extras, HIDDEN: np.zeros((len(each.reward), size))})
            for each in episodes
        ]
    return episodes


def _capacity(plan: Plan) -> int:
    return sum(len(each.action) for each in plan.dataset) or int(plan.config["replay"]["capacity"])


def _relay(plan: Plan) -> Relay:
    structure = plan.description.structure
    return Relay(structure.effector, **plan.config["relay"], effector_offset=structure.effector_offset)


def _symmetries(plan: Plan, agent: Agent) -> list[Symmetry]:
    names, known = plan.config["replay"]["symmetries"], plan.description.structure.symmetries
    for name in names:
        hint = suggest(name, known) if known else "It has none: set replay.symmetries=[]."
        require(name in known, f"{plan.description.spec.id} has no symmetry '{name}'. {hint}")
    require(
        not (names and plan.agent_spec.has_images),
        "The mirror image of a camera's frame is not known. Set replay.symmetries=[].",
    )
    if names and agent.traits.hidden_size:
        print("A stored hidden state has no mirror image, so this agent trains without replay.symmetries.")
        return []
    return [symmetry_with_past_actions(known[name], plan.perturbations.longest_delay) for name in names]


def _observation_noise(plan: Plan, spec: EnvSpec) -> Augment | None:
    bounds = plan.perturbations.bounds("observation_noise")
    return NoisySensors(spec, bounds).augment if bounds[1] else None


def _stage(plan: Plan, name: str) -> Any:
    settings = plan.config[name]
    if settings and "task" in plan.description.columns and settings.get("task_key", "") is None:
        settings = settings | {"task_key": None if settings.get("task_of") else "task"}
    return build(settings)


def _sequences(agent: Agent) -> Sequences | None:
    return Sequences(*agent.traits.sequence) if agent.traits.sequence else None


def _require_room(plan: Plan, agent: Agent) -> None:
    spec, columns, capacity = (
        plan.description.spec,
        plan.description.columns,
        plan.config["replay"]["capacity"],
    )
    steps = spec.max_episode_steps
    require(capacity >= steps, f"replay.capacity must hold an episode, which can have {steps} steps.")
    sizes = (observation_size(plan, spec), spec.goal_size, spec.goal_size)
    extras = {name: np.zeros((steps, *shape), dtype) for name, (_, shape, dtype) in columns.items()}
    example = Episode(
        State(*(np.zeros((steps + 1, size)) for size in sizes)),
        np.zeros((steps, spec.action_size)),
        np.zeros(steps),
        extras=extras | {HIDDEN: np.zeros((steps, agent.traits.hidden_size))},
    )
    smaller = ", or shrink the images" * spec.has_images
    needed, free = ReplayBuffer.bytes_needed(capacity, example, pixels_of(spec)), machine.free_memory()
    require(
        needed < free,
        f"A buffer of {capacity:,} transitions needs {needed / 2**30:.1f} GiB of memory, and "
        f"{free / 2**30:.1f} GiB are free. Lower replay.capacity{smaller}.",
    )
