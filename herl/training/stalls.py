"""Noticing that a run has stalled, and withdrawing the recipe's guesses one by one."""

from collections import deque
from collections.abc import Collection, Sequence

import numpy as np

from herl.evaluation.diagnosis import explain_failures
from herl.evaluation.rollout import Score
from herl.runs.folder import update_record
from herl.runs.progress import Row
from herl.training.callbacks import Callback, Run

WINDOW, LEAST_GAIN = 8, 0.1
"""A run stalls if the later half of this many evaluations gains less than this on the earlier half."""
GUESSES = {
    "cloning": (0.0, "The script may fail on those goals too, so the actor stops imitating it"),
    "action_penalty": (0.2, "Those goals may need bolder actions, so these now cost less"),
}
"""The keys of the agent that can hold a policy back, each with the factor that a stall applies to it."""


def find_stalls(rows: Sequence[Row], target: float) -> list[int]:
    """The steps at which a curve stalled below the target. After each stall, the count begins anew."""
    stalls, recent = [], deque[float](maxlen=WINDOW)
    for row in rows:
        recent.append(row["eval_success"])
        earlier, later = np.reshape(recent, (2, -1)).mean(1) if len(recent) == WINDOW else (0, 1)
        if later < earlier + LEAST_GAIN and max(earlier, later) < target:
            stalls.append(int(row["env_steps"]))
            recent.clear()
    return stalls


class Stalls(Callback):
    """Acts on each stall. They follow from the curve alone, so a resumed run finds the same ones again.

    It changes only keys that the recipe has `chosen`, and counts only evaluations of the regular `episodes`.
    """

    def __init__(self, run: Run, chosen: Collection[str], target: float, episodes: int) -> None:
        self.agent, self.target, self.episodes = getattr(run.agent, "teacher", run.agent), target, episodes
        self.guesses = [key for key in GUESSES if f"agent.{key}" in chosen]
        self._scores, self._stalls = deque[Score](maxlen=WINDOW), list[dict[str, float]]()
        self._catch_up(run)

    def on_evaluation(self, run: Run, score: Score) -> None:
        self._scores.append(score)
        if run.status == "running" and (sentences := self._catch_up(run)):
            failures = explain_failures([outcome for each in self._scores for outcome in each.outcomes])
            print("\nThe run has stalled.", *failures[:-1], *sentences, sep="\n", flush=True)

    def _catch_up(self, run: Run) -> list[str]:
        rows, sentences = [row for row in run.progress if row["eval_episodes"] == self.episodes], []
        stalls = list(zip(find_stalls(rows, self.target), self.guesses, strict=False))
        for step, key in stalls[len(self._stalls) :]:
            factor, reason = GUESSES[key]
            setattr(self.agent, key, value := factor * getattr(self.agent, key))
            self._stalls.append({"env_steps": step, f"agent.{key}": value})
            sentences.append(f"{reason}: agent.{key}={value:g}")
            update_record(run.run_dir, stalls=self._stalls)
        return sentences
