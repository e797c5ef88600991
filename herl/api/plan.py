"""What every part of a run is built from."""

from dataclasses import dataclass, field

from herl.api.choices import Chosen, complete
from herl.api.offline import open_dataset
from herl.config.naming import as_overrides
from herl.config.objects import given_objects
from herl.config.resolve import build
from herl.config.settings import GIVEN, Config
from herl.core import machine
from herl.core.spec import EnvSpec
from herl.core.types import Episode
from herl.envs import Description, TaskOverrides, describe
from herl.envs.perturbation.settings import Perturbations
from herl.envs.probing.task import ProbedTask
from herl.envs.registry import NO_ENV
from herl.errors import require
from herl.tasks.geometric import PoseTask
from herl.tasks.modifiers import CrashPenalty, Shaped, StayStranded, Tightened
from herl.tasks.task import Task, as_task


@dataclass(frozen=True)
class Plan:
    """A config, what was found out about its environment, and the settings that follow from both."""

    config: Config
    description: Description
    task: Task | None
    """The task that training learns from: the environment's own, inside the config's modifiers."""
    gamma: float
    cores: int
    chosen: Chosen
    dataset: list[Episode] = field(repr=False)
    """Empty unless the run learns from one."""

    @property
    def budget(self) -> int:
        """In the steps of the run's clock."""
        return int(self.config["total_updates" if self.dataset else "total_steps"])

    @property
    def agent_spec(self) -> EnvSpec:
        """What the agent and its buffer know. Given training-only entries, it is a teacher without images."""
        spec = self.description.spec
        return spec.without_images() if spec.has_training_only else spec

    @property
    def perturbations(self) -> Perturbations:
        return Perturbations(**self.config["perturb"])

    @property
    def value_range(self) -> tuple[float, float] | None:
        bounds = self.task.return_bounds(self.gamma, self.description.ends_on_success) if self.task else None
        scale = self.config["replay"]["reward_scale"]
        return bounds and (scale * bounds[0], scale * bounds[1])


def describe_env(config: Config) -> Description:
    env = given_objects.get().get(config["env"]["id"], config["env"]["id"])
    overrides = TaskOverrides(**build(config["task"]))
    # A run that has begun keeps the leaks that it found then, and without relabelling they do no harm.
    if overrides.goal_leaks is None and (GIVEN not in config or not relabels(config)):
        overrides.goal_leaks = []
    return describe(env, config["env"]["kwargs"], overrides)


def relabels(config: Config) -> bool:
    return any(
        build(config[key]).needs_task for key in ("goals", "second_goals", "actor_goals") if config[key]
    )


def as_saved(config: Config) -> Config:
    """With what follows from the config alone, as a run saves it."""
    if GIVEN in config and config["task"]["goal_in_info"] is None and as_overrides(config)["goals"] == "none":
        config = config | {"task": config["task"] | {"goal_in_info": False}}
    return config


def make_plan(config: Config) -> Plan:
    config = as_saved(config)
    dataset: list[Episode] = []
    if config["dataset"]:
        simulated = None if config["env"]["id"] == NO_ENV else describe_env(config)
        description, dataset = open_dataset(config, simulated)
    else:
        description = describe_env(config)
    if faults := [each.text for each in description.verdicts if each.level == "fault"]:
        require(config["resume"], f"Training would learn wrong things, because {'; and '.join(faults)}.")
    if blanked := description.spec.blanked:
        config = config | {"task": config["task"] | {"goal_leaks": list(blanked)}}
    config, description, chosen = complete(config, description, dataset)
    gamma = config["replay"]["gamma"]
    if gamma is None:
        gamma = min(max(1 - 1 / description.spec.max_episode_steps, 0.9), 0.99)
    require(
        description.structure.effector or not config["replay"]["relay"],
        f"The relay needs the place of an effector's position in the observation of {description.spec.id}, "
        "with as many numbers as a goal has. Set task.effector=[INDICES], or replay.relay=false.",
    )
    task = _training_task(config, description, gamma)
    return Plan(
        config, description, task, gamma, config["cores"] or machine.available_cores(), chosen, dataset
    )


def _training_task(config: Config, description: Description, gamma: float) -> Task | None:
    own, strictness, shaping = description.task, config["env"]["strictness"], config["replay"]["shaping"]
    require(
        strictness == 1 or _has_tolerance(description),
        "env.strictness needs goals that are positions or the Hand's sparse poses, and episodes that "
        "go on after success. Set it to 1.",
    )
    require(
        not config["env"]["end_on_drop"] or (own and own.reward_range),
        "env.end_on_drop needs a Shadow Hand task with a sparse reward. Set it to false.",
    )
    require(own or not shaping, "replay.shaping needs goals, and this task has none. Set it to 0.")
    if own is None:
        return None
    task: Task = Tightened(as_task(own), strictness)
    task = task if description.supports_direct else StayStranded(task, gamma)
    if isinstance(own, ProbedTask) and own.is_made_by_herl:
        task = CrashPenalty(task, gamma, may_be_success=True, shaping=shaping, farthest=own.farthest)
    elif config["env"]["end_on_drop"] or not description.has_simulator:
        task = CrashPenalty(task, gamma, may_be_success=not description.has_simulator)
    return Shaped(task, shaping) if shaping else task


def _has_tolerance(description: Description) -> bool:
    task = description.task
    if isinstance(task, PoseTask):
        return not task.dense
    return not description.ends_on_success and description.goals_are_points
