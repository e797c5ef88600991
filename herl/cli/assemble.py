"""All wiring: from a complete config to the parts of a run."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from herl import machine
from herl.agents import ActorCritic, Inputs, Recurrent
from herl.agents.policy import Policy
from herl.checkpoints import Checkpoints, Stateful
from herl.collection import Collector
from herl.config.resolve import build
from herl.config.settings import STAGES, Config
from herl.demonstrations import fit_to_environment, load_episodes, load_minari
from herl.envs import Description, TaskOverrides, describe, make_vector_env
from herl.errors import require, suggest
from herl.evaluation import Evaluator
from herl.exploration import Explorer
from herl.learning import Learner
from herl.replay import GoalMixture, Relay, ReplayBuffer, Sequences
from herl.reporting import Reporter
from herl.reporting.films import Films
from herl.reporting.goal_map import GoalMap
from herl.reporting.watchdog import Watchdog
from herl.run_folder import CHECKPOINT_FILE, RunFolder
from herl.seeds import derive
from herl.stopwatch import Stopwatch
from herl.strictness import StricterTask, WithStricterReward
from herl.trainer import Trainer
from herl.training_goals import WithTrainingGoals
from herl.types import Episode, GoalTask, State, VectorEnv

PRODUCTS_PER_THREAD = 4e7
"""Multiply-adds in one forward pass that keep one more torch thread usefully busy."""
PRODUCTS_FOR_GPU = 1e8
"""Below this, launching a GPU's kernels takes longer than the CPU's arithmetic."""


@dataclass
class Parts:
    """What a run consists of before it has a folder."""

    config: Config
    collector: Collector
    learner: Learner
    evaluator: Evaluator
    watchdog: Watchdog

    def trainer(self, folder: RunFolder, cleanup: ExitStack) -> Trainer:
        config, stopwatch = self.config, self.learner.stopwatch
        saved: dict[str, Stateful] = {"learner": self.learner, "collector": self.collector, "time": stopwatch}
        checkpoints = Checkpoints(folder, saved, **config["checkpoints"])
        checkpoints.restore()
        films = Films(self.evaluator.policy, folder.path, self.collector.steps, **config["films"])
        reporter = Reporter(
            folder.path, self.collector.steps, config["total_steps"], stopwatch, self.watchdog
        )
        cleanup.callback(reporter.close)
        reporter.pictures["films"] = films
        if config["selector"] and self.evaluator.task:
            reporter.pictures["the map of goals"] = GoalMap(self.learner, self.evaluator.task)
        return Trainer(
            self.collector,
            self.learner,
            self.evaluator,
            checkpoints,
            reporter,
            stopwatch,
            config["total_steps"],
            config["stop_at_success"],
        )


def assemble(config: Config, stopwatch: Stopwatch, cleanup: ExitStack) -> Parts:
    seed, cores = config["seed"], config["cores"] or machine.available_cores()
    description = describe(
        config["env"]["id"], config["env"]["kwargs"], TaskOverrides(**build(config["task"]))
    )
    for finding in description.findings:
        print(finding)
    gamma = config["replay"]["gamma"]
    if gamma is None:
        gamma = min(max(1 - 1 / description.spec.max_episode_steps, 0.9), 0.99)
    relay = _relay(config, description)
    effector = description.structure.effector if relay else ()
    agent = _agent(config, description, effector, gamma, cores)
    task = _training_task(config, description)
    buffer = _buffer(config, description, task, relay, gamma, agent)
    shown = _demonstrations(config, description, task, gamma, agent, buffer)
    learner = Learner(agent, buffer, shown, bool(config["actor_sampler"]), stopwatch, **config["learning"])
    explorer = Explorer(
        agent, effector, config["relay"]["tolerance"], derive(seed, "exploration"), **config["exploration"]
    )
    envs, quick_envs, stock_envs = _environments(config, description, task, cores, cleanup)
    policy = Policy(agent.deployed, description.spec)
    evaluator = Evaluator(policy, quick_envs, stock_envs, description.task, seed, **config["evaluation"])
    watchdog = Watchdog(
        agent.value_range, relabelling=config["goals"] is not None and config["goals"].get("original") != 1
    )
    return Parts(config, Collector(envs, explorer, buffer, seed), learner, evaluator, watchdog)


def _environments(
    config: Config, description: Description, task: GoalTask | None, cores: int, cleanup: ExitStack
) -> tuple[VectorEnv, VectorEnv, VectorEnv]:
    """For training, for periodic evaluations, and stock ones for the last evaluation."""
    settings = config["env"]

    def make(count: int, workers: int, backend: Any, **more: Any) -> VectorEnv:
        envs = make_vector_env(description, count, backend=backend, workers=min(workers, count), **more)
        return cleanup.enter_context(closing(envs))

    workers = cores - torch.get_num_threads() if settings["workers"] is None else settings["workers"]
    envs = make(
        settings["num_envs"], workers, settings["backend"], reduced_physics=settings["reduced_physics"]
    )
    if isinstance(task, StricterTask):
        envs = WithStricterReward(envs, task)
    if hook := build(settings["training_goals"]):
        require(callable(hook) and task, "env.training_goals needs a function, and a task with goals.")
        assert task
        envs = WithTrainingGoals(envs, task, hook)
    stock_workers = min(cores, 4) if workers else 0
    stock = make(4, stock_workers, "gymnasium")
    if description.supports_direct and settings["backend"] != "gymnasium":
        return envs, make(min(config["evaluation"]["episodes"], 32), workers, "direct"), stock
    return envs, stock, stock


def _training_task(config: Config, description: Description) -> GoalTask | None:
    task, strictness = description.task, config["env"]["strictness"]
    if strictness == 1:
        return task
    goals = np.eye(description.spec.goal_size)
    require(
        task and not description.ends_on_success and np.array_equal(task.embed(goals), goals),
        "env.strictness needs goals that are positions, and episodes that go on after success. Set it to 1.",
    )
    assert task
    return StricterTask(task, strictness)


def _relay(config: Config, description: Description) -> Relay | None:
    if not config["replay"]["relay"]:
        return None
    effector = description.structure.effector
    require(
        effector and len(effector) == description.spec.goal_size,
        f"The relay needs the place of an effector's position in the observation of {description.spec.id}, "
        "with as many numbers as a goal has. Set task.effector=[INDICES], or replay.relay=false.",
    )
    return Relay(effector, **config["relay"])


def _agent(
    config: Config, description: Description, effector: tuple[int, ...], gamma: float, cores: int
) -> ActorCritic:
    spec, settings = description.spec, dict(config["inputs"])
    require(config["agent"], "A run needs an agent, such as agent=ddpg.")
    if settings["achieved_goal"] is None:
        settings["achieved_goal"] = not description.observation_holds_achieved_goal
    hidden = config["agent"].get("hidden", ())
    products = config["learning"]["batch_size"] * sum(a * b for a, b in pairwise(hidden))
    torch.set_num_threads(max(1, min(cores // 2, int(products / PRODUCTS_PER_THREAD))))
    agent: ActorCritic = build(
        config["agent"],
        inputs=Inputs(
            spec.observation_size, spec.goal_size, effector, description.structure.details, **settings
        ),
        action_size=spec.action_size,
        value_range=_value_range(description, gamma),
        seed=derive(config["seed"], "agent"),
        device=_device(config["device"], products),
    )
    return agent


def _device(wanted: str, products: float) -> str:
    if wanted == "auto":
        return "cuda" if products >= PRODUCTS_FOR_GPU and torch.cuda.is_available() else "cpu"
    require(
        wanted == "cpu" or torch.cuda.is_available(),
        f"device=cuda, but torch {torch.__version__} finds no GPU. Use device=cpu, or install a CUDA build "
        "of torch on a machine with an NVIDIA driver.",
    )
    return wanted


def _value_range(description: Description, gamma: float) -> tuple[float, float] | None:
    """The least and the greatest return of an episode that may end at any step or go on for ever."""
    if description.task is None or description.task.reward_range is None:
        return None
    low, high = description.task.reward_range
    if description.ends_on_success and low <= 0:
        return low / (1 - gamma), max(high, high / (1 - gamma)) if low < 0 else high
    return min(low, low / (1 - gamma)), max(high, high / (1 - gamma))


def _buffer(
    config: Config,
    description: Description,
    task: GoalTask | None,
    relay: Relay | None,
    gamma: float,
    agent: ActorCritic,
) -> ReplayBuffer:
    settings, spec, known = config["replay"], description.spec, description.structure.symmetries
    for name in settings["symmetries"]:
        hint = suggest(name, known) if known else "It has none: set replay.symmetries=[]."
        require(name in known, f"{spec.id} has no symmetry '{name}'. {hint}")
    symmetries = [known[name] for name in settings["symmetries"]]
    if symmetries and agent.memory_size():
        print("A stored memory has no mirror image, so this agent trains without replay.symmetries.")
        symmetries = []
    stages = {stage: _stage(config, stage, description) for stage in STAGES if stage != "agent"}
    require(
        description.task or not (stages["goals"] and stages["goals"].needs_task),
        f"{spec.id} has no goals to relabel. Train it with goals=none, or say where its observation holds "
        "them with task.achieved_goal_indices, task.desired_goal_indices and task.tolerance.",
    )
    _require_room(config, description, agent)
    return ReplayBuffer(
        settings["capacity"],
        task,
        gamma=gamma,
        n_step=settings["n_step"],
        relay=relay,
        symmetries=symmetries,
        transform=build(settings["transform"]),
        sequence=_sequences(agent),
        seed=derive(config["seed"], "replay"),
        **stages,
    )


def _stage(config: Config, name: str, description: Description) -> Any:
    settings = config[name]
    if settings and "task" in description.columns and settings.get("task_key", "") is None:
        settings = settings | {"task_key": None if settings.get("task_of") else "task"}
    return build(settings)


def _sequences(agent: ActorCritic) -> Sequences | None:
    return Sequences(agent.sequence_length, agent.burn_in) if isinstance(agent, Recurrent) else None


def _require_room(config: Config, description: Description, agent: ActorCritic) -> None:
    spec, capacity = description.spec, config["replay"]["capacity"]
    steps = spec.max_episode_steps
    require(capacity >= steps, f"replay.capacity must hold an episode, which can have {steps} steps.")
    sizes = (spec.observation_size, spec.goal_size, spec.goal_size)
    extras = {
        name: np.zeros((steps, *shape), dtype) for name, (_, shape, dtype) in description.columns.items()
    }
    example = Episode(
        State(*(np.zeros((steps + 1, size)) for size in sizes)),
        np.zeros((steps, spec.action_size)),
        np.zeros(steps),
        extras=extras | {"memory": np.zeros((steps, agent.memory_size()))},
    )
    needed, free = ReplayBuffer.bytes_needed(capacity, example), machine.free_memory()
    require(
        needed < free,
        f"A buffer of {capacity:,} rows needs {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB "
        "are free. Lower replay.capacity.",
    )


def _demonstrations(
    config: Config,
    description: Description,
    task: GoalTask | None,
    gamma: float,
    agent: ActorCritic,
    buffer: ReplayBuffer,
) -> ReplayBuffer | None:
    """Fill the buffer with them. Returns a second one that holds only them, if the agent clones."""
    path, dataset = config["demonstrations"]["path"], config["demonstrations"]["minari"]
    require(not (path and dataset), "Give demonstrations.path or demonstrations.minari, not both.")
    if not (path or dataset):
        require(not agent.cloning, "agent.cloning needs episodes to imitate. Set demonstrations.path.")
        return None
    spec, columns, seed = description.spec, description.columns, derive(config["seed"], "demonstrations")
    shown = ReplayBuffer(
        config["replay"]["capacity"],
        task,
        gamma=gamma,
        goals=GoalMixture(original=1),
        sequence=_sequences(agent),
        seed=seed,
    )
    # A checkpoint holds both buffers, so resuming does not need the file.
    if not (config["resume"] and (Path(config["resume"]) / CHECKPOINT_FILE).exists()):
        episodes = load_episodes(path) if path else load_minari(dataset, spec, columns)
        episodes = fit_to_environment(episodes, spec, description.task, columns)
        if isinstance(task, StricterTask):
            episodes = list(map(task.rescore, episodes))
        if size := agent.memory_size():
            episodes = [
                replace(each, extras={**each.extras, "memory": np.zeros((len(each.reward), size))})
                for each in episodes
            ]
        buffer.add_episodes(episodes)
        shown.add_episodes(episodes if agent.cloning else [])
    return shown if agent.cloning else None
