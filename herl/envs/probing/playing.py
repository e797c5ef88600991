"""Playing a spare instance of an environment with random actions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array, State
from herl.core.waiting import abandon_if_asked
from herl.envs.gym.host import begin_episode, take_step
from herl.envs.gym.wrappers import layers
from herl.envs.probing.gentle import Spare

LONGEST_OWN_LIMIT = 2000
SHORT, LONG = 50, 1000
"""The most steps of most episodes, and of the few that are played to their end."""


class Transition(NamedTuple):
    before: State
    reached: State
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    number: int
    """Its place in its episode, from 1."""

    def reports(self, keys: Iterable[str]) -> bool:
        """Whether one of these fields of `info` is true."""
        return any(np.all(self.info.get(key, False)) for key in keys)


def random_actions(spec: EnvSpec, seed: int, steps: int, hold: int = 1) -> Array:
    """[steps, A] actions in [-1, 1], each of which is repeated for `hold` steps."""
    return np.random.default_rng(seed).uniform(-1, 1, (steps, spec.action_size)).repeat(hold, 0)[:steps]


def resting_actions(spec: EnvSpec, steps: int) -> Array:
    """[steps, A] the action that is nearest to zero in the environment's own units."""
    return np.tile(np.clip(spec.unscale(np.zeros(spec.action_shape)), -1, 1), (steps, 1))


def restrained(spec: EnvSpec, env: gymnasium.Env, start: State, actions: Array) -> Array:
    """What a probed instance gets in the place of these actions."""
    spare = next((layer for layer in layers(env) if isinstance(layer, Spare)), None)
    return spare.restrain(spec, start, actions) if spare else actions


def play(spec: EnvSpec, env: gymnasium.Env, seed: int, actions: Array) -> list[Transition]:
    """One episode, which lasts until it ends or the actions [T, A] in [-1, 1] run out."""
    return play_on(spec, env, begin_episode(spec, env, seed)[0], actions)


def play_on(spec: EnvSpec, env: gymnasium.Env, state: State, actions: Array) -> list[Transition]:
    """The same for an episode that has begun."""
    transitions: list[Transition] = []
    for number, action in enumerate(spec.scale(restrained(spec, env, state, actions)), 1):
        abandon_if_asked()
        reached, reward, terminated, truncated, info = take_step(spec, env, action)
        # The environment may reuse the dict and its arrays.
        info = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in info.items()}
        transitions.append(Transition(state, reached, reward, terminated, truncated, info, number))
        if terminated or truncated:
            break
        state = reached
    return transitions


def play_around(spec: EnvSpec, env: gymnasium.Env, steps: int) -> list[Transition]:
    """About `steps` transitions from many starts. Repeated actions travel far, and find walls and crashes."""
    transitions: list[Transition] = []
    while (count := len(transitions)) < steps:
        transitions += play(spec, env, count, random_actions(spec, count, SHORT, hold=1 + count % 7))
    return transitions


def play_to_the_end(spec: EnvSpec, env: gymnasium.Env) -> list[Transition]:
    """Whole episodes, for what shows only in a last step, and for their length if no time limit is stated."""
    limit, transitions = spec.max_episode_steps, list[Transition]()
    for seed in range(0 if 0 < limit <= SHORT or limit > LONG else 3 if limit else 20):
        transitions += play_whole(spec, env, seed)
        last, truncations = transitions[-1], sum(each.truncated for each in transitions)
        is_on_time = last.number == limit and not last.terminated
        if is_on_time or truncations == 2 or len(transitions) >= LONGEST_OWN_LIMIT:
            break
    return transitions


def play_whole(spec: EnvSpec, env: gymnasium.Env, seed: int) -> list[Transition]:
    """Actions are small for every other seed, because those are the least likely to crash."""
    return play(spec, env, seed, random_actions(spec, seed, LONGEST_OWN_LIMIT) * (1 if seed % 2 else 0.1))
