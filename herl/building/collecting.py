"""The environments of a run, and the collector and the evaluator that step them."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from herl.agents import Agent, Policy
from herl.agents.nn.actions import Actions
from herl.agents.policy.waypoints import Waypoints
from herl.api.build_agent import learner_threads, make_actions, make_agent
from herl.api.plan import Plan, make_plan
from herl.config.objects import given_objects, giving
from herl.config.resolve import build
from herl.config.settings import Config
from herl.core.notice import warn
from herl.core.seeds import derive
from herl.core.types import Array, State, VectorEnv
from herl.curriculum import Frontier
from herl.envs import Description
from herl.envs.auditing import Audited
from herl.envs.perturbation.past_actions import WithPastActions
from herl.envs.perturbation.settings import Perturbations
from herl.envs.perturbation.vector import make_perturbed_env
from herl.envs.probing.gentle import gently
from herl.envs.probing.playing import resting_actions
from herl.errors import require
from herl.evaluation.evaluator import Evaluator
from herl.replay import ReplayBuffer
from herl.training.clock import Clock
from herl.training.collector import Collecting, Collector
from herl.training.exploration import Exploration, Explorer
from herl.training.exploration.frontier import Onwards, Roaming, WithFrontierGoals
from herl.training.exploration.goals import Detours, NextWaypoint, RelayApproach
from herl.training.exploration.noise import EpsilonGreedy, Gentle, OUNoise
from herl.training.exploration.sensors import NoisySensors
from herl.training.exploration.training_goals import WithTrainingGoals
from herl.training.offline import NoCollector
from herl.training.ray.rounds import RolloutWorker, RoundCollector
from herl.training.ray.workers import RayWorkers
from herl.training.teaching import TwoBuffers

MOST_SMOKE_TEST_ENVS = 64
"""As many as any preset has, so that each can be tried with a tiny budget."""


def make_frontier(plan: Plan) -> Frontier | None:
    if (frontier := build(plan.config["curriculum"])) is None:
        return None
    task, id = plan.description.task, plan.description.spec.id
    require(isinstance(frontier, Frontier), "curriculum must be frontier or none.")
    require(task, f"A curriculum chooses goals, and {id} has none. Set curriculum=none.")
    frontier.attach(task, plan.description.tolerance)
    return frontier


def make_collector(
    plan: Plan,
    agent: Agent,
    buffer: ReplayBuffer | TwoBuffers,
    frontier: Frontier | None,
    waypoints: Waypoints | None,
    clock: Clock,
    cleanup: ExitStack,
) -> Collecting:
    if plan.dataset:
        return NoCollector()
    config, repeat = plan.config, plan.config["env"]["action_repeat"]
    require(
        repeat == 1 or not (agent.traits.hidden_size or any(config["demonstrations"].values())),
        "A hidden state and demonstrations go step by step, so they need env.action_repeat=1.",
    )
    require(
        repeat == 1 or not plan.perturbations.longest_delay,
        "perturb.action_delay counts single steps, so it needs env.action_repeat=1.",
    )
    if not config["resume"]:
        _check_budget(plan)
    if not config["ray"]["collectors"]:
        envs = _training_envs(plan, frontier, cleanup)
        exploration = _exploration(plan, agent, envs, waypoints, derive(config["seed"], "exploration"))
        return Collector(envs, exploration, make_actions(plan).to_env, buffer, clock, config["seed"])
    require(not plan.description.single_instance, "A live environment cannot go to Ray. Give env its class.")
    stride = config["ray"]["collectors"] * config["env"]["num_envs"] * _actions_per_episode(plan) * repeat
    require(
        config["total_steps"] > stride,
        f"A round of these collectors has {stride:,} steps, and learning begins after the first. "
        "Raise total_steps, or lower env.num_envs.",
    )
    workers = RayWorkers(partial(make_rollout_worker, config, dict(given_objects.get())), **config["ray"])
    return RoundCollector(
        cleanup.enter_context(workers), stride, agent, buffer, clock, config["seed"], frontier, waypoints
    )


def _check_budget(plan: Plan) -> None:
    """Updates wait for the warm-up and for the first episode. A run that ends sooner is only a smoke test."""
    config, count = plan.config, plan.config["env"]["num_envs"]
    budget, warmup = config["total_steps"], config["learning"]["warmup_steps"]
    needed = count * _actions_per_episode(plan) * config["env"]["action_repeat"]
    has_other_episodes = plan.description.ends_early or config["env"]["end_on_drop"]
    if budget <= needed and not (has_other_episodes or any(config["demonstrations"].values())):
        text = (
            f"env.num_envs={count} makes the first episode take {needed:,} steps, so total_steps={budget} "
            "allows no update. Raise total_steps, or lower env.num_envs."
        )
        require(count <= MOST_SMOKE_TEST_ENVS, text)
        warn(text)
    elif budget <= warmup:
        warn(f"learning.warmup_steps={warmup} takes all of total_steps={budget}, so there will be no update.")


def make_rollout_worker(config: Config, objects: Mapping[str, Any]) -> RolloutWorker:
    """What a remote collector runs, on one core. It lasts as long as its process."""
    torch.set_num_threads(1)
    with giving(objects):
        plan = make_plan(config | {"cores": 1, "device": "cpu", "env": config["env"] | {"workers": 0}})
        envs = _training_envs(plan, make_frontier(plan), ExitStack())
        exploration = partial(_exploration, plan, make_agent(plan), envs)
    return RolloutWorker(envs, exploration, make_actions(plan).to_env, _actions_per_episode(plan))


def make_evaluator(plan: Plan, agent: Agent, cleanup: ExitStack) -> Evaluator:
    """The learner rests during an evaluation, so that has all the cores. It has the run's perturbations."""
    perturb = plan.perturbations
    config, description, is_parallel = plan.config, plan.description, bool(_workers(plan))
    if not description.has_simulator:
        envs = None
    elif description.supports_direct and config["env"]["backend"] != "gymnasium":
        count = min(config["evaluation"]["episodes"], 32)
        envs = _envs(plan, perturb, cleanup, count, (plan.cores - 1) * is_parallel, "direct")
    else:
        count = 1 if description.single_instance else 4
        scored = replace(plan, description=replace(description, auto_reset=False))
        envs = _envs(scored, perturb, cleanup, count, plan.cores * is_parallel, "gymnasium")
    repeat = config["env"]["action_repeat"] if config["env"]["policy_repeats"] else 1
    policy = Policy(agent.deployed, description.spec, agent.traits.hidden_size, perturb.longest_delay, repeat)
    target = config["stop_at_success"]
    return Evaluator(policy, envs, description.task, config["seed"], target, **config["evaluation"])


