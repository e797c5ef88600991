"""Scoring the deterministic policy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from herl import geometry
from herl.agents.policy import Policy
from herl.core.seeds import episode_seeds
from herl.core.types import Array, GoalTask, VectorEnv
from herl.errors import require


@dataclass(frozen=True)
class Score:
    """One number for each episode. Success is NaN where the environment does not report it."""

    success: Array
    """At the last step."""
    ever_success: Array
    """At any step."""
    returns: Array
    distance: Array
    """Between the achieved and the desired goal at the last step; NaN without goals."""

    @property
    def episodes(self) -> int:
        return len(self.success)

    @property
    def success_rate(self) -> float:
        return float(self.success.mean())


def score(
    policy: Policy, envs: VectorEnv, task: GoalTask | None, seeds: Sequence[int], failures: float = math.inf
) -> Score:
    """Play one episode for each seed, or stop once more than so many `failures` have been seen."""
    waves, failed = [], 0.0
    for first in range(0, len(seeds), envs.num_envs):
        waves.append(_play(policy, envs, task, seeds[first : first + envs.num_envs]))
        failed += np.sum(waves[-1][0] == 0)
        if failed > failures:
            break
    return Score(*np.concatenate(waves, axis=1))


def _play(policy: Policy, envs: VectorEnv, task: GoalTask | None, seeds: Sequence[int]) -> Array:
    """[4, len(seeds)] the fields of a Score. Only first episodes count, so short ones gain no weight."""
    state = envs.reset([*seeds, *[seeds[-1]] * (envs.num_envs - len(seeds))])
    policy.reset()
    outcome = np.full((4, envs.num_envs), np.nan)
    success, ever_success, returns, distance = outcome
    returns[:] = 0
    playing = np.arange(envs.num_envs) < len(seeds)
    while playing.any():
        envs.send(policy.act(state))
        step = envs.receive()
        state = step.start
        success[playing] = step.success[playing]
        ever_success[playing] = np.fmax(ever_success, step.success)[playing]
        returns[playing] += step.reward[playing]
        ended = playing & (step.terminated | step.truncated)
        if task and ended.any():
            ends = (task.embed(goals) for goals in step.reached[1:])
            distance[ended] = geometry.distance(*ends)[ended]
        playing &= ~ended
    return outcome[:, : len(seeds)]


class Evaluator:
    """Scores the policy during training, on episodes that training never sees.

    Args:
        quick_envs: For the periodic evaluation. They behave exactly as the stock environment does.
        stock_envs: For the evaluation that ends a run.
        every: Environment steps between evaluations.
        episodes: Episodes in a periodic evaluation.
        final_episodes: Episodes in the evaluation that ends a run, whether by success or by its budget.
    """

    def __init__(
        self,
        policy: Policy,
        quick_envs: VectorEnv,
        stock_envs: VectorEnv,
        task: GoalTask | None,
        seed: int,
        every: int = 5000,
        episodes: int = 20,
        final_episodes: int = 100,
    ) -> None:
        for name, value in {"every": every, "episodes": episodes, "final_episodes": final_episodes}.items():
            require(value > 0, f"evaluation.{name} must be at least 1.")
        self.policy, self.quick_envs, self.stock_envs, self.task = policy, quick_envs, stock_envs, task
        self.seed, self.every, self.episodes, self.final_episodes = seed, every, episodes, final_episodes

    def evaluate(self, steps: int, target: float | None, last: bool) -> tuple[Score, bool]:
        """The score after so many steps, and whether the stock environment confirms the target."""
        seeds = episode_seeds(self.seed, "evaluation", self.episodes + self.final_episodes, str(steps))
        failures = math.inf
        if not last:
            result = score(self.policy, self.quick_envs, self.task, seeds[: self.episodes])
            if target is None or not result.success_rate >= target:
                return result, False
            failures = (1 - target) * self.final_episodes + 1e-9
        result = score(self.policy, self.stock_envs, self.task, seeds[self.episodes :], failures)
        confirmed = target is not None and result.episodes == self.final_episodes
        return result, confirmed and result.success_rate >= (target or 0)
