"""What `dataset=` changes about a run: where its description comes from, and what herl chooses for it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from herl.agents.policy.waypoints import REACH, map_waypoints
from herl.config.choosing import earlier_choices, refuses_effector
from herl.config.resolve import TARGET, build
from herl.config.settings import Config
from herl.config.stored import read_config
from herl.core.types import Episode
from herl.datasets.describing import describe_log
from herl.datasets.fitting import fit_log
from herl.datasets.reading import read_log
from herl.envs import Description, TaskOverrides
from herl.envs.description import Verdict
from herl.recipe import Choice
from herl.recipe.logs import for_an_object, for_smooth_actions

WAYPOINTS = 512
SHAPING = ("agent.hidden", "inputs.", "actions.", "task.", "replay.relay", "waypoints")
"""The keys that decide what function a policy is."""


def open_dataset(config: Config, description: Description | None) -> tuple[Description, list[Episode]]:
    """Without an environment, the dataset gives the description. Its findings say what was assumed."""
    log = read_log(config["dataset"], has_goals=description is None or description.task is not None)
    overrides = TaskOverrides(**build(config["task"]))
    description = description or describe_log(log, overrides)
    episodes = fit_log(log, description, overrides)
    size = (
        f"{log.name} has {sum(len(each.action) for each in episodes):,} steps in {len(episodes):,} episodes"
    )
    verdict = Verdict("ok", "\n- ".join([size, *log.notes]))
    return replace(description, verdicts=(*description.verdicts, verdict)), episodes


def offline_choices(config: Config, description: Description, episodes: list[Episode]) -> list[Choice]:
    """Those of a run on a dataset, or of one that starts from such a run. None of them takes any play."""
    choices = _from_dataset(config, description, episodes) if episodes else []
    if not config["start_from"]:
        return choices
    folder = Path(config["start_from"]).expanduser()
    earlier = read_config(folder)
    if not (episodes or earlier.get("dataset") or earlier.get("waypoints")):
        return []
    # The networks must be the same functions as there.
    kept = {key: value for key, value in earlier_choices(folder).items() if key.startswith(SHAPING)}
    kept |= {"waypoints": earlier["waypoints"]} if earlier.get("waypoints") else {}
    choices = [
        Choice(reason, {key: value for key, value in settings.items() if not key.startswith(SHAPING)})
        for reason, settings in choices
    ]
    return [*choices, Choice("start_from was trained so", kept)]


def _from_dataset(config: Config, description: Description, episodes: list[Episode]) -> list[Choice]:
    updates = config["total_updates"] or 50_000
    settings: dict[str, Any] = {"total_updates": updates, "evaluation.every": max(1000, updates // 5)}
    choices = [Choice("it learns from a dataset, and counts updates", settings)]
    if not description.task:
        return choices
    agent = (config["agent"] or {}).get(TARGET)
    # Cloning an action for a goal that it never led to would teach only noise.
    settings["goals"] = "future" if agent == "herl.agents.GCBC" else "geometric"
    if description.goals_are_points and description.tolerance:
        settings["inputs.direction_scale"] = float(f"{0.6 * description.tolerance:.2g}")
    if agent == "herl.agents.IQL":
        choices += for_smooth_actions(episodes)
    if config["recipe"] == "auto" and not refuses_effector(config):
        choices += for_an_object(episodes, description)
    if description.goals_are_points and not description.spec.has_training_only:
        trip = map_waypoints([each.states.achieved_goal for each in episodes], WAYPOINTS).typical_trip
        if trip > 2 * REACH:
            reason = f"a typical trip between recorded goals takes {trip:.0f} steps"
            choices.append(Choice(reason, {"waypoints": WAYPOINTS}))
    return choices
