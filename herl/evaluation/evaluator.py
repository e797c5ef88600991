"""Evaluation during training, and the decision that a task is solved."""

from dataclasses import dataclass

import numpy as np

from herl.agents.policy import Policy
from herl.core.seeds import episode_seeds
from herl.core.types import GoalTask, VectorEnv
from herl.evaluation.rollout import Score, score
from herl.evaluation.summary import wilson_interval

ONE_SIDED_99 = 2.326
"""A confirmation looks at its results after every few episodes, so its bound is stricter than the usual."""
FEWEST_TO_CONFIRM = 20
"""Fewer episodes could prove a low target, but would make a poor figure for the run's success."""
UNSCORED = Score(np.empty(0), np.empty(0), np.empty(0), np.empty(0))


@dataclass
class Evaluator:
    """Scores the policy on episodes that training never sees.

    Attributes:
        envs: They behave exactly as the stock environment does. Without any, a score has no episodes.
        target: The success rate that solves the task, if any does.
    """

    policy: Policy
    envs: VectorEnv | None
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
        """The score at this step, and whether it confirms the target.

        A small evaluation that reaches the target is followed by a confirmation on fresh episodes, which
        ends as soon as its verdict is clear. The evaluation that ends a run anyway is played in full.
        """
        if self.envs is None:
            return UNSCORED, False
        seeds = episode_seeds(self.seed, "evaluation", self.episodes + self.final_episodes, str(env_steps))
        if last:
            result = score(self.policy, self.envs, self.task, seeds[self.episodes :])
        else:
            result = score(self.policy, self.envs, self.task, seeds[: self.episodes])
            if self.target is None or not result.success_rate >= self.target:
                return result, False
            result = score(self.policy, self.envs, self.task, seeds[self.episodes :], self._is_clear)
        return result, self.target is not None and result.success_rate >= self.target

    def rescore(self, policy: Policy, env_steps: int) -> Score:
        """A full evaluation of the policy of an earlier step, on episodes that it has not played."""
        seeds = episode_seeds(self.seed, "evaluation", self.final_episodes, f"{env_steps} again")
        return UNSCORED if self.envs is None else score(policy, self.envs, self.task, seeds)

    def _is_clear(self, successes: int, episodes: int) -> bool:
        """Whether a confirmation can end here. Its success rate is then on the side of its verdict.

        It passes once the lower confidence bound of its rate is as high as that of a full confirmation that
        just meets the target. It fails once it is more than one success short, as that only delays the end.
        """
        assert self.target is not None
        bound = wilson_interval(successes / episodes, episodes, ONE_SIDED_99)[0]
        needed = wilson_interval(self.target, self.final_episodes, ONE_SIDED_99)[0]
        if successes / episodes >= self.target:
            return bound >= needed and episodes >= FEWEST_TO_CONFIRM
        is_out_of_reach = (successes + self.final_episodes - episodes) / self.final_episodes < self.target
        return is_out_of_reach or (successes + 1) / episodes < self.target
