"""From a config to a `Plan`: look at the environment, choose the open keys, and switch on the extensions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from herl.building.plan import Plan
from herl.building.starting import inherit_settings
from herl.config import TARGET, Config
from herl.config.groups import as_overrides
from herl.core import Episode, require
from herl.envs import NO_ENV, Description, describe
from herl.envs.inspection.playing import GENTLE
from herl.envs.inspection.task import ProbedTask
from herl.extensions import offline
from herl.extensions.curriculum import Curriculum
from herl.extensions.demonstrations import Demonstrations
from herl.extensions.held_actions import HeldActions
from herl.extensions.ray import RayCollectors
from herl.extensions.relay import RelayExtension
from herl.extensions.script import ScriptedHelp
from herl.extensions.student import Student
from herl.extensions.tool.training import ToolTraining
from herl.extensions.waypoints import WaypointExtension
from herl.recipe import Choice, explain, find_recipe
from herl.replay import GoalMixture
from herl.tasks.geometric import PoseTask
from herl.tasks.task import Task, TrainingTask, as_task


def make_plan(config: Config) -> Plan:
    require(config.agent, "A run needs an agent, such as agent=ddpg.")
    require(config.goals, "A run needs an option for goals. For plain replay, give goals=none.")
    # Plain replay has no use for a goal in `info`, so herl does not look for one.
    may_search_info = config.is_new and config.task.goal_in_info is None
    if may_search_info and as_overrides(config.to_dict())["goals"] == "none":
        config = config.updated({"task.goal_in_info": False})
    dataset: list[Episode] = []
    if config.dataset:
        simulated = None if config.env.id == NO_ENV else describe_env(config)
        description, dataset = offline.open_dataset(config, simulated)
    else:
        description = describe_env(config)
    if faults := [each.text for each in description.verdicts if each.level == "fault"]:
        require(config.resume, f"Training would learn wrong things, because {'; and '.join(faults)}.")
    if description.spec.blanked:
        config = config.updated({"task.goal_leaks": list(description.spec.blanked)})
    chosen = Choice("", {})
    if config.is_new:
        config, chosen = _choose(config, description, dataset)
    if "task.structure" in chosen.settings:
        description = replace(description, structure=config.build(config.task.structure))
    gamma = config.replay.gamma
    if gamma is None:
        gamma = min(max(1 - 1 / description.spec.max_episode_steps, 0.9), 0.99)
    plan = Plan(config, description, _training_task(config, description, gamma), gamma, chosen, dataset)
    # Where extensions take turns, as their explorers do, they do so in this order.
    switches: dict[Callable[[Plan], Any], Any] = {
        WaypointExtension: config.waypoints,
        Curriculum: config.curriculum,
        RelayExtension: config.replay.relay,
        HeldActions: config.env.action_repeat > 1,
        ToolTraining: plan.tool,
        ScriptedHelp: plan.has_script,
        Student: plan.description.spec.has_training_only,
        Demonstrations: config.demonstrations.are_given,
        offline.Offline: dataset,
        partial(RayCollectors, describe=describe_env): config.ray.collectors,
    }
    plan.extensions.extend(extension(plan) for extension, is_on in switches.items() if is_on)
    return plan


def describe_env(config: Config) -> Description:
    overrides = config.task_overrides()
    # A run that has begun keeps the leaks that it found then, and without relabelling they do no harm.
    if overrides.goal_leaks is None and not (config.is_new and relabels(config)):
        overrides.goal_leaks = []
    return describe(config.env_source, config.env_kwargs, overrides)


def relabels(config: Config) -> bool:
    groups = {"goals": config.goals, "second_goals": config.second_goals, "actor_goals": config.actor_goals}
    mixtures = {name: config.build(each) for name, each in groups.items() if each}
    for name, mixture in mixtures.items():
        cause = f"{name} must derive from herl.replay.GoalMixture"
        require(isinstance(mixture, GoalMixture), f"{cause}. Give a function of your own as {name}.strategy.")
    return any(each.needs_task for each in mixtures.values())


def _choose(config: Config, description: Description, dataset: list[Episode]) -> tuple[Config, Choice]:
    """Set the keys that the user left open, from the dataset, the automatic recipe or `start_from`."""
    # Settings that suit one of herl's algorithms suit the others, but perhaps not a user's own.
    is_herls_agent = str(config.agent[TARGET]).startswith("herl.")
    uses_recipe = is_herls_agent and (config.recipe == "auto" or description.spec.is_discrete)
    found = []
    if dataset:
        find_effector = config.recipe == "auto" and not _refuses_effector(config)
        found = offline.dataset_choices(config, description, dataset, find_effector)
    elif uses_recipe and not config.start_from:
        most_steps = 0 if _refuses_effector(config) else config.total_steps // 4
        found = find_recipe(description, most_steps, not _goes_step_by_step(config), _may_steer(config))
    elif uses_recipe and description.spec.is_discrete:
        found = find_recipe(description)
    if config.start_from:
        config, found = inherit_settings(config, found, uses_recipe)
    elif description.may_be_real and description.structure.servos and not dataset:
        found.append(Choice("targets stay near the joints of a real robot", {"actions.relative": GENTLE}))
    if description.single_instance and config.env.num_envs > 1:
        found.append(Choice("there is only one instance", {"env.num_envs": 1}))
    choices = [Choice(reason, config.open_settings(each)) for reason, each in found]
    settings = {key: value for each in choices for key, value in each.settings.items()}
    chosen = Choice(explain(choices) if settings else "", settings)
    return replace(config.with_defaults(settings), is_new=False), chosen


def _refuses_effector(config: Config) -> bool:
    return config.task.effector == [] or not (config.is_open("task.structure") or config.task.structure)


def _goes_step_by_step(config: Config) -> bool:
    """Delays, memory and demonstrations all count in the environment's own steps."""
    is_delayed = config.perturbations.longest_delay > 0
    return is_delayed or "memory" in config.agent or config.demonstrations.are_given


def _may_steer(config: Config) -> bool:
    """Whether the policy may move an arm's tool. Demonstrations and repeated actions are joint targets."""
    is_wanted = config.tool.speed or (config.is_open("tool.speed") and not _refuses_effector(config))
    return bool(is_wanted) and not config.demonstrations.are_given and config.env.action_repeat == 1


def _training_task(config: Config, description: Description, gamma: float) -> Task | None:
    own, strictness, shaping = description.task, config.env.strictness, config.replay.shaping
    needs = "goals that are positions or the Hand's sparse poses, and episodes that go on after success"
    require(strictness == 1 or _has_tolerance(description), f"env.strictness needs {needs}. Set it to 1.")
    require(own or not shaping, "replay.shaping needs goals, and this task has none. Set it to 0.")
    if own is None:
        return None
    # Where herl makes the reward or has only recordings, nothing else keeps a crash from paying.
    farthest = own.farthest if isinstance(own, ProbedTask) and own.is_made_by_herl else None
    is_unpriced = farthest is not None or bool(config.dataset)
    return TrainingTask(
        as_task(own),
        gamma,
        strictness,
        shaping,
        charges_stranding=not description.supports_direct,
        # The buffer of a released Hand run has a crash wherever the object fell.
        charges_crashes=is_unpriced or isinstance(own, PoseTask),
        spares_success=is_unpriced,
        farthest=farthest or 0.0,
    )


def _has_tolerance(description: Description) -> bool:
    if isinstance(description.task, PoseTask):
        return not description.task.dense
    return not description.ends_on_success and description.goals_are_points
