"""Noticing a diverged simulation, which MuJoCo resets to the model's default pose without raising."""

import sys
from typing import Any

from herl.core.types import Array
from herl.envs.mujoco.finding import held_by


def divergence_counters(data: Any) -> Array:
    """A view of an `MjData`'s counts of bad positions, velocities and accelerations."""
    warnings = sys.modules["mujoco"].mjtWarning
    return data.warning.number[int(warnings.mjWARN_BADQPOS) : int(warnings.mjWARN_BADQACC) + 1]


def find_divergence_counters(env: Any) -> list[Array]:
    """The counters of each `MjData` that an environment holds, set back to zero."""
    counters = [divergence_counters(data) for data in held_by(env, "mujoco", "MjData")]
    for counter in counters:
        counter[:] = 0
    return counters


class DivergenceWarning:
    """Counts diverged steps, and warns at the 1st, the 10th, the 100th and so on."""

    def __init__(self, id: str) -> None:
        self._id, self._count, self._next_warning = id, 0, 1

    def count(self, diverged: Array) -> None:
        self._count += int(diverged.sum())
        if self._count >= self._next_warning:
            self._next_warning = 10 ** len(str(self._count))
            print(
                f"Warning: the simulation of {self._id} diverged ({self._count} so far). Such a step is "
                "discarded and ends its episode. If it happens often, shorten the model's timestep, or set "
                "env.reduced_physics=false.",
                file=sys.stderr,
            )
