"""Explorers that perturb actions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from herl.core.types import Array, State, StateDict
from herl.envs.probing.gentle import GENTLE
from herl.training.exploration import Aim, Context, Explorer


@dataclass
class OUNoise(Explorer):
    """Gaussian noise whose steps have the given `correlation`, as in an Ornstein-Uhlenbeck process.

    Environment i of N uses the std `std * spread ** (i / (N - 1))`, like the actors of Ape-X.
    """

    std: float
    spread: float
    correlation: float
    _noise: Array | float = 0.0

    def perturb(self, action: Array, context: Context) -> Array:
        fresh = (1 - self.correlation**2) ** 0.5 * context.random.standard_normal(action.shape)
        self._noise = self.correlation * self._noise + fresh
        stds = self.std * self.spread ** np.linspace(0, 1, len(action))[:, None]
        return np.clip(action + stds * self._noise, -1, 1)

    def state_dict(self) -> StateDict:
        return {"noise": self._noise}

    def load_state_dict(self, state: StateDict) -> None:
        self._noise = state.get("noise", 0.0)


@dataclass
class EpsilonGreedy(Explorer):
    """A uniformly random action with probability `epsilon`, and always before the first update."""

    epsilon: float

    def perturb(self, action: Array, context: Context) -> Array:
        at_random = context.random.random((len(action), 1)) < (self.epsilon if context.updates else 1)
        return np.where(at_random, context.random.uniform(-1, 1, action.shape), action)


@dataclass
class Gentle(Explorer):
    """For what may be a real robot: actions leave `rest` slowly, and stay near it until the first update."""

    rest: Callable[[State], Array]
    """The actions [N, A] that would hold it still."""
    _offset: Array | float = 0.0

    def pursue(self, aim: Aim, context: Context) -> Aim:
        self._rest = self.rest(aim.state)
        return aim

    def perturb(self, action: Array, context: Context) -> Array:
        wanted = action - self._rest if context.updates else GENTLE * action
        self._offset = np.clip(wanted, self._offset - 2 * GENTLE, self._offset + 2 * GENTLE)
        return np.clip(self._rest + self._offset, -1, 1)

    def end_episodes(self, ended: Array) -> None:
        self._offset = np.where(ended[:, None], 0, self._offset)
