"""How actions are chosen during training."""

from collections.abc import Sequence

import numpy as np

from herl.agents import ActorCritic
from herl.core.types import Array, State, StateDict
from herl.errors import require


class Explorer:
    """Perturbs the agent's actions.

    Args:
        effector: Where the observation holds the effector; empty if the relay is off.
        relay_tolerance: An effector this close to the achieved goal has arrived.
        noise: Deviation of the Gaussian noise on a deterministic agent's actions.
        spread: The last environment's noise is so many times the first one's. Some then refine what is known
            while others stray from it.
        correlation: Between one step's noise and the next's. Lasting noise carries a slow robot further.
        detour_rate: Chance, at each step, that every second environment turns to the goal of another. A
            policy that is stuck then makes purposeful moves, where noise would only tremble.
        random_share: Chance of a uniformly random action.
        relay_share: Chance that an effector which has not arrived heads for the achieved goal instead.
        relay_updates: That chance falls to 0 over so many updates. Once the policy finds the object itself,
            the relay only spoils its episodes.
    """

    def __init__(
        self,
        agent: ActorCritic,
        effector: Sequence[int],
        relay_tolerance: float,
        seed: int,
        noise: float = 0.2,
        random_share: float = 0.2,
        relay_share: float = 0.5,
        relay_updates: int = 20_000,
        spread: float = 1.0,
        correlation: float = 0.0,
        detour_rate: float = 0.0,
    ) -> None:
        require(noise >= 0, "exploration.noise must be 0 or more.")
        require(spread >= 1, "exploration.spread must be at least 1.")
        require(0 <= correlation < 1, "exploration.correlation must be at least 0 and below 1.")
        require(0 <= detour_rate <= 1, "exploration.detour_rate must be between 0 and 1.")
        require(0 <= random_share <= 1, "exploration.random_share must be between 0 and 1.")
        require(0 <= relay_share <= 1, "exploration.relay_share must be between 0 and 1.")
        require(relay_updates > 0, "exploration.relay_updates must be at least 1.")
        self.agent, self.effector, self.relay_tolerance = agent, list(effector), relay_tolerance
        self.noise, self.random_share = noise, random_share
        self.relay_share, self.relay_updates = relay_share, relay_updates
        self.spread, self.correlation, self.detour_rate = spread, correlation, detour_rate
        self.restart(seed)

    def restart(self, seed: int) -> None:
        self.random, self._drift = np.random.default_rng(seed), np.zeros(())
        self._detours: Array | None = None

    def act(self, state: State, memory: Array) -> tuple[Array, Array]:
        """Actions [N, A] and the next memory. They are wholly random until the agent has learned anything."""
        count, relay = len(memory), None
        if self.detour_rate:
            state = state._replace(desired_goal=self._with_detours(state.desired_goal))
        if self.effector:
            gap = np.linalg.norm(state.observation[:, self.effector] - state.achieved_goal, axis=-1)
            chance = self.relay_share * (1 - self.agent.updates / self.relay_updates)
            relay = (gap > self.relay_tolerance) & (self.random.random(count) < chance)
            state = state._replace(
                desired_goal=np.where(relay[:, None], state.achieved_goal, state.desired_goal)
            )
        action, memory = self.agent.act(state, memory, relay)
        if not self.agent.stochastic:
            fresh = (1 - self.correlation**2) ** 0.5 * self.random.standard_normal(action.shape)
            self._drift = self.correlation * self._drift + fresh
            deviations = self.noise * self.spread ** np.linspace(0, 1, count)[:, None]
            action = np.clip(action + deviations * self._drift, -1, 1)
        at_random = self.random.random((count, 1)) < (self.random_share if self.agent.updates else 1)
        return np.where(at_random, self.random.uniform(-1, 1, action.shape), action).astype(
            np.float32
        ), memory

    def _with_detours(self, goals: Array) -> Array:
        """[N, G] the goals to act on. Rows are still stored and rewarded under the environments' own."""
        goals = goals.copy()
        kept = goals[1::2] if self._detours is None else self._detours
        turning = self.random.random((len(kept), 1)) < self.detour_rate
        self._detours = goals[1::2] = np.where(turning, self.random.choice(goals, len(kept)), kept)
        return goals

    def state_dict(self) -> StateDict:
        return {"random": self.random.bit_generator.state, "drift": self._drift, "detours": self._detours}

    def load_state_dict(self, state: StateDict) -> None:
        self.random.bit_generator.state = state["random"]
        self._drift, self._detours = state.get("drift", self._drift), state.get("detours")
