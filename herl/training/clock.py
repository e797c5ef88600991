"""How far a run has come, and where its time went."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from herl.core import StateDict


class Clock:
    """Environment steps, updates and wall-clock seconds. `with clock.phase("learning"):` times a phase.

    Args:
        started: When the run began, by `perf_counter`.
        is_offline: Whether the run collects nothing, and so counts its progress in updates.
    """

    def __init__(self, started: float | None = None, is_offline: bool = False) -> None:
        self.env_steps = self.updates = 0
        self.is_offline = is_offline
        self.phases: dict[str, float] = defaultdict(float)
        self._started = perf_counter() if started is None else started

    @property
    def steps(self) -> int:
        """What the budget and all periods count: environment steps or, on a dataset, updates."""
        return self.updates if self.is_offline else self.env_steps

    @property
    def column(self) -> str:
        """The column of `progress.csv` that holds `steps`."""
        return "updates" if self.is_offline else "env_steps"

    @property
    def unit(self) -> str:
        return "update" if self.is_offline else "step"

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        begun = perf_counter()
        yield
        self.phases[name] += perf_counter() - begun

    def state_dict(self) -> StateDict:
        counts = {"env_steps": self.env_steps, "updates": self.updates}
        return counts | {"seconds": self.seconds, "phases": dict(self.phases)}

    def load_state_dict(self, state: StateDict) -> None:
        self.env_steps, self.updates = state["env_steps"], state["updates"]
        self._started -= state["seconds"]
        self.phases.update(state["phases"])
