"""Playing a spare instance of an environment with random actions."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from herl.core.notice import Notice
from herl.core.spec import EnvSpec
from herl.core.types import Array, State
from herl.core.waiting import abandon_if_asked
from herl.envs.gym.host import begin_episode, take_step
from herl.errors import require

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


class Announced(gymnasium.Wrapper):
    """Says that it is being probed, once that has taken long enough for a user to wonder."""

    def __init__(self, env: gymnasium.Env, id: str) -> None:
        super().__init__(env)
        self._notice = Notice(f"Probing {id} with random actions, usually under 1,000. Ctrl-C stops it.")

    def reset(self, **arguments: Any) -> Any:
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Any:
        self._notice.print_if_due()
        return self.env.step(action)


def random_actions(spec: EnvSpec, seed: int, steps: int, hold: int = 1) -> Array:
    """[steps, A] actions in [-1, 1], each of which is repeated for `hold` steps."""
    return np.random.default_rng(seed).uniform(-1, 1, (steps, spec.action_size)).repeat(hold, 0)[:steps]


def resting_actions(spec: EnvSpec, steps: int) -> Array:
    """[steps, A] the action that is nearest to zero in the environment's own units."""
    return np.tile(np.clip(spec.unscale(np.zeros(spec.action_shape)), -1, 1), (steps, 1))


def play(spec: EnvSpec, env: gymnasium.Env, seed: int, actions: Array) -> list[Transition]:
    """One episode, which lasts until it ends or the actions [T, A] in [-1, 1] run out."""
    return play_on(spec, env, begin_episode(spec, env, seed)[0], actions)


def play_on(spec: EnvSpec, env: gymnasium.Env, state: State, actions: Array) -> list[Transition]:
    """The same for an episode that has begun."""
    transitions: list[Transition] = []
    for number, action in enumerate(spec.scale(actions), 1):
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
    """Whole episodes, for what shows only in a last step. One is enough if it is truncated on time."""
    transitions: list[Transition] = []
    for seed in range(3 if SHORT < spec.max_episode_steps <= LONG else 0):
        transitions += play(spec, env, seed, _gentle_actions(spec, seed, LONG))
        if transitions[-1].number == spec.max_episode_steps and not transitions[-1].terminated:
            break
    return transitions


def own_time_limit(transitions: Sequence[Transition]) -> int | None:
    """The step at which episodes are truncated, if that was the same in at least three and none went on."""
    lengths = [each.number for each in transitions if each.truncated]
    is_steady = len(lengths) >= 3 and min(lengths) == max(each.number for each in transitions)
    return lengths[0] if is_steady else None


def find_time_limit(spec: EnvSpec, env: gymnasium.Env) -> int:
    """The length of the longest of three episodes that the environment truncates by itself."""
    lengths: list[int] = []
    terminations: list[int] = []
    steps_left, seed = 2 * LONGEST_OWN_LIMIT, 0
    while len(lengths) < 3 and steps_left > 0:
        last = play(spec, env, seed, _gentle_actions(spec, seed, LONGEST_OWN_LIMIT))[-1]
        if not (last.truncated or last.terminated):
            break
        (lengths if last.truncated else terminations).append(last.number)
        steps_left, seed = steps_left - last.number, seed + 1
    longest = max(terminations, default=0)
    require(
        lengths or terminations.count(longest) < 3,
        f"{spec.id} has no time limit, but its episodes report terminated at step {longest}. Report a time "
        "limit as truncated, or set task.max_episode_steps.",
    )
    require(
        lengths,
        f"{spec.id} has no time limit: it is registered with none, and it truncated no episode within "
        f"{LONGEST_OWN_LIMIT} steps. Set task.max_episode_steps.",
    )
    return max(lengths)


def _gentle_actions(spec: EnvSpec, seed: int, steps: int) -> Array:
    """Small for every other seed, because those are the least likely to crash before the time is up."""
    return random_actions(spec, seed, steps) * (1 if seed % 2 else 0.1)
