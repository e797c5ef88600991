"""The last K actions as a part of the observation [..., O + K * A], the latest first.

Under delay, the state alone does not say what is about to happen. With the actions that are still on their
way, the task is a Markov decision process again (Katsikopoulos and Engelbrecht 2003). Those from before the
start of an episode are zeros. A deployed `Policy` keeps the same list in its hidden state.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from herl.core import Array, Episode, State, StateDict, Step, VectorEnv
from herl.envs.vector import VectorEnvWrapper
from herl.structure import Reflection, Symmetry


class WithPastActions(VectorEnvWrapper):
    """Appends the last `count` actions to each observation. Its `spec` stays that of the environment."""

    def __init__(self, envs: VectorEnv, count: int) -> None:
        super().__init__(envs)
        self._past = np.zeros((envs.num_envs, count * envs.spec.action_size), np.float32)

    def reset(self, seeds: Sequence[int]) -> State:
        self._past[:] = 0
        return _joined(self.envs.reset(seeds), self._past)

    def send(self, actions: Array) -> None:
        self.envs.send(actions)
        if self.spec.is_discrete:
            # An exploring agent sends arbitrary scores, whereas a deployed policy remembers only 1 and -1.
            actions = self.spec.unscale(self.spec.scale(actions))
        self._past = np.concatenate([actions, self._past[:, : -self.spec.action_size]], 1, dtype=np.float32)

    def receive(self) -> Step:
        step = self.envs.receive()
        reached = _joined(step.reached, self._past)
        self._past[step.terminated | step.truncated] = 0
        return replace(step, reached=reached, start=_joined(step.start, self._past))

    def state_dict(self) -> StateDict | None:
        envs = self.envs.state_dict()
        return envs and {"envs": envs, "past": self._past.copy()}

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state["envs"])
        self._past = state["past"].copy()


def episode_with_past_actions(episode: Episode, count: int) -> Episode:
    """A recorded episode, with actions in [-1, 1], as `WithPastActions` would have given it."""
    padded, states = np.pad(episode.action, ((count, 0), (0, 0))), len(episode.action) + 1
    past = [padded[count - age : count - age + states] for age in range(1, count + 1)]
    return replace(episode, states=_joined(episode.states, *past))


def symmetry_with_past_actions(symmetry: Symmetry, count: int) -> Symmetry:
    """Extend a symmetry to the past actions, which are mirrored like the present one."""
    parts = [symmetry.observation, *[symmetry.action] * count]
    firsts = np.cumsum([0, *(len(part.order) for part in parts)])
    order = np.concatenate([part.order + first for part, first in zip(parts, firsts, strict=False)])
    sign, offset = (np.concatenate([getattr(part, name) for part in parts]) for name in ("sign", "offset"))
    return replace(symmetry, observation=Reflection(order, sign, offset))


def _joined(state: State, *past: Array) -> State:
    return state._replace(observation=np.concatenate([state.observation, *past], axis=-1))
