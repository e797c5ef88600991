"""Wrappers that herl puts around single Gymnasium environments."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium

from herl.errors import require

ENDLESS = 10_000
"""Without a time limit, an episode of more steps is taken for one that would never end."""
Outcome = tuple[Any, Any, bool, bool, dict[str, Any]]
"""What `step` returns: observation, reward, terminated, truncated and info."""


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """The wrappers of an environment from the outside in, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def time_limits(env: gymnasium.Env) -> list[Any]:
    return [layer for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]


class Borrowed(gymnasium.Wrapper):
    """An instance that belongs to the user, and that herl therefore never closes."""

    def close(self) -> None:
        pass


class TimeLimit(gymnasium.Wrapper):
    """Truncates after `limit` steps, in the place of any shorter Gymnasium `TimeLimit` inside.

    Without a limit, only the environment ends its episodes.
    """

    def __init__(self, env: gymnasium.Env, limit: int | None) -> None:
        super().__init__(env)
        self._limit, self._elapsed = limit, 0
        self._overruled = [inner for inner in time_limits(env) if inner._max_episode_steps < (limit or 0)]

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._elapsed = 0
        return self.env.reset(**arguments)

    def step(self, action: Any) -> Outcome:
        require(
            self._limit or self._elapsed < ENDLESS,
            f"An episode has not ended in {ENDLESS:,} steps. Give it a time limit: task.max_episode_steps.",
        )
        # Holding their clocks back, unlike ignoring `truncated`, keeps the environment's own truncations.
        for inner in self._overruled:
            inner._elapsed_steps = -1
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._elapsed += 1
        return observation, reward, terminated, self._elapsed >= (self._limit or math.inf) or truncated, info


class ActionRepeat(gymnasium.Wrapper):
    """Repeats each action `repeat` times, or until the episode ends.

    With goals the reward is the last step's, because relabelling can recompute no other. Without goals,
    `add_rewards` makes it the sum.
    """

    def __init__(self, env: gymnasium.Env, repeat: int, add_rewards: bool) -> None:
        super().__init__(env)
        self._repeat, self._add_rewards = repeat, add_rewards

    def step(self, action: Any) -> Outcome:
        total: Any = 0.0
        for _ in range(self._repeat):
            # The environment may change the action in place.
            observation, reward, terminated, truncated, info = self.env.step(action.copy())
            total = total + reward if self._add_rewards else reward
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
