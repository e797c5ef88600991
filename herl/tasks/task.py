"""A task scores transitions under any goal, without a live environment."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from herl import geometry
from herl.core.types import HIDDEN, Array, Episode, Extras, GoalTask
from herl.errors import InputError


class Transitions(Protocol):
    """R stored transitions. A column is gathered only if a task asks for it."""

    @property
    def before(self) -> Array:
        """[R, G] the achieved goals before the actions."""

    @property
    def after(self) -> Array:
        """[R, G] the achieved goals after them."""

    @property
    def extras(self) -> Extras: ...

    @property
    def crashed(self) -> Array:
        """[R] bool: the episode terminated there for a reason other than its goal."""

    def stored(self, name: str) -> Array:
        """[R] the `reward` under the episode's own goal, or the `bonus`, which is its goal-free part."""


class Outcome(NamedTuple):
    """The part of R transitions' results that depends on their goals. [R] each."""

    reward: Array
    terminated: Array
    rewarded: Array | None
    """Whether the task's own reward lies in the upper half of its range, if it has one."""


class Task(ABC):
    """A `GoalTask`, and all that follows from it for learning. Modifiers wrap one task to make another."""

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return None

    @abstractmethod
    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array: ...

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return np.zeros(achieved.shape[:-1], bool)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        return goals

    def distance(self, achieved: Array, goal: Array) -> Array:
        """[...] the distances between goals [..., G]."""
        return geometry.distance(*(np.asarray(self.embed(each), np.float32) for each in (achieved, goal)))

    def strict_reward(self, achieved: Array, goal: Array, extras: Extras, strictness: float) -> Array:
        """[B] the reward with the tolerance divided by `strictness`."""
        return self.reward(
            achieved if strictness == 1 else goal + strictness * (achieved - goal), goal, extras
        )

    def outcome(self, transitions: Transitions, goal: Array) -> Outcome:
        """What the transitions would have given under the goals [R, G]: the relabelled reward."""
        reward, terminated = self._judge(transitions.after, goal, transitions.extras)
        return Outcome(reward, terminated, reward > sum(self.reward_range) / 2 if self.reward_range else None)

    def goal_free_outcome(self, episode: Episode) -> tuple[Array, bool]:
        """What no goal explains: a bonus [T] on each reward, such as an action cost, and any crash."""
        achieved, goal = episode.states.achieved_goal[1:], episode.states.desired_goal[:-1]
        extras = {key: value for key, value in episode.extras.items() if key != HIDDEN}
        reward, terminated = self._judge(achieved, goal, extras)
        if not np.isfinite(reward).all():
            raise InputError("The task's reward is NaN or infinite for this episode's own goals. Check it.")
        explained = _close(reward, episode.reward)
        crashed = episode.terminated and not terminated[-1]
        if (crashed or not explained.all()) and achieved.dtype.kind == "f":
            # Rounding can carry a goal across a sparse reward's threshold. That is neither bonus nor crash.
            magnitude = np.maximum(np.abs(achieved), np.abs(goal)).astype(np.float32)
            nudge = 4 * np.sign(goal - achieved) * np.spacing(magnitude)
            for nudged in achieved - nudge, achieved + nudge:
                nudged_reward, nudged_terminated = self._judge(nudged, goal, extras)
                explained |= _close(nudged_reward, episode.reward)
                crashed = crashed and not nudged_terminated[-1]
        return np.where(explained, 0.0, episode.reward - reward), crashed

    def return_bounds(self, gamma: float, ends_on_success: bool) -> tuple[float, float] | None:
        """The least and the greatest return of an episode that may end at any step or go on for ever."""
        if self.reward_range is None:
            return None
        low, high = self.reward_range
        if ends_on_success and low <= 0:
            return low / (1 - gamma), max(high, high / (1 - gamma)) if low < 0 else high
        return min(low, low / (1 - gamma)), max(high, high / (1 - gamma))

    def _judge(self, achieved: Array, goal: Array, extras: Extras) -> tuple[Array, Array]:
        reward = np.array(self.reward(achieved, goal, extras), np.float32)
        terminated = np.array(self.terminated(achieved, goal, extras), bool)
        if not reward.shape == terminated.shape == goal.shape[:1]:
            raise InputError(
                f"For {len(goal)} goals the task gave rewards of shape {reward.shape} and terminations of "
                f"shape {terminated.shape}. Each must have one entry per goal."
            )
        return reward, terminated


class Adapter(Task):
    """A `Task` made from any `GoalTask`."""

    def __init__(self, task: GoalTask) -> None:
        self.task = task

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return self.task.reward_range

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.task.reward(achieved, goal, extras)

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.task.terminated(achieved, goal, extras)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        return self.task.embed(goals, rotation_only)


def as_task(task: GoalTask) -> Task:
    return task if isinstance(task, Task) else Adapter(task)


def _close(first: Array, second: Array) -> Array:
    return np.abs(first - second) <= 1e-6 * np.abs(second)
