"""The known signs of a run that will not learn."""

from collections.abc import Iterator

from herl.core.notice import warn
from herl.evaluation.rollout import Score
from herl.training.callbacks import Callback, Run

PATIENCE = 1000
"""Updates before anything is judged."""
STILL = (
    "the achieved goal has not moved in any episode, so hindsight has nothing to learn from. "
    "Check that the environment updates achieved_goal, and that random actions can move it."
)
ALL_REWARDED = (
    "nearly all sampled transitions are rewarded, so actions make no difference. The achieved goal moves "
    "too little for the task's tolerance: try sampler=moving goals=mixed."
)
NONE_REWARDED = (
    "no relabelled transition is rewarded. Check with `herl check` that compute_reward rewards an "
    "achieved goal that equals the desired one."
)
IMPOSSIBLE_VALUES = (
    "the mean Q-value is outside the possible returns [{low:.3g}, {high:.3g}]. Keep agent.clip_targets on, "
    "and lower agent.learning_rate or agent.tau."
)


class Watchdog(Callback):
    """Turns a run's metrics into warnings, each given once."""

    def __init__(self, value_range: tuple[float, float] | None, relabelling: bool) -> None:
        self.value_range, self.relabelling = value_range, relabelling
        self._ever_moved = False
        self._given: set[str] = set()

    def on_evaluation(self, run: Run, score: Score) -> None:
        for warning in self.inspect(run.updates, run.metrics):
            warn(warning)

    def inspect(self, updates: int, metrics: dict[str, float]) -> list[str]:
        self._ever_moved |= metrics.get("train/goal_moved_share", 0) > 0
        fresh = [sign for sign in self._signs(metrics) if updates >= PATIENCE and sign not in self._given]
        self._given.update(fresh)
        return fresh

    def _signs(self, metrics: dict[str, float]) -> Iterator[str]:
        if "train/goal_moved_share" in metrics and not self._ever_moved:
            yield STILL
        if self.relabelling and metrics.get("eval/success_rate", 0) < 0.5:
            rewarded = metrics.get("replay/rewarded_share", 0.5)
            if rewarded > 0.98:
                yield ALL_REWARDED
            elif rewarded < 0.001:
                yield NONE_REWARDED
        if self.value_range and "value/q" in metrics:
            low, high = self.value_range
            margin = 0.2 * (high - low)
            if not low - margin <= metrics["value/q"] <= high + margin:
                yield IMPOSSIBLE_VALUES.format(low=low, high=high)
