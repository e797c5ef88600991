"""How actions are chosen during training: a chain of explorers around the agent."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from herl.agents import Agent
from herl.core.types import Array, State, StateDict


class Context(NamedTuple):
    random: np.random.Generator
    updates: int


class Aim(NamedTuple):
    """What the agent is asked to act on. Transitions are still stored under the environments' own goals."""

    state: State
    subgoal: Array | None = None
    """[N] bool: the goal is a subgoal."""


class Explorer:
    """One link of the chain. A subclass overrides only what it changes."""

    def pursue(self, aim: Aim, context: Context) -> Aim:
        """Choose the goals to act on."""
        return aim

    def perturb(self, action: Array, context: Context) -> Array:
        """Change the agent's actions [N, A]."""
        return action

    def end_episodes(self, ended: Array) -> None:
        """The environments marked in `ended` [N] begin new episodes."""

    def state_dict(self) -> StateDict:
        return {}

    def load_state_dict(self, state: StateDict) -> None:
        """Continue from `state`. An empty one starts afresh."""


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
        explorers = {name: explorer.state_dict() for name, explorer in self.explorers.items()}
        return {"random": self.random.bit_generator.state, "explorers": explorers}

    def load_state_dict(self, state: StateDict) -> None:
        self.random.bit_generator.state = state["random"]
        # A resumed run may have switched an explorer on.
        for name, explorer in self.explorers.items():
            explorer.load_state_dict(state["explorers"].get(name, {}))
