"""Delay and noise between a policy and its environments. The environments themselves stay as they are."""

import json
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from herl.core.seeds import derive
from herl.core.spec import Entry, EnvSpec
from herl.core.types import Array, State, StateDict, Step, VectorEnv
from herl.envs.perturbation.settings import Perturbations
from herl.envs.wrappers import VectorEnvWrapper
from herl.errors import require


class ObservationNoise:
    """Independent Gaussian noise on an observation and an achieved goal, but not on images or one-hots."""

    def __init__(self, spec: EnvSpec) -> None:
        self._masks = _is_measured(spec.observation_entries), _is_measured(spec.achieved_entries)
        self._masks[0][list(spec.blanked)] = False

    def __call__(self, state: State, std: Array | float, random: np.random.Generator) -> State:
        """A noisy copy. `std` is [..., 1]. Past actions, which follow the observation, stay exact."""
        observation, achieved = noisy = [np.array(part) for part in state[:2]]
        for values, mask in zip(noisy, self._masks, strict=True):
            noise = random.standard_normal((*values.shape[:-1], len(mask)), np.float32)
            values[..., : len(mask)] += std * mask * noise
        return State(observation, achieved, state.desired_goal)


def _is_measured(entries: Sequence[Entry]) -> Array:
    return np.array(
        [not (entry.categories or entry.is_image) for entry in entries for _ in range(entry.size)], bool
    )


class Link:
    """The connection between a policy and one environment. All its draws follow from `seed`."""

    def __init__(self, spec: EnvSpec, perturb: Perturbations, seed: int) -> None:
        require(
            not spec.is_discrete or perturb.bounds("action_noise")[1] <= 1,
            "For discrete actions, perturb.action_noise is the chance of a random one. Set it to at most 1.",
        )
        self._spec, self._perturb, self._noise = spec, perturb, ObservationNoise(spec)
        self._rest = spec.unscale(np.zeros(spec.action_shape)).clip(-1, 1)
        self._random = np.random.default_rng(derive(seed, "link"))
        self.begin_episode()

    def begin_episode(self) -> None:
        """Until its first action arrives, the environment gets the one nearest to zero in its own units."""
        names = ("action_delay", "action_noise", "observation_noise")
        delay, self._action_noise, self._std = (self._perturb.draw(name, self._random) for name in names)
        self._waiting = [self._rest] * int(delay)

    def transmit(self, action: Array) -> Array:
        """[A] the action that the environment gets when the policy sends this one."""
        action, *self._waiting = [*self._waiting, action.copy()]
        if not self._action_noise:
            return action
        if self._spec.is_discrete:
            is_replaced = self._random.random() < self._action_noise
            return self._random.uniform(-1, 1, action.shape) if is_replaced else action
        return np.clip(action + self._action_noise * self._random.standard_normal(action.shape), -1, 1)

    def sense(self, state: State) -> State:
        """What the policy sees of one true state."""
        return self._noise(state, self._std, self._random) if self._std else state

    def state_dict(self) -> StateDict:
        return {
            "random": json.dumps(self._random.bit_generator.state),
            "noise": [self._action_noise, self._std],
            "waiting": list(self._waiting),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self._random.bit_generator.state = json.loads(state["random"])
        (self._action_noise, self._std), self._waiting = state["noise"], list(state["waiting"])


class Linked(VectorEnvWrapper):
    """Puts a `Link` before each environment. Of a `Step`, only `start` is noisy, and the rest is true."""

    def __init__(self, envs: VectorEnv, perturb: Perturbations) -> None:
        super().__init__(envs)
        self._perturb = perturb
        self._connect(range(envs.num_envs))

    def reset(self, seeds: Sequence[int]) -> State:
        self._connect(seeds)
        return self._sense(self.envs.reset(seeds))

    def send(self, actions: Array) -> None:
        self.spec.check_actions(actions, self.num_envs)
        self.envs.send(
            np.array([link.transmit(each) for link, each in zip(self._links, actions, strict=True)])
        )

    def receive(self) -> Step:
        step = self.envs.receive()
        for index in np.flatnonzero(step.terminated | step.truncated):
            self._links[index].begin_episode()
        return replace(step, start=self._sense(step.start))

    def state_dict(self) -> StateDict | None:
        envs = self.envs.state_dict()
        return envs and {"envs": envs, "links": [link.state_dict() for link in self._links]}

    def load_state_dict(self, state: StateDict) -> None:
        self.envs.load_state_dict(state["envs"])
        for link, saved in zip(self._links, state["links"], strict=True):
            link.load_state_dict(saved)

    def _connect(self, seeds: Sequence[int]) -> None:
        self._links = [Link(self.spec, self._perturb, int(seed)) for seed in seeds]

    def _sense(self, states: State) -> State:
        if "observation_noise" not in self._perturb.active:
            return states
        seen = [link.sense(State(*state)) for link, *state in zip(self._links, *states, strict=True)]
        return State(*map(np.array, zip(*seen, strict=True)))
