"""Observation noise in training.

The buffer holds true states, so rewards and hindsight goals are true, and samplers see what really moved.
The agent gets noise wherever it reads a state: when it acts, and afresh each time a transition is sampled.
"""

from dataclasses import replace

import numpy as np

from herl.core import Array, Batch, EnvSpec
from herl.envs.perturbations import ObservationNoise
from herl.tool import Tool
from herl.training.exploration import Aim, Context, Explorer


class NoisySensors(Explorer):
    """Each episode, and each sampled transition or sequence, has its own std from `bounds`."""

    saved = ("stds",)

    def __init__(self, spec: EnvSpec, bounds: tuple[float, float], tool: Tool | None = None) -> None:
        self._noise, self._bounds = ObservationNoise(spec, tool), bounds
        self.stds = np.full((1, 1), np.nan)

    def end_episodes(self, ended: Array) -> None:
        self.stds = np.where(ended[:, None], np.nan, self.stds)

    def pursue(self, aim: Aim, context: Context) -> Aim:
        drawn = context.random.uniform(*self._bounds, (len(aim.state.observation), 1))
        self.stds = np.where(np.isnan(self.stds), drawn, self.stds)
        return aim._replace(state=self._noise(aim.state, self.stds, context.random))

    def augment(self, batch: Batch, random: np.random.Generator) -> Batch:
        shape = (*batch.ids.shape, *[1] * (1 + batch.reward.ndim - batch.ids.ndim))
        stds = random.uniform(*self._bounds, shape).astype(np.float32)
        state, next_state = (self._noise(each, stds, random) for each in (batch.state, batch.next_state))
        second = batch.second and self.augment(batch.second, random)
        return replace(batch, state=state, next_state=next_state, second=second)
