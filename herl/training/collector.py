"""Stepping the training environments and storing their transitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from herl.core import HIDDEN, Array, Episode, State, StateDict, Step, VectorEnv, episode_seeds
from herl.evaluation.statistics import EpisodeStatistics
from herl.training.clock import Clock
from herl.training.exploration import Exploration


class Sink(Protocol):
    """The part of a `ReplayBuffer` that takes experience."""

    def add_vector_step(self, state: State, action: Array, step: Step) -> None: ...

    def add_episodes(self, episodes: list[Episode], /) -> object: ...

    def close_open_episodes(self) -> None: ...


@dataclass
class Collector:
    """Stores `stride` environment steps between `begin_step` and `finish_step`, and advances the clock."""

    envs: VectorEnv
    exploration: Exploration
    to_env: Callable[[Array, Array], Array]
    """Turns observations and the policy's actions, which are stored, into the environment's."""
    buffer: Sink
    clock: Clock
    seed: int

    def __post_init__(self) -> None:
        self.stride = self.envs.num_envs * self.envs.steps_per_action
        self.episodes: list[dict[str, float]] = []
        """The statistics of the episodes that have ended. The trainer empties the list at each evaluation."""
        self.restart()

    def restart(self) -> None:
        """Store the open episodes as truncated, and begin new ones."""
        count = self.envs.num_envs
        self.buffer.close_open_episodes()
        self.state = self.envs.reset(episode_seeds(self.seed, "training", count, str(self.clock.env_steps)))
        self.hidden = np.zeros((count, self.exploration.agent.traits.hidden_size), np.float32)
        self.statistics = EpisodeStatistics(count)
        self.exploration.end_episodes(np.ones(count, bool))

    def begin_step(self) -> None:
        action, self._next_hidden, seen = self.exploration.act(self.state, self.hidden, self.clock.updates)
        self._action = action
        # A deployed policy adds relative actions to the joints that its sensors report, noise and all.
        self.envs.send(self.to_env(seen.observation, action))

    def finish_step(self) -> None:
        step = self.envs.receive()
        if self.hidden.size:
            step = replace(step, extras={**step.extras, HIDDEN: self.hidden})
        self.buffer.add_vector_step(self.state, self._action, step)
        for env, statistics in self.statistics.add(self.state, step).items():
            if step.discarded is None or not step.discarded[env]:
                self.episodes.append(statistics)
        self.state, self.hidden = step.start, self._next_hidden
        self.clock.env_steps += self.stride
        if (ended := step.terminated | step.truncated).any():
            self.hidden[ended] = 0
            self.exploration.end_episodes(ended)

    def state_dict(self) -> StateDict:
        parts = {"exploration": self.exploration.state_dict(), "envs": self.envs.state_dict()}
        own = {"state": list(self.state), "hidden": self.hidden, "episodes": self.episodes}
        return parts | own | {"statistics": self.statistics.totals}

    def load_state_dict(self, state: StateDict) -> None:
        """Load the clock and the buffer first: a simulator that cannot be saved begins new episodes."""
        # A run may be resumed with another number of Ray's collectors.
        if len(state["hidden"]) == self.envs.num_envs:
            self.exploration.load_state_dict(state["exploration"])
        self.episodes = state["episodes"]
        if state["envs"] is None:
            self.restart()
        else:
            self.envs.load_state_dict(state["envs"])
            self.state, self.hidden = State(*state["state"]), state["hidden"]
            self.statistics.totals.update(state["statistics"])
