"""How far back each batch may reach."""

import numpy as np

from herl.core.types import Array, Episode, StateDict
from herl.errors import require
from herl.replay.stage import Stage


class Window(Stage):
    """Every stored transition. Subclasses override `starts`."""

    def starts(self, updates: Array) -> Array:
        """[K] the oldest id that each of the batches with these running numbers [K] may use."""
        return np.array([self.store.start] * len(updates))


class RecentWindow(Window):
    """Emphasizing recent experience (Wang and Ross 2019).

    Batch k of each `period` draws from the newest max(N * eta^(1000 k / period), min_rows) of N transitions.
    If `adaptive`, eta holds while returns rise as steeply as they ever have and tends to 1 as they stall.
    The rise is the gap between running means over `horizon` episodes and over twice as many.
    """

    def __init__(
        self,
        eta: float = 0.996,
        min_rows: int = 5000,
        period: int = 50,
        adaptive: bool = False,
        horizon: int = 100,
    ) -> None:
        require(0 < eta <= 1, f"The window's eta must be in (0, 1], not {eta}.")
        require(
            min(min_rows, period, horizon) >= 1, "The window's min_rows, period and horizon must be >= 1."
        )
        self.eta, self.min_rows, self.period = eta, min_rows, period
        self.adaptive, self.horizon = adaptive, horizon

    def clear(self) -> None:
        self._episodes = 0
        self._recent = self._earlier = self._steepest = 0.0

    def added(self, ids: Array, episode: Episode) -> None:
        total = float(episode.reward.sum())
        self._episodes += 1
        self._recent += (total - self._recent) / min(self._episodes, self.horizon)
        self._earlier += (total - self._earlier) / min(self._episodes, 2 * self.horizon)
        self._steepest = max(self._steepest, self._recent - self._earlier)

    def starts(self, updates: Array) -> Array:
        eta = self.eta
        if self.adaptive and self._episodes > self.horizon:
            rise = self._recent - self._earlier
            eta = 1 - (1 - eta) * rise / self._steepest if rise > 0 else 1.0
        self.averages.record("replay/eta", eta)
        sizes = len(self.store) * eta ** (1000 * (updates % self.period + 1) / self.period)
        return self.store.stop - np.maximum(sizes.astype(np.int64), min(self.min_rows, len(self.store)))

    def state_dict(self) -> StateDict:
        return {"trend": [self._episodes, self._recent, self._earlier, self._steepest]}

    def load_state_dict(self, state: StateDict) -> None:
        self._episodes, self._recent, self._earlier, self._steepest = state["trend"]
