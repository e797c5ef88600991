"""The sequential test that decides whether a policy has reached a success rate."""

from dataclasses import dataclass

import numpy as np

MARGIN = 0.05
ERROR_RATE = 0.05
"""The chance that a whole run confirms any policy that is `MARGIN` or more below the target."""


@dataclass(frozen=True)
class Confirmation:
    """Compares the success rates from `target` up with one that is `MARGIN` below it (Robbins 1970).

    For a policy that weak, the likelihood ratio ever reaches 1 / p with a chance of at most p, however often
    it is looked at (Ville's inequality).

    Attributes:
        earlier: How many confirmations the run has made before.
    """

    target: float
    earlier: int = 0

    @property
    def error_rate(self) -> float:
        """This one's share: 1/5, 2/15, 2/21 and so on of `ERROR_RATE`. All the shares add up to 1."""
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

    def fails(self, successes: int, episodes: int) -> bool:
        """More than one success short. The policy might yet pass, but training on is cheaper than waiting."""
        return (successes + 1) / episodes < self.target or (self.target == 1 and successes < episodes)

    def is_decided(self, successes: int, episodes: int) -> bool:
        return self.fails(successes, episodes) or self.passes(successes, episodes)
