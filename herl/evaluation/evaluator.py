"""Evaluation during training, and the sequential test that decides whether a task is solved."""

import math
from dataclasses import dataclass

import numpy as np

from herl.agents import Policy
from herl.core import GoalTask, SavesAttributes, VectorEnv, episode_seeds
from herl.evaluation.rollout import Rule, Score, score
from herl.evaluation.statistics import wilson_interval

MARGIN = 0.05
ERROR_RATE = 0.05
"""The chance that a whole run confirms any policy that is `MARGIN` or more below the target."""
MOST_TO_CONFIRM = 1000
"""A confirmation fails if it is still undecided after this many episodes."""
ONE_SIDED_95 = 1.645


@dataclass(frozen=True)
class Confirmation:
    """Tests the success rates from `target` up against a rate that is `MARGIN` below it (Robbins 1970).

    For a policy that weak, the likelihood ratio ever reaches 1 / p with a chance of at most p, however often
    it is looked at (Ville's inequality).
    """

    target: float
    earlier: int = 0
    """How many confirmations the run has made before."""

    @property
    def error_rate(self) -> float:
        """This confirmation's share of `ERROR_RATE`: 1/5, 2/15, 2/21 and so on. The shares add up to 1."""
        return ERROR_RATE * 4 / ((self.earlier + 4) * (self.earlier + 5))

    def passes(self, successes: int, episodes: int) -> bool:
        if successes / episodes < self.target:
            return False
        weak = self.target - MARGIN
        if weak <= 0:
            return True
        rates = np.linspace(self.target, 1, 11).clip(max=1 - 1e-9)
        failures = episodes - successes
        log_ratios = successes * np.log(rates / weak) + failures * np.log((1 - rates) / (1 - weak))
        return bool(np.exp(log_ratios).mean() * self.error_rate >= 1)

    def is_decided(self, successes: int, episodes: int) -> bool:
        """It fails once it is more than one success short. It might yet pass, but training on is cheaper."""
        fails = (successes + 1) / episodes < self.target or (self.target == 1 and successes < episodes)
        return fails or self.passes(successes, episodes)


@dataclass
class Evaluator(SavesAttributes):
    """Scores the policy on episodes that training never sees."""

    policy: Policy
    envs: VectorEnv | None
    """None if the run has no environment. Every score then has 0 episodes."""
    task: GoalTask | None
    seed: int
    target: float | None
    """The success rate that solves the task, if any does."""
    every: int
    episodes: int
    final_episodes: int
    confirmations: int = 0
    saved = ("confirmations",)

    def is_due(self, before: int, after: int) -> bool:
        """Whether an evaluation falls between these two steps."""
        return after // self.every > before // self.every

    def evaluate(self, env_steps: int, last: bool) -> tuple[Score, bool]:
        """The score at this step, and whether the policy is confirmed to reach the target.

        The episodes of a confirmation were picked for their outcome, so they are never part of a score.
        A score that ends the run, as the `last` one or by a confirmation, has `final_episodes`.
        """
        if last:
            result = self.score_in_full(self.policy, env_steps)
        else:
            result = self._score(self.policy, self.episodes, str(env_steps))
        if self.target is None or math.isnan(result.success_rate):
            return result, False
        # Nearly every policy that could be confirmed gets the chance. If only lucky scores could end a run,
        # the scores that stay on its curve would be the unlucky ones.
        if wilson_interval(result.success_rate, result.episodes, ONE_SIDED_95)[1] < self.target:
            return result, False
        test = Confirmation(self.target, self.confirmations)
        tried = self._score(self.policy, MOST_TO_CONFIRM, f"{env_steps} to confirm", test.is_decided)
        solved = test.passes(int((tried.success == 1).sum()), tried.episodes)
        if solved and not last:
            result = self.score_in_full(self.policy, env_steps)
        # It is counted last, because an evaluation that a signal cuts short is played again.
        self.confirmations += 1
        return result, solved

    def score_in_full(self, policy: Policy, env_steps: int) -> Score:
        """Score the policy of that step on episodes that no decision has depended on."""
        return self._score(policy, self.final_episodes, f"{env_steps} in full")

    def _score(self, policy: Policy, episodes: int, draw: str, is_enough: Rule = None) -> Score:
        if self.envs is None:
            return Score(np.empty(0), np.empty(0), np.empty(0), np.empty(0))
        seeds = episode_seeds(self.seed, "evaluation", episodes, draw)
        return score(policy, self.envs, self.task, seeds, is_enough)
