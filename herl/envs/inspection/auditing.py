"""Testing what probing concluded against real transitions: after probing, in `check`, and in training."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from herl.core import Array, HerlError, State, Step, VectorEnv
from herl.envs.description import Description, Verdict
from herl.envs.inspection.playing import Play
from herl.envs.vector import VectorEnvWrapper
from herl.geometry import distance
from herl.tasks.corrections import bonus_bounds, corrections_of, plausible_goals

FEWEST = 3
"""Fewer contradictions than this may be due to rounding at the tolerance, or to chance."""
BATCH = 2048


class Audit:
    """Counts the transitions that contradict the description of a task with goals, and corrects the task."""

    def __init__(self, description: Description) -> None:
        self._description, self.corrections = description, corrections_of(description.task)
        self._task: Any = description.task
        self.counts: Counter[str] = Counter()
        self._unexplained_endings, self._survivors = Counter[int](), Counter[int]()
        """By the step's number: terminations that no goal explains, and steps that did not terminate."""
        self._ending_shortfalls: list[float] = []
        """The shortfalls of the first successes that ended an episode."""
        self._margin = 0.0
        """Rewards that differ by less are equal, which allows for environments that work in float32."""
        self._bonuses = {"successes": [np.inf, -np.inf], "failures": [np.inf, -np.inf]}
        """The least and the most that `step` may have added to `compute_reward` in such steps."""

    def add(self, play: Play) -> None:
        description, task, noise = self._description, self._task, self._description.goal_noise
        if not len(play := play[~play.discarded]):
            return
        achieved, goal, extras = play.after.achieved_goal, play.before.desired_goal, play.extras
        self._margin = max(self._margin, 1e-4 * float(np.abs(play.reward).max()))
        least, most = bonus_bounds(task, achieved, goal, extras, play.reward, noise)
        places = plausible_goals(achieved, goal, noise)
        endings = np.array([task.terminated(each, goal, extras) for each in places])
        unexplained, succeeded = play.terminated & ~endings.any(0), play.success
        if not description.success_key and description.tolerance:
            succeeded = distance(task.embed(achieved), task.embed(goal)) < description.tolerance
        ended_early = unexplained & (play.number < description.spec.max_episode_steps)
        marks = {
            "steps": np.ones(len(play), bool),
            "differing": (least > self._margin) | (most < -self._margin),
            "should end": endings.all(0),
            "went on": endings.all(0) & ~play.terminated,
            "successes": succeeded,
            "failures": ~succeeded,
            "early endings": ended_early,
            "ended on success": ended_early & succeeded,
        }
        if task.reward_range and description.tolerance:
            marks["unrewarded successes"] = play.success & (play.reward - least <= task.reward_range[0])
        self.counts.update({name: int(mark.sum()) for name, mark in marks.items()})
        for name, (low, high) in self._bonuses.items():
            self._bonuses[name] = [least[marks[name]].min(initial=low), most[marks[name]].max(initial=high)]
        self._survivors.update(play.number[~play.terminated].tolist())
        self._unexplained_endings.update(play.number[unexplained].tolist())
        if (won := play.terminated & succeeded).any() and len(self._ending_shortfalls) < BATCH:
            self._ending_shortfalls += task.shortfall(achieved, goal, extras)[won].tolist()
        self._correct()

    def complaints(self) -> dict[str, Verdict]:
        """The contradictions that the transitions so far show, by topic."""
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
            # The greatest shortfall may be an outlier that is due to noise or a crash.
            share = 0.5 if self._task.is_sparse else 0.95
            corrections.ending_shortfall = float(np.quantile(self._ending_shortfalls, share)) + self._margin
        corrections.fault = next((each.text for each in complaints.values() if each.level == "fault"), None)

    def _is_common(self, name: str, among: str, share: float) -> bool:
        return self.counts[name] >= max(FEWEST, share * self.counts[among])

    def _of_endings(self) -> Iterator[tuple[str, Verdict]]:
        endings, limit = self._unexplained_endings, self._description.spec.max_episode_steps
        longest = max([*endings, *self._survivors], default=0)
        is_clock = longest == limit or 2 * endings[longest] > endings.total()
        if longest > 1 and is_clock and endings[longest] >= max(FEWEST, 4 * self._survivors[longest]):
            text = f"episodes always report terminated at step {longest}, so herl takes that for a time limit"
            yield "time limit", Verdict("warning", f"{text}. Report a time limit as truncated")
        if self._is_common("went on", "should end", 0.1):
            text = "episodes go on after success, so herl no longer treats a reached goal as terminal"
            yield "went on", Verdict("warning", text)
        elif (
            self.corrections.ending_shortfall != -np.inf
            and self._is_common("ended on success", "successes", 0.1)
            and self._is_common("ended on success", "early endings", 0.5)
        ):
            text = "success ends episodes, which probing missed. herl now treats a reached goal as terminal"
            yield "ended", Verdict("warning", text)

    def _of_rewards(self) -> Iterator[tuple[str, Verdict]]:
        counts, margin, key = self.counts, self._margin, self._description.success_key
        (success_low, success_high), (failure_low, failure_high) = self._bonuses.values()
        is_apart = max(success_low - failure_high, failure_low - success_high) > 10 * margin
        if is_apart and counts["successes"] >= FEWEST and counts["failures"] >= 10 * FEWEST:
            text = "step adds a part to compute_reward that follows success, so relabelled rewards are wrong"
            yield "success bonus", Verdict("fault", f"{text}. Move any bonus or scaling into compute_reward")
        if self._is_common("differing", "steps", 0.005 if self._description.goal_noise else 0.0001):
            text = f"stored and recomputed rewards differ in {counts['differing']} of {counts['steps']} steps"
            fix = "That is fine for a goal-independent cost. Move any other part into compute_reward"
            yield "bonus", Verdict("warning", f"{text}. {fix}")
        # Some environments report success only in an episode's last step, so a missing report proves nothing.
        if self._is_common("unrewarded successes", "successes", 0.02):
            text = f"info['{key}'] reports success in {counts['unrewarded successes']} steps that got the"
            yield "success", Verdict("warning", f"{text} least reward. Use the same test of success for both")


