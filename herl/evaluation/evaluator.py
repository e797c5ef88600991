"""Evaluation during training, and the decision that a task is solved."""

import math
from dataclasses import dataclass

from herl.agents.policy import Policy
from herl.core.seeds import episode_seeds
from herl.core.types import GoalTask, VectorEnv
from herl.evaluation.rollout import Score, score


@dataclass
class Evaluator:
    """Scores the policy on episodes that training never sees.

    Attributes:
        quick_envs: For the periodic evaluation. They behave exactly as the stock environment does.
        stock_envs: For the evaluation that ends a run.
        target: The success rate that solves the task, if any does.
    """

    policy: Policy
    quick_envs: VectorEnv
    stock_envs: VectorEnv
    task: GoalTask | None
    seed: int
    target: float | None
    every: int
    episodes: int
    final_episodes: int

    def is_due(self, before: int, after: int) -> bool:
        """Whether an evaluation falls between these two environment steps."""
        return after // self.every > before // self.every

    def evaluate(self, env_steps: int, last: bool) -> tuple[Score, bool]:
        """The score at this step, and whether a full evaluation confirms the target."""
        seeds = episode_seeds(self.seed, "evaluation", self.episodes + self.final_episodes, str(env_steps))
        failures, target = math.inf, self.target
        if not last:
            result = score(self.policy, self.quick_envs, self.task, seeds[: self.episodes])
            if target is None or not result.success_rate >= target:
                return result, False
            failures = (1 - target) * self.final_episodes + 1e-9
        result = score(self.policy, self.stock_envs, self.task, seeds[self.episodes :], failures)
        is_full = result.episodes == self.final_episodes
        return result, target is not None and is_full and result.success_rate >= target

    def rescore(self, policy: Policy, env_steps: int) -> Score:
        """A full evaluation of the policy of an earlier step, on episodes that it has not played."""
        seeds = episode_seeds(self.seed, "evaluation", self.final_episodes, f"{env_steps} again")
        return score(policy, self.quick_envs, self.task, seeds)
