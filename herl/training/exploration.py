"""How actions are chosen during training: the agent acts, and explorers change its goals and actions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from herl.agents import Agent
from herl.core import Array, SavesAttributes, State, StateDict


class Context(NamedTuple):
    """What every explorer is given: the exploration's random stream, and how far learning has come."""

    random: np.random.Generator
    updates: int


class Aim(NamedTuple):
    """What the agent is asked to act on. Transitions are still stored under the environments' own goals."""

    state: State
    subgoal: Array | None = None
    """[N] bool: the goal is a subgoal."""

    def towards(self, goals: Array) -> "Aim":
        return self._replace(state=self.state._replace(desired_goal=goals))


class Explorer(SavesAttributes):
    """One way to explore. A subclass overrides only what it changes."""

    def pursue(self, aim: Aim, context: Context) -> Aim:
        """Choose the goals to act on."""
        return aim

    def perturb(self, action: Array, context: Context) -> Array:
        """Change the agent's actions [N, A]."""
        return action

    def end_episodes(self, ended: Array) -> None:
        """The environments marked in `ended` [N] begin new episodes."""


class Exploration:
    """The explorers choose goals in turn, the agent acts on them, and they perturb its actions in turn."""

    def __init__(self, agent: Agent, explorers: Mapping[str, Explorer], seed: int) -> None:
        self.agent, self.explorers, self.random = agent, explorers, np.random.default_rng(seed)

    def act(self, state: State, hidden: Array, updates: int) -> tuple[Array, Array, State]:
        """Actions [N, A], the next hidden state, and the state as the agent saw it."""
        aim, context = Aim(state), Context(self.random, updates)
        for explorer in self.explorers.values():
            aim = explorer.pursue(aim, context)
        action, hidden = self.agent.act(aim.state, hidden, *(() if aim.subgoal is None else (aim.subgoal,)))
        for explorer in self.explorers.values():
            action = explorer.perturb(action, context)
        return action.astype(np.float32), hidden, aim.state

    def end_episodes(self, ended: Array) -> None:
        for explorer in self.explorers.values():
            explorer.end_episodes(ended)

    def state_dict(self) -> StateDict:
        saved = {name: each.state_dict() for name, each in self.explorers.items()}
        return {"random": self.random.bit_generator.state, "explorers": saved}

    def load_state_dict(self, state: StateDict) -> None:
        self.random.bit_generator.state = state["random"]
        # A resumed run may have switched an explorer on or off.
        for name in self.explorers.keys() & state["explorers"].keys():
            self.explorers[name].load_state_dict(state["explorers"][name])


@dataclass
class OUNoise(Explorer):
    """Gaussian noise whose steps have the given `correlation`, as in an Ornstein-Uhlenbeck process.

    Environment i of N uses the std `std * spread ** (i / (N - 1))`, like the actors of Ape-X.
    """

    std: float
    spread: float
    correlation: float
    noise: Array | float = 0.0
    saved = ("noise",)

    def perturb(self, action: Array, context: Context) -> Array:
        fresh = (1 - self.correlation**2) ** 0.5 * context.random.standard_normal(action.shape)
        self.noise = self.correlation * self.noise + fresh
        stds = self.std * self.spread ** np.linspace(0, 1, len(action))[:, None]
        return np.clip(action + stds * self.noise, -1, 1)


@dataclass
class EpsilonGreedy(Explorer):
    """A uniformly random action with probability `epsilon`, and always before the first update."""

    epsilon: float

    def perturb(self, action: Array, context: Context) -> Array:
        at_random = context.random.random((len(action), 1)) < (self.epsilon if context.updates else 1)
        return np.where(at_random, context.random.uniform(-1, 1, action.shape), action)


@dataclass
class Gentle(Explorer):
    """Protects a real robot: actions change slowly, and stay within `reach` of rest before any update."""

    rest: Callable[[State], Array]
    """Returns the actions [N, A] that would hold the robot still."""
    reach: float
    _offset: Array | float = 0.0

    def pursue(self, aim: Aim, context: Context) -> Aim:
        self._rest = self.rest(aim.state)
        return aim

    def perturb(self, action: Array, context: Context) -> Array:
        wanted = action - self._rest if context.updates else self.reach * action
        self._offset = np.clip(wanted, self._offset - 2 * self.reach, self._offset + 2 * self.reach)
        return np.clip(self._rest + self._offset, -1, 1)

    def end_episodes(self, ended: Array) -> None:
        self._offset = np.where(ended[:, None], 0, self._offset)