def _exploration(
    plan: Plan, agent: Agent, envs: VectorEnv, waypoints: Waypoints | None, seed: int
) -> Exploration:
    config, settings = plan.config, plan.config["exploration"]
    explorers: dict[str, Explorer] = {}
    if settings["detour_rate"]:
        explorers["detours"] = Detours(settings["detour_rate"])
    if waypoints is not None:
        explorers["waypoints"] = NextWaypoint(waypoints)
        if isinstance(envs, WithFrontierGoals):
            explorers["roaming"] = Roaming(envs)
    if config["replay"]["relay"]:
        structure, tolerance = plan.description.structure, config["relay"]["tolerance"]
        explorers["relay"] = RelayApproach(
            structure.effector,
            tolerance,
            settings["relay_share"],
            settings["relay_updates"],
            structure.effector_offset,
        )
    if (noise := plan.perturbations.bounds("observation_noise"))[1]:
        explorers["sensors"] = NoisySensors(plan.description.spec, noise)
    if not agent.traits.stochastic:
        explorers["noise"] = OUNoise(settings["noise"], settings["spread"], settings["correlation"])
    explorers["epsilon"] = EpsilonGreedy(settings["random_share"])
    if isinstance(envs, WithFrontierGoals) and waypoints is None:
        explorers["onwards"] = Onwards(envs.wandering)
    if plan.description.may_be_real:
        explorers["gentle"] = Gentle(partial(_resting, plan.description, make_actions(plan)))
    return Exploration(agent, explorers, seed)


def _resting(description: Description, actions: Actions, state: State) -> Array:
    spec, servos = description.spec, description.structure.servos
    return actions.from_env(state.observation, gently(spec, servos, state, resting_actions(spec, 1)))


def _actions_per_episode(plan: Plan) -> int:
    repeat: int = plan.config["env"]["action_repeat"]
    return math.ceil(plan.description.spec.max_episode_steps / repeat)


def _training_envs(plan: Plan, frontier: Frontier | None, cleanup: ExitStack) -> VectorEnv:
    settings, task = plan.config["env"], plan.description.task
    shortcuts = {key: settings[key] for key in ("reduced_physics", "action_repeat", "end_on_drop")}
    # The buffer must get true states, so `NoisySensors` adds the observation noise instead.
    perturb = replace(plan.perturbations, observation_noise=0.0)
    envs = _envs(
        plan, perturb, cleanup, settings["num_envs"], _workers(plan), settings["backend"], **shortcuts
    )
    if task and not plan.description.supports_direct:
        envs = Audited(envs, plan.description, warn)
        cleanup.callback(envs.finish)
    if hook := build(settings["training_goals"]):
        require(callable(hook) and task, "env.training_goals needs a function, and a task with goals.")
        assert task
        envs = WithTrainingGoals(envs, task, hook)
    if perturb.longest_delay:
        envs = WithPastActions(envs, perturb.longest_delay)
    return WithFrontierGoals(envs, task, frontier) if frontier and task else envs


def _envs(
    plan: Plan,
    perturb: Perturbations,
    cleanup: ExitStack,
    count: int,
    workers: int,
    backend: str,
    **shortcuts: Any,
) -> VectorEnv:
    envs = make_perturbed_env(plan.description, count, perturb, backend=backend, workers=workers, **shortcuts)
    return cleanup.enter_context(closing(envs))


def _workers(plan: Plan) -> int:
    workers: int | None = plan.config["env"]["workers"]
    return plan.cores - learner_threads(plan) if workers is None else workers
