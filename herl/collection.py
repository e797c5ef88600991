"""Running the environments and storing what happens."""

from dataclasses import replace

import numpy as np

from herl.exploration import Explorer
from herl.replay import ReplayBuffer
from herl.seeds import episode_seeds
from herl.types import State, StateDict, VectorEnv


class Collector:
    """Steps all environments once between `begin_step` and `finish_step`."""

    def __init__(self, envs: VectorEnv, explorer: Explorer, buffer: ReplayBuffer, seed: int) -> None:
        self.envs, self.explorer, self.buffer, self.seed = envs, explorer, buffer, seed
        self.steps = 0
        self._finished: list[tuple[float, float, float]] = []
        self._begin_episodes()

    def _begin_episodes(self) -> None:
        count = self.envs.num_envs
        self.state = self.envs.reset(episode_seeds(self.seed, "training", count, str(self.steps)))
        self.memory = np.zeros((count, self.explorer.agent.memory_size()), np.float32)
        self.returns = np.zeros(count)
        self.travel = np.zeros(count)

    def begin_step(self) -> None:
        self._action, self._next_memory = self.explorer.act(self.state, self.memory)
        self.envs.send(self._action)

    def finish_step(self) -> None:
        step = self.envs.receive()
        if self.memory.size:
            step = replace(step, extras={**step.extras, "memory": self.memory})
        self.buffer.add_vector_step(self.state, self._action, step)
        self.travel += np.abs(step.reached.achieved_goal - self.state.achieved_goal).sum(-1)
        self.state, self.memory = step.start, self._next_memory
        self.steps += self.envs.num_envs
        self.returns += step.reward
        ended = step.terminated | step.truncated
        if ended.any():
            # Measured against the way left to go, so that units and a settling object do not count.
            left = np.abs(step.reached.desired_goal - step.reached.achieved_goal).sum(-1)
            moved = (
                self.travel > 0.01 * left if step.reached.achieved_goal.size else np.full(len(left), np.nan)
            )
            self._finished += zip(step.success[ended], self.returns[ended], moved[ended], strict=True)
            self.returns[ended] = self.travel[ended] = self.memory[ended] = 0

    def metrics(self) -> dict[str, float]:
        """Means over the episodes that ended since the last call."""
        finished, self._finished = self._finished, []
        if not finished:
            return {}
        names = ("train/success_rate", "train/return", "train/goal_moved_share")
        return dict(zip(names, np.mean(finished, axis=0), strict=True))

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
