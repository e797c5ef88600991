"""Running the environments and storing what happens."""

from dataclasses import replace
from typing import Protocol

import numpy as np

from herl.core.seeds import episode_seeds
from herl.core.types import HIDDEN, Array, State, StateDict, Step, VectorEnv
from herl.training.checkpoints import Stateful
from herl.training.exploration import Explorer

Outcome = tuple[float, float, float]
"""An episode's success, its return, and whether its achieved goal moved."""


class Collecting(Stateful, Protocol):
    """Adds `stride` environment steps to the buffer between `begin_step` and `finish_step`."""

    steps: int
    stride: int

    def begin_step(self) -> None: ...

    def finish_step(self) -> bool:
        """False if the steps have not come yet. Then call it again, or save and stop without them."""

    def metrics(self) -> dict[str, float]:
        """Means over the episodes that ended since the last call."""


class Sink(Protocol):
    """The part of a `ReplayBuffer` that takes steps."""

    def add_vector_step(self, state: State, action: Array, step: Step) -> None: ...

    def close_open_episodes(self) -> None: ...


def summarize(outcomes: list[Outcome]) -> dict[str, float]:
    """Their means. The list is emptied."""
    names = ("train/success_rate", "train/return", "train/goal_moved_share")
    means = dict(zip(names, np.mean(outcomes, axis=0), strict=True)) if outcomes else {}
    outcomes.clear()
    return means


class Collector:
    """Collects with environments of its own, one step of each at a time, which counts as `repeat` steps."""

    def __init__(self, envs: VectorEnv, explorer: Explorer, buffer: Sink, seed: int, repeat: int = 1) -> None:
        self.envs, self.explorer, self.buffer, self.seed = envs, explorer, buffer, seed
        self.steps, self.stride = 0, envs.num_envs * repeat
        self.outcomes: list[Outcome] = []
        self._begin_episodes()

    def _begin_episodes(self) -> None:
        count = self.envs.num_envs
        self.state = self.envs.reset(episode_seeds(self.seed, "training", count, str(self.steps)))
        self.memory = np.zeros((count, self.explorer.agent.memory_size()), np.float32)
        self.returns = np.zeros(count)
        self.travel = np.zeros(count)

    def begin_step(self) -> None:
        self._action, self._next_memory = self.explorer.act(self.state, self.memory)
        self.envs.send(self.explorer.agent.command(self.state.observation, self._action))

    def finish_step(self) -> bool:
        step = self.envs.receive()
        if self.memory.size:
            step = replace(step, extras={**step.extras, HIDDEN: self.memory})
        self.buffer.add_vector_step(self.state, self._action, step)
        self.travel += np.abs(step.reached.achieved_goal - self.state.achieved_goal).sum(-1)
        self.state, self.memory = step.start, self._next_memory
        self.steps += self.stride
        self.returns += step.reward
        ended = step.terminated | step.truncated
        if ended.any():
            # Measured against the way left to go, so that units and a settling object do not count.
            left = np.abs(step.reached.desired_goal - step.reached.achieved_goal).sum(-1)
            moved = (
                self.travel > 0.01 * left if step.reached.achieved_goal.size else np.full(len(left), np.nan)
            )
            self.outcomes += zip(step.success[ended], self.returns[ended], moved[ended], strict=True)
            self.returns[ended] = self.travel[ended] = self.memory[ended] = 0
        return True

    def metrics(self) -> dict[str, float]:
        return summarize(self.outcomes)

    def state_dict(self) -> StateDict:
        return {
            "steps": self.steps,
            "explorer": self.explorer.state_dict(),
            "envs": self.envs.state_dict(),
            "state": list(self.state),
            "memory": self.memory,
            "returns": self.returns,
            "travel": self.travel,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Continue. Load the buffer first: open episodes are closed in it if the simulator cannot go on."""
        self.steps = state["steps"]
        self.explorer.load_state_dict(state["explorer"])
        if state["envs"] is None:
            self.buffer.close_open_episodes()
            self._begin_episodes()
        else:
            self.envs.load_state_dict(state["envs"])
            self.state, self.memory = State(*state["state"]), state["memory"]
            self.returns, self.travel = state["returns"], state["travel"]
