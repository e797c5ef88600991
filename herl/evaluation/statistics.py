"""What is measured of each episode, in training and in evaluation alike."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from herl.core.types import Array, State, Step


class EpisodeStatistics:
    """Running totals over the open episodes of N environments."""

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
            known = values == values
            totals[f"sum/{key}"] += np.where(known, values, 0)
            totals[f"count/{key}"] += known
        (ended,) = (step.terminated | step.truncated).nonzero()
        if not len(ended):
            return {}
        columns = {name: values[ended].tolist() for name, values in self._columns(step).items()}
        for values in totals.values():
            values[ended] = 0
        return {
            env: {name: values[row] for name, values in columns.items()}
            for row, env in enumerate(ended.tolist())
        }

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

    def _success(self, step: Step) -> Array:
        """[N] at the last step or, where reaching a goal brings the next, at any step before a time limit."""
        totals = self.totals
        # One change after a wait at the goal could be a jump at a set time.
        earns_goals = (totals["renewals_on_arrival"] > 0) | (totals["renewals"] > 1)
        return np.maximum(step.success, earns_goals & (totals["goal_jumps"] == 0) & ~step.terminated)

    def _columns(self, step: Step) -> dict[str, Array]:
        """[N] each, with NaN for what is unknown."""
        totals, (_, achieved, desired) = self.totals, step.reached
        columns = {"success": self._success(step), "ever_success": np.sign(totals["successes"])}
        columns["return"] = totals["return"]
        if achieved.size:
            # Measured against the way left to go, so that units and a settling object do not count.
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
            if value == value:
                known[name].append(value)
    return {name: float(np.mean(values)) for name, values in known.items()}
