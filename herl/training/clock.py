"""Where the time goes."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from herl.core.types import StateDict


class Stopwatch:
    """A run's wall-clock seconds, in all and by phase: `with stopwatch("learning"): ...`."""

    def __init__(self, started: float) -> None:
        self._started = started
        self.phases: dict[str, float] = defaultdict(float)

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        begun = perf_counter()
        yield
        self.phases[phase] += perf_counter() - begun

    def state_dict(self) -> StateDict:
        return {"seconds": self.seconds, "phases": dict(self.phases)}

    def load_state_dict(self, state: StateDict) -> None:
        self._started -= state["seconds"]
        self.phases.update(state["phases"])
