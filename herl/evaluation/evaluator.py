"""Evaluation during training, and the decision that a task is solved."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from herl.agents.policy import Policy
from herl.core.seeds import episode_seeds
from herl.core.types import GoalTask, StateDict, VectorEnv
from herl.evaluation.confirmation import Confirmation
from herl.evaluation.rollout import Score, score
from herl.evaluation.summary import wilson_interval

ONE_SIDED_95 = 1.645
MOST_TO_CONFIRM = 1000
"""A confirmation fails if it is still open after these episodes."""
UNSCORED = Score(np.empty(0), np.empty(0), np.empty(0), np.empty(0))


@dataclass
class Evaluator:
    """Scores the policy on episodes that training never sees.

    Attributes:
        envs: They behave exactly as the stock environment does. Without any, a score has no episodes.
        target: The success rate that solves the task, if any does.
        confirmations: How many the run has made.
    """

    policy: Policy
    envs: VectorEnv | None
    task: GoalTask | None
    seed: int
    target: float | None
    every: int
    episodes: int
    final_episodes: int
    confirmations: int = 0

    def is_due(self, before: int, after: int) -> bool:
        """Whether an evaluation falls between these two environment steps."""
        return after // self.every > before // self.every

    def evaluate(self, env_steps: int, last: bool) -> tuple[Score, bool]:
        """The score at this step, and whether the policy is confirmed to reach the target.

        The episodes of a confirmation were picked for their outcome, so they are never part of a score.
        A score that ends the run, as the `last` one or by a confirmation, has `final_episodes`.
        """
        if self.envs is None:
            return UNSCORED, False
        if last:
            result = self.score_in_full(self.policy, env_steps)
        else:
            result = self._score(self.policy, self.episodes, str(env_steps))
        if self.target is None or not _may_reach(result, self.target):
            return result, False
        test = Confirmation(self.target, self.confirmations)
        tried = self._score(self.policy, MOST_TO_CONFIRM, f"{env_steps} to confirm", test.is_decided)
        solved = test.passes(int((tried.success == 1).sum()), tried.episodes)
        if solved and not last:
            result = self.score_in_full(self.policy, env_steps)
        # Only now, since an evaluation that a signal cuts short is played again.
        self.confirmations += 1
        return result, solved

    def score_in_full(self, policy: Policy, env_steps: int) -> Score:
        """Score the policy of that step on episodes that no decision has seen."""
        return self._score(policy, self.final_episodes, f"{env_steps} in full")

    def _score(
        self, policy: Policy, episodes: int, draw: str, is_enough: Callable[[int, int], bool] | None = None
    ) -> Score:
        if self.envs is None:
            return UNSCORED
        seeds = episode_seeds(self.seed, "evaluation", episodes, draw)
        return score(policy, self.envs, self.task, seeds, is_enough)

    def state_dict(self) -> StateDict:
        return {"confirmations": self.confirmations}

    def load_state_dict(self, state: StateDict) -> None:
        self.confirmations = state["confirmations"]


def _may_reach(result: Score, target: float) -> bool:
    """Nearly every policy that could be confirmed gets the chance.

    If only lucky scores led to the end of a run, those that stay on its curve would be the unlucky ones.
    """
    rate = result.success_rate
    return not math.isnan(rate) and wilson_interval(rate, result.episodes, ONE_SIDED_95)[1] >= target
