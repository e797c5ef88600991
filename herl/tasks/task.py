"""A task scores transitions under any goal, without a live environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from herl import geometry
from herl.core import HIDDEN, Array, Episode, Extras, GoalTask, InputError, require

if TYPE_CHECKING:
    from herl.replay.store import Transitions


class Outcome(NamedTuple):
    """The part of R transitions' results that depends on their goals. [R] each."""

    reward: Array
    terminated: Array
    rewarded: Array | None
    """Whether the task's own reward lies in the upper half of its range, if it has one."""


class Task(ABC):
    """A `GoalTask`, with all that learning derives from its reward."""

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
        stretched = achieved if strictness == 1 else goal + strictness * (achieved - goal)
        return self.reward(stretched, goal, extras)

    def outcome(self, transitions: "Transitions", goal: Array) -> Outcome:
        """The relabelled rewards and terminations: what the transitions would give under the goals [R, G]."""
        reward, terminated = self._score(transitions.achieved(1), goal, transitions.extras())
        bounds = self.reward_range
        return Outcome(reward, terminated, reward > sum(bounds) / 2 if bounds else None)

    def goal_free_outcome(self, episode: Episode) -> tuple[Array, bool]:
        """What the episode's own goal does not explain, and relabelling therefore keeps.

        That is a bonus [T] on each reward, such as an action cost, and whether the episode ended in a crash.
        """
        achieved, goal = episode.states.achieved_goal[1:], episode.states.desired_goal[:-1]
        extras = {key: value for key, value in episode.extras.items() if key != HIDDEN}
        reward, terminated = self._score(achieved, goal, extras)
        if not np.isfinite(reward).all():
            raise InputError("The task's reward is NaN or infinite for this episode's own goals. Check it.")
        margin = 1e-6 * np.abs(episode.reward)
        explained = np.abs(reward - episode.reward) <= margin
        crashed = episode.terminated and not terminated[-1]
        if (crashed or not explained.all()) and achieved.dtype.kind == "f":
            # Rounding can carry a goal across a sparse reward's threshold. That is neither bonus nor crash.
            magnitude = np.maximum(np.abs(achieved), np.abs(goal)).astype(np.float32)
            nudge = 4 * np.sign(goal - achieved) * np.spacing(magnitude)
            for nudged in achieved - nudge, achieved + nudge:
                nudged_reward, nudged_terminated = self._score(nudged, goal, extras)
                explained |= np.abs(nudged_reward - episode.reward) <= margin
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

    def _score(self, achieved: Array, goal: Array, extras: Extras) -> tuple[Array, Array]:
        reward = np.array(self.reward(achieved, goal, extras), np.float32)
        terminated = np.array(self.terminated(achieved, goal, extras), bool)
        if not reward.shape == terminated.shape == goal.shape[:1]:
            raise InputError(
                f"For {len(goal)} goals the task gave rewards of shape {reward.shape} and terminations of "
                f"shape {terminated.shape}. Each must have one entry per goal."
            )
        return reward, terminated


class FunctionTask(Task):
    """A task made of functions of (achieved [B, G], goal [B, G], extras).

    By default no goal ends an episode, and the distance between goals is Euclidean.
    """

    reward_range: tuple[float, float] | None = None

    def __init__(
        self,
        reward: Callable[[Array, Array, Extras], Array],
        terminated: Callable[[Array, Array, Extras], Array] | None = None,
        reward_range: tuple[float, float] | None = None,
        embed: Callable[[Array], Array] | None = None,
    ) -> None:
        self._reward, self._terminated, self._embed = reward, terminated, embed
        self.reward_range = reward_range

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self._reward(achieved, goal, extras)

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self._terminated(achieved, goal, extras) if self._terminated else np.zeros(len(goal), bool)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        require(not rotation_only, "A FunctionTask knows no rotations. Let its `embed` keep only them.")
        return self._embed(goals) if self._embed else goals


def as_task(task: GoalTask) -> Task:
    if isinstance(task, Task):
        return task
    return FunctionTask(task.reward, task.terminated, task.reward_range, getattr(task, "embed", None))


@dataclass
class TrainingTask(Task):
    """The task that training learns from. Stored rewards and evaluation keep to the `task` inside it.

    Attributes:
        strictness: Divides the tolerance. A sparse reward gives no reason to come closer than the tolerance,
            so policies stop at its edge and narrowly miss. Training inside a margin removes those failures.
        shaping: Adds shaping * (d - d') to each reward, where d and d' are the distances to the goal before
            and after the step. This is potential-based shaping plus a cost of shaping * (1 - gamma) * d',
            which tells distant goals apart. A crash gains nothing, or it could pay.
        charges_stranding: Value a stranded episode as if it stayed where it ended. No transition starts
            beyond such a boundary, so nothing would correct the critic's guess there.
        charges_crashes: Make sure that ending an episode early without success never pays, under any goal.
        spares_success: A termination at the episode's own goal is a success that probing did not see. It
            is not charged under any goal that it reaches.
        farthest: The greatest distance between goals, if known. Under shaping, a crash counts as a step to
            that distance, or it would be a way to avoid being carried off.
    """

    task: Task
    gamma: float
    strictness: float | None = None
    shaping: float = 0.0
    charges_stranding: bool = False
    charges_crashes: bool = False
    spares_success: bool = False
    farthest: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.shaping < np.inf, f"shaping must be 0 or more, not {self.shaping}.")

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        if self.strictness is None:
            return self.task.reward(achieved, goal, extras)
        return self.task.strict_reward(achieved, goal, extras, self.strictness)

    def outcome(self, transitions: "Transitions", goal: Array) -> Outcome:
        reward, terminated, rewarded = super().outcome(transitions, goal)
        if self.charges_stranding:
            stranded = transitions.stranded() & ~terminated
            to_come = np.float32(self.gamma / (1 - self.gamma)) * np.minimum(reward, 0)
            reward, terminated = reward + stranded * to_come, terminated | stranded
        if self.shaping:
            before, crashed = self.distance(transitions.achieved(0), goal), transitions.crashed()
        if self.charges_crashes:
            charge = crash_charge(self, self.gamma, transitions)
            if self.shaping and self.farthest:
                charge -= self.shaping * np.maximum(self.farthest - before, 0) * crashed
            if self.spares_success:
                charge[(transitions.column("reward") == 0) & (reward == 0)] = 0
            reward = reward + charge
        if self.shaping:
            gain = (before - self.distance(transitions.achieved(1), goal)).astype(np.float32)
            reward = reward + self.shaping * (gain * ~crashed)
        return Outcome(reward, terminated, rewarded)

    def return_bounds(self, gamma: float, ends_on_success: bool) -> tuple[float, float] | None:
        return None if self.shaping else self.task.return_bounds(gamma, ends_on_success)

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return self.task.reward_range

    def terminated(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.task.terminated(achieved, goal, extras)

    def embed(self, goals: Array, rotation_only: bool = False) -> Array:
        return self.task.embed(goals, rotation_only)

    def distance(self, achieved: Array, goal: Array) -> Array:
        return self.task.distance(achieved, goal)

    def goal_free_outcome(self, episode: Episode) -> tuple[Array, bool]:
        return self.task.goal_free_outcome(episode)


def crash_charge(task: Task, gamma: float, transitions: "Transitions") -> Array:
    """[R] what a crash must cost beyond its bonus, to be no better than the least reward for ever after."""
    least = min(task.reward_range[0], 0) if task.reward_range else -1
    penalty = np.float32(least * gamma / max(1 - gamma, 1e-6))
    return np.minimum(penalty - transitions.column("bonus"), 0) * transitions.crashed()
