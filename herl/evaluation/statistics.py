"""What is measured of each episode, in training and in evaluation alike, and means over episodes."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from herl.core import Array, State, Step

NORMAL_QUANTILE = 1.959964
"""95% of a normal distribution lies within this many standard deviations of its mean."""


class EpisodeStatistics:
    """Running totals [N] over the open episodes of N environments."""

    def __init__(self, count: int) -> None:
        self.totals: dict[str, Array] = defaultdict(partial(np.zeros, count))

    def add(self, state: State, step: Step) -> dict[int, dict[str, float]]:
        """Count a step. Returns the statistics of the episodes that it ended, by their environments."""
        totals = self.totals
        totals["return"] += step.reward
        totals["successes"] += step.success
        totals["travel"] += np.abs(step.reached.achieved_goal - state.achieved_goal).sum(-1)
        self._count_new_goals(state, step)
        for key, values in step.info.items():
            known = ~np.isnan(values)
            totals[f"sum/{key}"] += np.where(known, values, 0)
            totals[f"count/{key}"] += known
        (ended,) = (step.terminated | step.truncated).nonzero()
        if not len(ended):
            return {}
        columns = {name: values[ended].tolist() for name, values in self._columns(step).items()}
        for values in totals.values():
            values[ended] = 0
        return {int(env): {name: columns[name][row] for name in columns} for row, env in enumerate(ended)}

    def _count_new_goals(self, state: State, step: Step) -> None:
        """Tell a goal that is replaced because it was reached from one that moves or jumps by itself."""
        totals, is_there = self.totals, step.success == 1
        changed = step.reached.desired_goal != state.desired_goal
        if changed.any():
            # An environment may show the new goal with the success, or a step later.
            was_reached = is_there | (totals["steps_at_goal"] > 0)
            renewed = changed.any(-1) & was_reached
            totals["renewals"] += renewed
            totals["renewals_on_arrival"] += renewed & (totals["steps_at_goal"] <= 1)
            totals["goal_jumps"] += changed.any(-1) & ~was_reached
        totals["steps_at_goal"] = (totals["steps_at_goal"] + 1) * is_there

    def _columns(self, step: Step) -> dict[str, Array]:
        """The statistics [N] of the episodes as if they all ended now, with NaN for what is unknown."""
        totals, (_, achieved, desired) = self.totals, step.reached
        # Where reaching a goal brings the next, an episode that reached any and did not crash is a success.
        # One renewal after a wait at the goal proves nothing, as it could be a jump at a set time.
        renews_goals = (totals["renewals_on_arrival"] > 0) | (totals["renewals"] > 1)
        success = np.maximum(step.success, renews_goals & (totals["goal_jumps"] == 0) & ~step.terminated)
        columns = {"success": success, "ever_success": np.sign(totals["successes"])}
        columns["return"] = totals["return"]
        if achieved.size:
            # It is compared with the distance left, so that neither units nor a settling object matter.
            columns["goal_moved"] = totals["travel"] > 0.01 * np.abs(desired - achieved).sum(-1)
        for key in [name.removeprefix("sum/") for name in totals if name.startswith("sum/")]:
            count = totals[f"count/{key}"]
            columns[f"info/{key}"] = totals[f"sum/{key}"] / np.where(count, count, np.nan)
        return columns | {f"final_info/{key}": values for key, values in step.info.items()}


def means(episodes: Sequence[dict[str, float]]) -> dict[str, float]:
    """The mean of each statistic over the episodes that have it."""
    known = defaultdict(list)
    for episode in episodes:
        for name, value in episode.items():
            if not math.isnan(value):
                known[name].append(value)
    return {name: float(np.mean(values)) for name, values in known.items()}


def wilson_interval(rate: float, count: int, quantile: float = NORMAL_QUANTILE) -> tuple[float, float]:
    """The confidence interval of a rate over `count` trials (Wilson 1927). It keeps a width at 0 and at 1."""
    prior = quantile**2 / count
    centre = (rate + prior / 2) / (1 + prior)
    radius = math.sqrt(prior * rate * (1 - rate) + prior**2 / 4) / (1 + prior)
    return max(0.0, min(rate, centre - radius)), min(1.0, max(rate, centre + radius))
