"""Collecting evidence about an environment from a spare instance."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from herl.core.spec import EnvSpec
from herl.core.types import Array, State
from herl.envs.gym.host import begin_episode, take_step
from herl.errors import require

LONGEST_OWN_LIMIT = 2000


class Transition(NamedTuple):
    before: State
    reached: State
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]


def play(spec: EnvSpec, env: gymnasium.Env, seed: int, steps: int, hold: int = 1) -> list[Transition]:
    """One episode of at most `steps` random actions, each of which is repeated for `hold` steps."""
    actions = np.random.default_rng(seed).uniform(-1, 1, (steps, spec.action_size))
    return _episode(spec, env, begin_episode(spec, env, seed)[0], spec.scale(actions.repeat(hold, 0)[:steps]))


def play_around(spec: EnvSpec, env: gymnasium.Env, steps: int) -> list[Transition]:
    """About `steps` transitions from many starts. Repeated actions travel far, and find walls and crashes."""
    transitions: list[Transition] = []
    while len(transitions) < steps:
        transitions += play(spec, env, seed=len(transitions), steps=40, hold=1 + len(transitions) % 7)
    return transitions


def find_time_limit(spec: EnvSpec, env: gymnasium.Env) -> int:
    """The length of the longest of three episodes that the environment truncates by itself."""
    lengths: list[int] = []
    steps_left, seed = 2 * LONGEST_OWN_LIMIT, 0
    while len(lengths) < 3 and steps_left > 0:
        # Gentle actions are the least likely to crash before the time is up.
        actions = np.random.default_rng(seed).uniform(-1, 1, (LONGEST_OWN_LIMIT, spec.action_size))
        actions *= 0.1 if seed % 2 == 0 else 1
        episode = _episode(spec, env, begin_episode(spec, env, seed)[0], spec.scale(actions))
        if episode[-1].truncated:
            lengths.append(len(episode))
        elif not episode[-1].terminated:
            break
        steps_left, seed = steps_left - len(episode), seed + 1
    require(
        lengths,
        f"{spec.id} has no time limit: it is registered with none, and it truncated no episode within "
        f"{LONGEST_OWN_LIMIT} steps. Set task.max_episode_steps.",
    )
    return max(lengths)


def play_near_goals(spec: EnvSpec, env: gymnasium.Env) -> list[Transition]:
    """Steps at and around the goal, where random play may never get.

    They come from moving the goal to the agent. There are none if the goal cannot be found among the
    environment's attributes. Each series repeats one step under different goals, closing in on the distance
    at which an episode ends.
    """
    transitions: list[Transition] = []
    rest = np.clip(spec.unscale(np.zeros(spec.action_shape)), -1, 1)
    for seed in range(3):
        near, far, share = 0.0, 1.0, 0.0
        for _ in range(14):
            state, _ = begin_episode(spec, env, seed)
            goal = state.achieved_goal + share * (state.desired_goal - state.achieved_goal)
            with _moved_goal(env, state.desired_goal, goal) as moved:
                if not moved:
                    return transitions
                # The second step shows a goal that moves on once it is reached.
                actions = spec.scale(np.array([rest, rest]))
                trial = _episode(spec, env, state._replace(desired_goal=goal), actions)
            transitions += trial
            near, far = (share, far) if trial[0].terminated else (near, min(share, far))
            # Where no episode ends, one miss is enough to compare with the hit.
            if far == 0 and share > 0:
                break
            share = (near + far) / 2 or 0.9
    return transitions


def _episode(spec: EnvSpec, env: gymnasium.Env, state: State, actions: Array) -> list[Transition]:
    transitions = []
    for action in actions:
        reached, reward, terminated, truncated, info = take_step(spec, env, action)
        # The environment may reuse the dict and its arrays.
        info = {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in info.items()}
        transitions.append(Transition(state, reached, reward, terminated, truncated, info))
        if terminated or truncated:
            break
        state = reached
    return transitions


@contextmanager
def _moved_goal(env: gymnasium.Env, old: Array, new: Array) -> Iterator[bool]:
    originals = []
    for attributes in _attributes(env.unwrapped):
        for name, value in attributes.items():
            is_array = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size == old.size
            if is_array and np.allclose(value.ravel(), old, rtol=1e-6, atol=0) and not np.allclose(old, new):
                originals.append((attributes, name, value))
                attributes[name] = new.reshape(value.shape).astype(value.dtype)
    try:
        yield bool(originals)
    finally:
        for attributes, name, value in originals:
            attributes[name] = value


def _attributes(env: gymnasium.Env) -> Iterator[dict[str, Any]]:
    """Those of the environment and of the objects that it holds, such as panda-gym's task."""
    yield vars(env)
    for value in list(vars(env).values()):
        if isinstance(getattr(value, "__dict__", None), dict) and not isinstance(value, gymnasium.Space):
            yield vars(value)