class Audited(VectorEnvWrapper):
    """Audits and corrects the steps of training, and reports each complaint that probing did not make."""

    def __init__(self, envs: VectorEnv, description: Description, report: Callable[[str], None]) -> None:
        super().__init__(envs)
        self._audit, self._report, self._known = Audit(description), report, description.verdicts
        self._reported = {"bonus"} if description.has_bonus else set()
        self._limit = self.spec.max_episode_steps if description.has_time_limit else 2**31
        self._pending: list[tuple[Array, Array, Array, Step]] = []

    def reset(self, seeds: Sequence[int]) -> State:
        state = self.envs.reset(seeds)
        self._goal, self._number = state.desired_goal.copy(), np.zeros(self.num_envs, int)
        return state

    def receive(self) -> Step:
        step = self.envs.receive()
        number = (self._number + self.steps_per_action).clip(max=self._limit)
        self._pending.append((self._goal, step.reached.achieved_goal, number, step))
        self._goal = step.start.desired_goal.copy()
        self._number = np.where(step.terminated | step.truncated, 0, number)
        if self._number.max() >= self._limit:
            # An episode outlasts what probing took for the time limit, so that was an early truncation.
            self._limit += self.steps_per_action
        if len(self._pending) * self.num_envs >= BATCH:
            self._inspect()
        # This loses no ending at the goal, because the task recomputes those for each goal.
        is_late = step.terminated & (number == self._audit.corrections.time_limit)
        is_cut = step.truncated & ~step.terminated & (step.discarded != 1) & (step.success != 1)
        terminated, truncated = step.terminated & ~is_late, step.truncated | is_late
        stranded = is_cut & (number < self._limit)
        return replace(step, terminated=terminated, truncated=truncated, stranded=stranded)

    def finish(self) -> None:
        """Audit the last steps. A failure here must not hide the one that may have ended the run."""
        with suppress(HerlError):
            self._inspect()

    def _inspect(self) -> None:
        if not self._pending:
            return
        *columns, steps = zip(*self._pending, strict=True)
        self._pending = []
        goal, achieved, number = map(np.concatenate, columns)
        # The audit reads only the goals, and observations may be large images.
        omitted = np.empty((len(number), 0))
        before, after = State(omitted, omitted, goal), State(omitted, achieved, omitted)
        self._audit.add(Play.of(before, omitted, after, number, steps))
        for topic, verdict in self._audit.complaints().items():
            if topic not in self._reported and verdict not in self._known:
                self._report(f"{verdict.text}.")
            self._reported.add(topic)
