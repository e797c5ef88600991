"""The environments of a run, and the collector and the evaluator that step them."""

import math
from contextlib import ExitStack
from dataclasses import replace

from herl.agents import Agent, Policy
from herl.building.plan import Plan
from herl.config import Config
from herl.config.schema import require_takes
from herl.core import Array, State, VectorEnv, derive, require, warn
from herl.envs import Description, make_perturbed_env
from herl.envs.inspection.auditing import Audited
from herl.envs.inspection.playing import GENTLE, gently, resting_actions
from herl.envs.past_actions import WithPastActions
from herl.evaluation.evaluator import Evaluator
from herl.training.clock import Clock
from herl.training.collector import Collector, Sink
from herl.training.exploration import EpsilonGreedy, Exploration, Explorer, Gentle, OUNoise
from herl.training.sensors import NoisySensors
from herl.training.training_goals import WithTrainingGoals

MOST_SMOKE_TEST_ENVS = 64
"""As many as any preset has, so that each can be tried with a tiny budget."""


def _check_budget(plan: Plan) -> None:
    """Updates wait for the warm-up and for the first episode. A run that ends sooner is only a smoke test."""
    config, count = plan.config, plan.config.env.num_envs * (plan.config.ray.collectors or 1)
    is_sooner = plan.description.ends_early or config.demonstrations.are_given
    first_episode = 0 if is_sooner else count * actions_per_episode(plan) * config.env.action_repeat
    if config.total_steps <= (waiting := max(first_episode, config.learning.warmup_steps)):
        text = (
            f"total_steps={config.total_steps} allows no update, as the warm-up and the first episode take "
            f"{waiting:,} steps. Raise it, or lower learning.warmup_steps and env.num_envs."
        )
        require(count <= MOST_SMOKE_TEST_ENVS or config.total_steps > first_episode, text)
        warn(text)


def actions_per_episode(plan: Plan) -> int:
    return math.ceil(plan.description.spec.max_episode_steps / plan.config.env.action_repeat)


def simulators(config: Config, description: Description, workers: int) -> VectorEnv:
    # The buffer must get true states, so `NoisySensors` adds the observation noise instead.
    perturb = replace(config.perturbations, observation_noise=0.0)
    keys = ("backend", "reduced_physics", "action_repeat")
    options = {key: getattr(config.env, key) for key in keys}
    return make_perturbed_env(description, config.env.num_envs, perturb, workers=workers, **options)


def _training_envs(plan: Plan, cleanup: ExitStack) -> VectorEnv:
    settings, task, perturb = plan.config.env, plan.description.task, plan.config.perturbations
    remote = filter(None, (extension.make_envs() for extension in plan.extensions))
    envs = next(remote, None) or simulators(plan.config, plan.environment, plan.workers)
    cleanup.callback(envs.close)
    if task and not plan.description.supports_direct:
        envs = Audited(envs, plan.environment, warn)
        cleanup.callback(envs.finish)
    if settings.training_goals:
        hook = plan.config.build(settings.training_goals)
        require(callable(hook) and task, "env.training_goals needs a function, and a task with goals.")
        require_takes(hook, ["states", "rng"], "env.training_goals")
        assert task
        envs = WithTrainingGoals(envs, task, hook)
    for extension in plan.extensions:
        envs = extension.adapt_envs(envs)
    if perturb.longest_delay:
        envs = WithPastActions(envs, perturb.longest_delay)
    for extension in plan.extensions:
        envs = extension.wrap_envs(envs)
    return envs


def make_collector(plan: Plan, agent: Agent, sink: Sink, clock: Clock, cleanup: ExitStack) -> Collector:
    if not plan.config.resume:
        _check_budget(plan)
    envs, seed = _training_envs(plan, cleanup), plan.config.seed
    settings, description, actions = plan.config.exploration, plan.description, plan.actions
    explorers: dict[str, Explorer] = {}
    if not agent.traits.stochastic:
        explorers["noise"] = OUNoise(settings.noise, settings.spread, settings.correlation)
    explorers["epsilon"] = EpsilonGreedy(settings.random_share)
    for extension in plan.extensions:
        explorers |= extension.explorers()
    # These come last, so that nothing reads a state without its noise or undoes the limit on actions.
    if (noise := plan.config.perturbations.bounds("observation_noise"))[1]:
        explorers["sensors"] = NoisySensors(description.spec, noise, plan.tool)
    if description.may_be_real:

        def rest(state: State) -> Array:
            spec, servos = description.spec, description.structure.servos
            return actions.from_env(state.observation, gently(spec, servos, state, resting_actions(spec, 1)))

        explorers["gentle"] = Gentle(rest, GENTLE)
    exploration = Exploration(agent, explorers, derive(seed, "exploration"))
    return Collector(envs, exploration, actions.to_env, sink, clock, seed)


def make_evaluator(plan: Plan, agent: Agent, cleanup: ExitStack) -> Evaluator:
    """Evaluation has the run's perturbations. The learner rests meanwhile, so it may use all the cores."""
    config, description, perturb = plan.config, plan.environment, plan.config.perturbations
    if description.supports_direct and config.env.backend != "gymnasium":
        count, backend, workers = min(config.evaluation.episodes, 32), "direct", plan.cores - 1
    else:
        count, backend, workers = 1 if description.single_instance else 4, "gymnasium", plan.cores
        description = replace(description, auto_reset=False)
    envs = None
    if description.has_simulator:
        workers = workers if plan.workers else 0
        envs = make_perturbed_env(description, count, perturb, backend=backend, workers=workers)
        cleanup.callback(envs.close)
    policy = Policy(agent.deployed, description.spec, agent.traits.hidden_size, perturb.longest_delay)
    for extension in plan.extensions:
        extension.extend_policy(policy)
    target = config.stop_at_success
    return Evaluator(policy, envs, description.task, config.seed, target, **dict(config.evaluation))
