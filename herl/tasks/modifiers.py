"""Tasks that training learns from in place of the environment's own. Evaluation never uses them."""

from dataclasses import dataclass

import numpy as np

from herl.core.types import Array, Episode, Extras
from herl.errors import require
from herl.tasks.task import Adapter, Outcome, Task, Transitions


class Modifier(Adapter):
    """Leaves everything to the task that it wraps. So stored rewards stay those of the environment."""

    task: Task

    def distance(self, achieved: Array, goal: Array) -> Array:
        return self.task.distance(achieved, goal)

    def outcome(self, transitions: Transitions, goal: Array) -> Outcome:
        return self.task.outcome(transitions, goal)

    def goal_free_outcome(self, episode: Episode) -> tuple[Array, bool]:
        return self.task.goal_free_outcome(episode)

    def return_bounds(self, gamma: float, ends_on_success: bool) -> tuple[float, float] | None:
        return self.task.return_bounds(gamma, ends_on_success)


class Tightened(Modifier):
    """Divides the tolerance of an unmodified task by `strictness`.

    A sparse reward gives no reason to come closer than the tolerance, so policies stop at its edge and then
    narrowly miss. Training inside a margin removes those failures.
    """

    def __init__(self, task: Task, strictness: float) -> None:
        super().__init__(task)
        self.strictness = strictness

    def reward(self, achieved: Array, goal: Array, extras: Extras) -> Array:
        return self.task.strict_reward(achieved, goal, extras, self.strictness)

    def outcome(self, transitions: Transitions, goal: Array) -> Outcome:
        return Task.outcome(self, transitions, goal)


class Shaped(Modifier):
    """Adds weight * (d - d') to each reward, where d and d' are the distances to the goal before and after.

    This is a dense reward. It equals potential-based shaping plus a cost of weight * (1 - gamma) * d' at each
    step, and that cost is what tells distant goals apart. A crash gains nothing, or it could pay.
    """

    def __init__(self, task: Task, weight: float) -> None:
        require(0 <= weight < np.inf, f"shaping must be 0 or more, not {weight}.")
        super().__init__(task)
        self.weight = weight

    def outcome(self, transitions: Transitions, goal: Array) -> Outcome:
        outcome = self.task.outcome(transitions, goal)
        gain = self.distance(transitions.before, goal) - self.distance(transitions.after, goal)
        gain = gain.astype(np.float32) * ~transitions.crashed
        return outcome._replace(reward=outcome.reward + self.weight * gain)

    def return_bounds(self, gamma: float, ends_on_success: bool) -> None:
        return None


@dataclass
class StayStranded(Modifier):
    """Values an episode that was truncated for straying as if it stayed where it ended, at that step's cost.

    No transition starts beyond such a boundary, so nothing would correct the critic's guess there.
    """

    task: Task
    gamma: float

    def outcome(self, transitions: Transitions, goal: Array) -> Outcome:
        reward, terminated, rewarded = self.task.outcome(transitions, goal)
        stranded = transitions.stored("crashed") & ~transitions.stored("terminated") & ~terminated
        to_come = np.float32(self.gamma / (1 - self.gamma)) * np.minimum(reward, 0)
        return Outcome(reward + stranded * to_come, terminated | stranded, rewarded)


@dataclass
class CrashPenalty(Modifier):
    """Makes sure that ending an episode early without success never pays, under any goal.

    Attributes:
        may_be_success: Whether an ending at the episode's own goal, which probing may not have seen, is one.
            It is then spared under every goal that it reaches.
        farthest: The greatest distance between goals, if known. Shaping takes a crash for a step to there,
            or it would be a way to avoid being carried off.
    """

    task: Task
    gamma: float
    may_be_success: bool
    shaping: float = 0.0
    farthest: float = 0.0

    def outcome(self, transitions: Transitions, goal: Array) -> Outcome:
        outcome = self.task.outcome(transitions, goal)
        charge = crash_charge(self.task, self.gamma, transitions)
        if self.shaping and self.farthest:
            way = np.maximum(self.farthest - self.distance(transitions.before, goal), 0)
            charge -= self.shaping * way * transitions.crashed
        if self.may_be_success:
            charge[(transitions.stored("reward") == 0) & (outcome.reward == 0)] = 0
        return outcome._replace(reward=outcome.reward + charge)


def crash_charge(task: Task, gamma: float, transitions: Transitions) -> Array:
    """[R] what a crash must cost beyond its bonus, to be no better than the least reward for ever after."""
    least = min(task.reward_range[0], 0) if task.reward_range else -1
    penalty = np.float32(least * gamma / max(1 - gamma, 1e-6))
    return np.minimum(penalty - transitions.stored("bonus"), 0) * transitions.crashed
