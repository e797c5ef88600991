"""Training through a `Tool`, with the script's help."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from herl.agents import Agent, Policy
from herl.building import Extension
from herl.building.plan import Plan
from herl.core.types import Array, Batch, State, VectorEnv
from herl.envs.tool_view import WithTool
from herl.errors import require
from herl.extensions.tool import ToolControl
from herl.recipe.script import script
from herl.replay import ReplayBuffer
from herl.training.collector import Sink
from herl.training.exploration import Aim, Context, Explorer
from herl.training.learner import BlockSampler

SCRIPT_NOISE = 0.25


class ToolTraining(Extension):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        config = plan.config
        require(
            config.env.action_repeat == 1 and not (config.dataset or config.demonstrations.are_given),
            "env.action_repeat, demonstrations and a dataset need joint targets. Set tool.speed=null.",
        )
        assert plan.tool
        self.tool = plan.tool

    def add_episodes(self, sink: Sink, buffer: ReplayBuffer, agent: Agent) -> None:
        self._buffer, self._agent = buffer, agent

    def other_blocks(self) -> dict[str, BlockSampler]:
        return {"demonstrations": self._advice} if self._agent.traits.imitates else {}

    def _advice(self, batch_size: int, count: int) -> Batch:
        """The script reads true states, so under sensor noise the actor learns not to chase the noise."""
        return self._buffer.sample_advised(max(1, batch_size // 4), count, partial(script, self.tool))

    def extend_policy(self, policy: Policy) -> None:
        ToolControl(self.tool.arguments, self.plan.description.spec.to_dict()).attach(policy)

    def adapt_envs(self, envs: VectorEnv) -> VectorEnv:
        return WithTool(envs, self.tool)

    def explorers(self) -> dict[str, Explorer]:
        settings, steps = self.plan.config.tool, self.plan.description.spec.max_episode_steps
        if not settings.script_share:
            return {}
        return {"script": ScriptedStarts(partial(script, self.tool), settings.script_share, steps)}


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
