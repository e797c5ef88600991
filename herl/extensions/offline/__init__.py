"""Learning from recorded episodes alone, which `dataset=PATH` switches on. Nothing is collected."""

import zlib
from typing import Any

from herl.agents import Agent
from herl.building import Extension
from herl.building.replay import as_collected
from herl.config import TARGET, Config
from herl.core import Episode, StateDict, Stateful, require, with_progress
from herl.datasets.describing import describe_log
from herl.datasets.fitting import fit_log
from herl.datasets.reading import read_log
from herl.envs import Description
from herl.extensions.waypoints.search import REACH, map_waypoints
from herl.recipe import Choice
from herl.recipe.logs import for_an_object, for_smooth_actions
from herl.replay import ReplayBuffer
from herl.training.collector import Sink

WAYPOINTS = 512


class Offline(Extension):
    def add_episodes(self, sink: Sink, buffer: ReplayBuffer, agent: Agent) -> None:
        for first in with_progress(range(0, len(self.plan.dataset), 100), "Storing the dataset"):
            sink.add_episodes(as_collected(self.plan, agent, self.plan.dataset[first : first + 100]))

    def add_saved(self, saved: dict[str, Stateful]) -> None:
        """A checkpoint does not repeat the dataset."""
        for name, part in saved.items():
            if isinstance(part, ReplayBuffer):
                saved[name] = ReadOnly(part, self.plan.dataset)


class ReadOnly:
    """Saves a buffer that holds these `episodes` for good, with their checksum in place of the store."""

    def __init__(self, buffer: ReplayBuffer, episodes: list[Episode]) -> None:
        self.buffer, self.checksum = buffer, 0
        for episode in episodes:
            for values in (*episode.states, episode.action):
                self.checksum = zlib.crc32(values.tobytes(), self.checksum)

    def state_dict(self) -> StateDict:
        return self.buffer.state_dict(copy=False) | {"store": self.checksum}

    def load_state_dict(self, state: StateDict) -> None:
        advice = "Give that one as dataset=PATH, or train on the new one with start_from instead of resume."
        is_same = state["store"] == self.checksum
        require(is_same, f"The dataset is not the one that this run began with. {advice}")
        self.buffer.load_state_dict(state | {"store": self.buffer.state_dict(copy=False)["store"]})


def open_dataset(config: Config, description: Description | None) -> tuple[Description, list[Episode]]:
    """Without an environment, the dataset gives the description. Its findings say what was assumed."""
    log = read_log(str(config.dataset), config.log_settings, description)
    overrides = config.task_overrides()
    description = description or describe_log(log, overrides)
    episodes = fit_log(log, description, overrides)
    steps = sum(len(each.action) for each in episodes)
    size = f"{log.name} has {steps:,} steps in {len(episodes):,} episodes, from {log.rows:,} rows"
    return description.with_verdict("\n- ".join([size, *log.notes]), "ok"), episodes


def dataset_choices(
    config: Config, description: Description, episodes: list[Episode], find_effector: bool
) -> list[Choice]:
    """Default settings for offline training. They are read from the dataset, so no environment is stepped."""
    updates = config.total_updates or 50_000
    settings: dict[str, Any] = {"total_updates": updates, "evaluation.every": max(1000, updates // 5)}
    choices = [Choice("it learns from a dataset, and counts updates", settings)]
    if description.spec.is_discrete:
        choices.append(Choice("the actions are discrete", {"agent": "dqn"}))
    if not description.task:
        return choices
    agent = config.agent[TARGET]
    # Cloning an action for a goal that it never led to would teach only noise.
    settings["goals"] = "future" if agent == "herl.agents.GCBC" else "geometric"
    if description.goals_are_points and description.tolerance:
        settings["inputs.direction_scale"] = float(f"{0.6 * description.tolerance:.2g}")
    if agent == "herl.agents.IQL" and not description.spec.is_discrete:
        choices += for_smooth_actions(episodes)
    if description.structure.arm:
        choices.append(Choice("an arm's targets should stay near its joints", {"actions.relative": 0.06}))
    if find_effector:
        choices += for_an_object(episodes, description)
    if description.goals_are_points and not description.spec.has_training_only:
        trip = map_waypoints([each.states.achieved_goal for each in episodes], WAYPOINTS).typical_trip
        if trip > 2 * REACH:
            reason = f"a typical trip between recorded goals takes {trip:.0f} steps"
            choices.append(Choice(reason, {"waypoints": WAYPOINTS}))
    return choices
