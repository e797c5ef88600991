"""Short episodes without a policy, which are all that the recipe sees of a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from herl.core.types import Array, State, VectorEnv
from herl.core.waiting import abandon_if_asked

CORRELATION = 0.8
"""Between consecutive actions. Uncorrelated ones tremble on the spot."""

Controller = Callable[[State, Array], Array]
"""From a state and a step of OU noise [A] with a std of 1, to an action [A]."""


def wander(state: State, noise: Array) -> Array:
    return 0.7 * noise


@dataclass(frozen=True)
class Episode:
    states: State
    """[T + 1, ...]"""
    action: Array
    """[T, A]"""
    reward: Array
    """[T]"""
    is_random: bool = True
    """False if it was steered by a guess at the effector."""


def episode_steps(env: VectorEnv) -> int:
    """A part of the time limit, as random play only wanders further from the object."""
    return min(max(20, int(0.4 * env.spec.max_episode_steps)), 80)


def play_episode(env: VectorEnv, seed: int, controller: Controller = wander) -> Episode:
    """In a vector of one environment."""
    fresh = np.random.default_rng(seed).standard_normal((episode_steps(env) + 1, env.spec.action_size))
    states, actions, rewards, noise = [env.reset([seed])], [], [], fresh[0]
    for innovation in fresh[1:]:
        noise = CORRELATION * noise + (1 - CORRELATION**2) ** 0.5 * innovation
        actions.append(np.clip(controller(State(*(part[0] for part in states[-1])), noise), -1, 1))
        abandon_if_asked()
        env.send(actions[-1][None])
        step = env.receive()
        rewards.append(step.reward[0])
        states.append(step.reached)
        if step.terminated[0] or step.truncated[0]:
            break
    joined = State(*(np.concatenate(part, dtype=float) for part in zip(*states, strict=True)))
    return Episode(joined, np.array(actions), np.array(rewards), controller is wander)


class Play:
    """The N transitions of E episodes, end to end."""

    def __init__(self, episodes: Sequence[Episode]) -> None:
        def states(steps: slice) -> State:
            return State(*(np.concatenate([each.states[at][steps] for each in episodes]) for at in range(3)))

        self.first = states(slice(1))
        """[E, ...]"""
        self.before, self.after = states(slice(-1)), states(slice(1, None))
        self.change = State(*(after - before for after, before in zip(self.after, self.before, strict=True)))
        self.action = np.concatenate([each.action for each in episodes])
        self.reward = np.concatenate([each.reward for each in episodes])
        self.step = np.concatenate([np.arange(len(each.action)) for each in episodes])
        episode = np.cumsum(self.step == 0) - 1
        self.is_random = np.array([each.is_random for each in episodes])[episode]
        self.held_out = episode % 2 == 1
        """[N] bool: the transitions on which a guess from the others is tested."""

    def __len__(self) -> int:
        return len(self.action)

    def earlier(self, values: Array, steps: int | Array = 1) -> Array:
        """Values [N, ...] as they were some steps before, or else in their episode's first step."""
        return values[np.arange(len(self)) - np.minimum(self.step, steps)]
