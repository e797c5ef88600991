"""The part of a run's config that is chosen after its environment has been described."""

from dataclasses import dataclass, replace
from pathlib import Path

from herl.api.offline import offline_choices
from herl.config.choosing import (
    earlier_choices,
    has_own_agent,
    open_settings,
    refuses_effector,
    with_settings,
)
from herl.config.resolve import build
from herl.config.settings import GIVEN, Config
from herl.core.types import Episode
from herl.envs import Description
from herl.envs.perturbation.settings import Perturbations
from herl.envs.probing.gentle import GENTLE
from herl.recipe import Choice, explain, find_recipe


@dataclass(frozen=True)
class Chosen:
    keys: tuple[str, ...] = ()
    explanation: str = ""
    """A few lines on what was chosen and why."""


def complete(
    config: Config, description: Description, dataset: list[Episode]
) -> tuple[Config, Description, Chosen]:
    """A config that has been completed before, such as a resumed run's, stays as it is."""
    if GIVEN not in config:
        return config, description, Chosen()
    found = offline_choices(config, description, dataset) or _choices(config, description)
    if description.single_instance and config["env"]["num_envs"] > 1:
        found.append(Choice("there is only one instance", {"env.num_envs": 1}))
    if description.may_be_real and description.structure.servos and not (dataset or config["start_from"]):
        found.append(Choice("targets stay near the joints of a real robot", {"actions.relative": GENTLE}))
    choices = [Choice(reason, open_settings(config, each)) for reason, each in found]
    settings = {key: value for each in choices for key, value in each.settings.items()}
    config = with_settings(config, settings)
    if "task.structure" in settings:
        description = replace(description, structure=build(config["task"]["structure"]))
    return config, description, Chosen(tuple(settings), explain(choices) if settings else "")


def _choices(config: Config, description: Description) -> list[Choice]:
    if has_own_agent(config) or (config["recipe"] == "plain" and not description.spec.is_discrete):
        return []
    if config["start_from"]:
        # The networks must have the shape that they had there.
        earlier = earlier_choices(Path(config["start_from"]).expanduser())
        earlier.pop("total_steps", None)
        agent = find_recipe(description) if description.spec.is_discrete and "agent" not in earlier else []
        return [*agent, Choice("start_from was trained so", earlier)]
    most_steps = 0 if refuses_effector(config) else config["total_steps"] // 4
    return find_recipe(description, most_steps, may_repeat=not _goes_step_by_step(config))


def _goes_step_by_step(config: Config) -> bool:
    """Delays, memory and demonstrations all count in the environment's own steps."""
    is_delayed = Perturbations(**config["perturb"]).longest_delay > 0
    return is_delayed or "memory" in config["agent"] or any(config["demonstrations"].values())
