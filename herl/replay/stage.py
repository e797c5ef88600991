"""What every stage of the replay has in common."""

import numpy as np

from herl.core.types import Array, Episode, GoalTask, StateDict
from herl.replay.store import Store


class Averages:
    """Metrics, averaged between one report and the next."""

    def __init__(self) -> None:
        self.totals: dict[str, tuple[float, int]] = {}

    def record(self, name: str, value: float) -> None:
        total, count = self.totals.get(name, (0.0, 0))
        self.totals[name] = (total + float(value), count + 1)

    def report(self) -> dict[str, float]:
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items()}


class Stage:
    """A part of one buffer. A subclass overrides only the events that it cares about."""

    needs_task = False
    """Whether the stage makes no sense without goals."""
    store: Store
    task: GoalTask
    averages: Averages

    def attach(self, store: Store, task: GoalTask, averages: Averages) -> None:
        """Called once, by the buffer that the stage is given to."""
        self.store, self.task, self.averages = store, task, averages
        self.clear()

    def clear(self) -> None:
        """Start afresh: the stage has just been attached, or the buffer emptied."""

    def check(self, episode: Episode) -> None:
        """Raise `InputError` to refuse an episode before anything has changed."""

    def added(self, ids: Array, episode: Episode) -> None:
        """The episode now has the transition ids [T], and transitions below `store.start` are gone."""

    def state_dict(self) -> StateDict:
        return {}

    def load_state_dict(self, state: StateDict) -> None:
        """Called after the store has been loaded."""


def below(limits: Array | int, shape: int | tuple[int, ...], random: np.random.Generator) -> Array:
    """Uniform integers in [0, limits). Several times faster than `integers` with an array of bounds."""
    return (random.random(shape) * limits).astype(np.int64)


def sorted_fractions(count: int, size: int, random: np.random.Generator) -> Array:
    """[count, size] uniform in [0, 1). Sorted values are faster to search for. Shuffle what they find."""
    fractions = random.random((count, size))
    fractions.sort()
    return fractions
