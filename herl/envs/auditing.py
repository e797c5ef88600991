"""Holding what herl believes of a task against real transitions: in probing, in `check` and in training."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from herl.core.types import Array, Extras, State, Step, VectorEnv
from herl.envs.description import Description, Verdict
from herl.envs.wrappers import VectorEnvWrapper
from herl.errors import HerlError
from herl.geometry import distance
from herl.tasks.corrections import corrections_of
from herl.tasks.noise import bonus_bounds, plausible_goals

FEWEST = 3
"""Fewer contradictions than this may be rounding at the tolerance, or chance."""
BATCH = 2048


class Sample(NamedTuple):
    """B real transitions."""

    achieved: Array
    """[B, G] after the step."""
    goal: Array
    """[B, G] before it."""
    reward: Array
    terminated: Array
    success: Array
    """[B] 1 where the environment reports it."""
    number: Array
    """[B] the place of each in its episode, from 1."""
    extras: Extras

    @classmethod
    def of(cls, goal: Array, number: Array, steps: Sequence[Step]) -> "Sample":
        """From steps, and the goals [B, G] and numbers [B] of their transitions in the same order."""
        rows = [(each.reached.achieved_goal, each.reward, each.terminated, each.success) for each in steps]
        kept = np.concatenate(
            [np.ones(len(each.reward), bool) if each.discarded is None else ~each.discarded for each in steps]
        )
        achieved, reward, terminated, success = (
            np.concatenate(each)[kept] for each in zip(*rows, strict=True)
        )
        extras = {
            name: np.concatenate([each.extras[name] for each in steps])[kept] for name in steps[0].extras
        }
        return cls(achieved, goal[kept], reward, terminated, success, number[kept], extras)


class Audit:
    """Counts the transitions that contradict the description of a task with goals, and corrects the task."""

    def __init__(self, description: Description) -> None:
        assert description.task
        self._description, self.corrections = description, corrections_of(description.task)
        self._task: Any = description.task
        self.counts: Counter[str] = Counter()
        self._unexplained_endings, self._survivors = Counter[int](), Counter[int]()
        """By their place in the episode: terminations that no goal explains, and steps without any."""
        self._ending_shortfalls: list[float] = []
        """Those of the first successes that ended an episode."""
        self._margin = 0.0
        """Rewards that differ by less are equal, which allows for environments that work in float32."""
        self._bonuses = {"successes": [np.inf, -np.inf], "failures": [np.inf, -np.inf]}
        """The least and the most that the bonus of such steps may have been."""

    def add(self, sample: Sample) -> None:
        description, task, noise = self._description, self._task, self._description.goal_noise
        achieved, goal, reward, terminated, success, number, extras = sample
        if not len(reward):
            return
        self._margin = max(self._margin, 1e-4 * float(np.abs(reward).max()))
        least, most = bonus_bounds(task, achieved, goal, extras, reward, noise)
        should_end = np.array(
            [task.terminated(each, goal, extras) for each in plausible_goals(achieved, goal, noise)]
        )
        unexplained, succeeded = terminated & ~should_end.any(0), success == 1
        if not description.success_key and description.tolerance:
            succeeded = distance(task.embed(achieved), task.embed(goal)) < description.tolerance
        is_early = number < description.spec.max_episode_steps
        marks = {
            "steps": np.ones(len(reward), bool),
            "differing": (least > self._margin) | (most < -self._margin),
            "should end": should_end.all(0),
            "went on": should_end.all(0) & ~terminated,
            "successes": succeeded,
            "failures": ~succeeded,
            "early endings": unexplained & is_early,
            "ended on success": unexplained & is_early & succeeded,
        }
        if task.reward_range and description.tolerance:
            marks["unrewarded successes"] = (success == 1) & (reward - least <= task.reward_range[0])
        self.counts.update({name: int(mark.sum()) for name, mark in marks.items()})
        for name, (low, high) in self._bonuses.items():
            self._bonuses[name] = [least[marks[name]].min(initial=low), most[marks[name]].max(initial=high)]
        self._survivors.update(number[~terminated].tolist())
        self._unexplained_endings.update(number[unexplained].tolist())
        if (won := terminated & succeeded).any() and len(self._ending_shortfalls) < BATCH:
            self._ending_shortfalls += task.shortfall(achieved, goal, extras)[won].tolist()
        self._correct()

    def complaints(self) -> dict[str, Verdict]:
        """What the transitions so far speak against, by topic."""
        return dict([*self._of_endings(), *self._of_rewards()])

    def _correct(self) -> None:
        corrections, complaints = self.corrections, self.complaints()
        if "time limit" in complaints:
            corrections.time_limit = max(self._unexplained_endings)
        elif self._survivors[corrections.time_limit or 0] >= FEWEST:
            # What ended every random episode at that step was a crash after all.
            corrections.time_limit = None
        if "went on" in complaints:
            corrections.ending_shortfall = -np.inf
        elif "ended" in complaints:
            # Not the greatest, which noise or a crash may have flattered.
            share = 0.5 if self._task.is_sparse else 0.95
            corrections.ending_shortfall = float(np.quantile(self._ending_shortfalls, share)) + self._margin
        corrections.fault = next((each.text for each in complaints.values() if each.level == "fault"), None)

    def _is_common(self, name: str, among: str, share: float) -> bool:
        return self.counts[name] >= max(FEWEST, share * self.counts[among])

    def _of_endings(self) -> Iterator[tuple[str, Verdict]]:
        endings = self._unexplained_endings
        longest = max([*endings, *self._survivors], default=0)
        is_clock = (
            longest == self._description.spec.max_episode_steps or 2 * endings[longest] > endings.total()
        )
        if longest > 1 and is_clock and endings[longest] >= max(FEWEST, 4 * self._survivors[longest]):
            text = (
                f"episodes always report terminated at step {longest}, so herl takes that for a time limit. "
                "Report one as truncated"
            )
            yield "time limit", Verdict("warning", text)
        if self._is_common("went on", "should end", 0.1):
            text = "episodes go on although their goals should end them, so herl now lets no goal end one"
            yield "went on", Verdict("warning", text)
        elif (
            self.corrections.ending_shortfall != -np.inf
            and self._is_common("ended on success", "successes", 0.1)
            and self._is_common("ended on success", "early endings", 0.5)
        ):
            text = "success ends episodes, which probing did not see, so herl now ends them at any goal"
            yield "ended", Verdict("warning", text)

    def _of_rewards(self) -> Iterator[tuple[str, Verdict]]:
        counts, margin, key = self.counts, self._margin, self._description.success_key
        (success_low, success_high), (failure_low, failure_high) = self._bonuses.values()
        is_apart = max(success_low - failure_high, failure_low - success_high) > 10 * margin
        if is_apart and counts["successes"] >= FEWEST and counts["failures"] >= 10 * FEWEST:
            text = (
                "step adds a part to compute_reward that follows success, so relabelled rewards are wrong. "
                "Move any bonus or scaling into compute_reward"
            )
            yield "success bonus", Verdict("fault", text)
        if self._is_common("differing", "steps", 0.005 if self._description.goal_noise else 0.0001):
            text = (
                f"stored and recomputed rewards differ in {counts['differing']} of {counts['steps']} steps. "
                "That is fine for a cost that no goal changes. Move any other part into compute_reward"
            )
            yield "bonus", Verdict("warning", text)
        # Some environments report success only in an episode's last step, so silence is no contradiction.
        if self._is_common("unrewarded successes", "successes", 0.02):
            text = (
                f"info['{key}'] reports success in {counts['unrewarded successes']} steps that got the least "
                "reward. Use one test of success for both"
            )
            yield "success", Verdict("warning", text)


class Audited(VectorEnvWrapper):
    """Audits and corrects the steps of training. It reports each complaint once, unless probing has."""

    def __init__(self, envs: VectorEnv, description: Description, report: Callable[[str], None]) -> None:
        super().__init__(envs)
        self._audit, self._report, self._known = Audit(description), report, description.verdicts
        self._reported = {"bonus"} if description.has_bonus else set()
        self._limit = self.spec.max_episode_steps if description.has_time_limit else 2**31
        self._pending: list[tuple[Array, Array, Step]] = []

    def reset(self, seeds: Sequence[int]) -> State:
        state = self.envs.reset(seeds)
        self._goal, self._number = state.desired_goal.copy(), np.zeros(self.num_envs, int)
        return state

    def receive(self) -> Step:
        step = self.envs.receive()
        number = (self._number + self.steps_per_action).clip(max=self._limit)
        self._pending.append((self._goal, number, step))
        self._goal = step.start.desired_goal.copy()
        self._number = number * ~(step.terminated | step.truncated)
        if len(self._pending) * self.num_envs >= BATCH:
            self._inspect()
        # An ending at the goal is not lost, since the task finds it again for each goal.
        is_late = step.terminated & (number == self._audit.corrections.time_limit)
        is_cut = step.truncated & ~step.terminated & (step.discarded != 1) & (step.success != 1)
        return replace(
            step,
            terminated=step.terminated & ~is_late,
            truncated=step.truncated | is_late,
            stranded=is_cut & (number < self._limit),
        )

    def finish(self) -> None:
        """Audit the last steps. A failure here must not hide the one that may have ended the run."""
        with suppress(HerlError):
            self._inspect()

    def _inspect(self) -> None:
        if not self._pending:
            return
        goals, numbers, steps = zip(*self._pending, strict=True)
        self._pending = []
        self._audit.add(Sample.of(np.concatenate(goals), np.concatenate(numbers), steps))
        for topic, verdict in self._audit.complaints().items():
            if topic not in self._reported and verdict not in self._known:
                self._report(f"{verdict.text}.")
            self._reported.add(topic)
