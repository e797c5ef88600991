"""What every part of a run is built from."""

from dataclasses import dataclass

import numpy as np

from herl.config.resolve import build
from herl.config.settings import Config
from herl.core import machine
from herl.core.types import CurvedTask, GoalTask
from herl.envs import Description, TaskOverrides, describe
from herl.errors import require
from herl.training.strictness import StricterTask


@dataclass(frozen=True)
class Plan:
    """A config, what was found out about its environment, and the settings that follow from both."""

    config: Config
    description: Description
    task: GoalTask | None
    """The task that training rewards, which may be stricter than the environment's own."""
    gamma: float
    effector: tuple[int, ...]
    """Empty if the relay is off."""
    cores: int


def make_plan(config: Config) -> Plan:
    overrides = TaskOverrides(**build(config["task"]))
    description = describe(config["env"]["id"], config["env"]["kwargs"], overrides)
    gamma = config["replay"]["gamma"]
    if gamma is None:
        gamma = min(max(1 - 1 / description.spec.max_episode_steps, 0.9), 0.99)
    return Plan(
        config,
        description,
        _training_task(description, config["env"]["strictness"]),
        gamma,
        _effector(description) if config["replay"]["relay"] else (),
        config["cores"] or machine.available_cores(),
    )


def _training_task(description: Description, strictness: float) -> GoalTask | None:
    task, goals = description.task, np.eye(description.spec.goal_size)
    if strictness == 1:
        return task
    require(
        (isinstance(task, CurvedTask) and task.reward_range)
        or (task and not description.ends_on_success and np.array_equal(task.embed(goals), goals)),
        "env.strictness needs goals that are positions or the Hand's sparse poses, and episodes that "
        "go on after success. Set it to 1.",
    )
    assert task
    return StricterTask(task, strictness)


def _effector(description: Description) -> tuple[int, ...]:
    require(
        description.structure.effector,
        f"The relay needs the place of an effector's position in the observation of {description.spec.id}, "
        "with as many numbers as a goal has. Set task.effector=[INDICES], or replay.relay=false.",
    )
    return description.structure.effector
