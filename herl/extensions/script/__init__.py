"""A script's help in training, where the task's structure has an arm or a steering.

The script begins some episodes, and with `agent.cloning` it advises the actor. It is no part of the policy.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from herl.agents import Agent
from herl.building import Extension
from herl.core import Array, Batch, State
from herl.recipe.script import script, steered_script
from herl.replay import ReplayBuffer
from herl.training.collector import Sink
from herl.training.exploration import Aim, Context, Explorer
from herl.training.learner import BlockSampler

SCRIPT_NOISE = 0.25


class ScriptedHelp(Extension):
    def add_episodes(self, sink: Sink, buffer: ReplayBuffer, agent: Agent) -> None:
        self._buffer, self._agent, self._from_env = buffer, agent, self.plan.actions.from_env

    def other_blocks(self) -> dict[str, BlockSampler]:
        return {"demonstrations": self._advice} if self._agent.traits.imitates else {}

    def explorers(self) -> dict[str, Explorer]:
        share, steps = self.plan.config.exploration.script_share, self.plan.description.spec.max_episode_steps
        return {"script": ScriptedStarts(self._act, share, steps)} if share else {}

    def _advice(self, batch_size: int, count: int) -> Batch:
        """The script reads true states, so under sensor noise the actor learns not to chase the noise."""
        return self._buffer.sample_advised(max(1, batch_size // 4), count, self._act)

    def _act(self, state: State) -> Array:
        """[B, A] in the policy's own actions."""
        plan = self.plan
        if plan.tool:
            return script(plan.tool, state)
        return self._from_env(state.observation, steered_script(plan.description.structure, state))


@dataclass
class ScriptedStarts(Explorer):
    """A noisy script plays the start of a `share` of the episodes, and everything before the first update.

    The policy takes over at a random step, so it practises each part of the task (Uchendu et al. 2023).
    """

    script: Callable[[State], Array]
    share: float
    episode_steps: int
    steps_left: Array | float = np.nan
    """[N] how long the script still plays, or NaN where an episode has just begun."""
    saved = ("steps_left",)

    def pursue(self, aim: Aim, context: Context) -> Aim:
        self._advised = self.script(aim.state)
        return aim

    def perturb(self, action: Array, context: Context) -> Array:
        drawn = self.episode_steps * (1 - context.random.random(len(action)) / self.share)
        self.steps_left = np.where(np.isnan(self.steps_left), drawn, self.steps_left) - 1
        noisy = np.clip(context.random.normal(self._advised, SCRIPT_NOISE), -1, 1)
        return np.where((self.steps_left[:, None] >= 0) | (context.updates == 0), noisy, action)

    def end_episodes(self, ended: Array) -> None:
        self.steps_left = np.where(ended, np.nan, self.steps_left)
