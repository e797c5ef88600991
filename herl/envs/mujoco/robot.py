"""What the direct back end needs from a robot."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from herl.core.types import Array


class Robot(Protocol):
    """N simulations of one MuJoCo model. Controls and observations are computed for all of them at once."""

    model: Any
    """The `mujoco.MjModel` that all simulations share."""
    data: list[Any]
    """One `mujoco.MjData` for each simulation."""
    substeps: int
    """The number of physics steps in one environment step."""
    relative_control: bool
    """Whether `control` depends on the state, so that a repeated action must be applied again each step."""
    parallel_resets: bool
    """Whether a reset is mostly physics, which releases the GIL, and so is worth running in threads."""
    has_dropped: Callable[[Array], Array] | None
    """The robot's failure test, from achieved goals [N, G] to a mask [N]. None if it cannot fail."""

    def reset(self, index: int, random: np.random.Generator) -> Array:
        """Begin an episode in one simulation, and return its desired goal [G]."""

    def control(self, actions: Array) -> None:
        """Set the controls for actions [N, A] in [-1, 1]."""

    def observe(self) -> tuple[Array, Array]:
        """Observations [N, O] and achieved goals [N, G]. It is called after every step and reset."""
