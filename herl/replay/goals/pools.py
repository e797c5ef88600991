"""The goals achieved in each task, kept across episodes."""

import numpy as np

from herl.core.types import Array, StateDict
from herl.replay.stage import below
from herl.replay.store.ring import Ring


class TaskPools:
    """The newest `size` achieved goals of each named task. Pools hold copies, so buffers can share them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._numbers: dict[str, int] = {}
        self._rings: list[Ring] = []

    def add(self, name: str, goals: Array) -> int:
        """Add goals [n, G] and return the task's number."""
        number = self._numbers.setdefault(name, len(self._numbers))
        if number == len(self._rings):
            self._rings.append(Ring(self.size))
        self._rings[number].append({"goal": goals[-self.size :]})
        return number

    def redraw(self, goals: Array, tasks: Array, min_size: int, random: np.random.Generator) -> Array:
        """Replace goals [R, G] from the pools of their tasks [R], where those hold `min_size` or more."""
        for number in np.unique(tasks):
            if len(ring := self._rings[number]) >= min_size:
                (index,) = (tasks == number).nonzero()
                goals[index] = ring.take("goal", ring.start + below(len(ring), len(index), random))
        return goals

    def clear(self) -> None:
        # The numbers stay, because another buffer's transitions may refer to them.
        self._rings = [Ring(self.size) for _ in self._rings]

    def state_dict(self) -> StateDict:
        return {"names": list(self._numbers), "rings": [ring.state_dict() for ring in self._rings]}

    def load_state_dict(self, state: StateDict) -> None:
        self._numbers = {name: number for number, name in enumerate(state["names"])}
        self._rings = [Ring(self.size) for _ in state["rings"]]
        for ring, saved in zip(self._rings, state["rings"], strict=True):
            ring.load_state_dict(saved)
