"""The MuJoCo simulations inside an environment: finding them, noticing when one diverges, and copying one.

This file does not import MuJoCo, so that environments without it do not wait for it to load.
"""

import gc
import sys
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from herl.core import Array, warn

LEAVES = (int, float, str, type, ModuleType, FunctionType, gymnasium.Space)
MOST_OBJECTS = 2000
"""Bounds the search, which each reset repeats. A container with more items is taken for data and skipped."""


def held_by(env: gymnasium.Env, kind: type) -> list[Any]:
    """The instances of a class that an environment or its wrappers hold, however indirectly."""
    queue: list[Any] = [env.unwrapped, env]
    for attribute in ("data", "physics", "sim"):
        # A property may lead to an object that the instance does not hold itself.
        with suppress(Exception):
            queue.append(getattr(env.unwrapped, attribute))
    found, seen = [], set()
    for holder in queue:
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        if isinstance(holder, kind):
            found.append(holder)
        elif len(seen) < MOST_OBJECTS and len(held := gc.get_referents(holder)) < MOST_OBJECTS:
            queue += [each for each in held if not isinstance(each, LEAVES)]
    return found


def find_simulations(env: gymnasium.Env) -> list[Any]:
    """Each `mujoco.MjData` that an environment holds."""
    return held_by(env, sys.modules["mujoco"].MjData) if sys.modules.get("mujoco") else []


def divergence_counters(data: Any) -> Array:
    """A view [3] of an `MjData`'s counts of bad positions, velocities and accelerations.

    These are the only sign of divergence: MuJoCo resets the simulation to its default pose without raising.
    """
    warnings = sys.modules["mujoco"].mjtWarning
    return data.warning.number[int(warnings.mjWARN_BADQPOS) : int(warnings.mjWARN_BADQACC) + 1]


@dataclass
class DivergenceWarning:
    """Counts an environment's diverged steps, and warns at the 1st, the 10th, the 100th and so on."""

    id: str
    total: int = 0

    def count(self) -> None:
        self.total += 1
        if self.total == 10 ** (len(str(self.total)) - 1):
            warn(
                f"the simulation of {self.id} diverged ({self.total} so far). Such a step is discarded and "
                "ends its episode. If it happens often, shorten the model's timestep, or set "
                "env.reduced_physics=false."
            )


def clone(template: gymnasium.Env, model: Any = None) -> Any:
    """Copy an unwrapped Fetch or Hand environment, with its own `MjData` and optionally another model."""
    # copy.copy would call the constructor, which compiles the model again, and that is slow.
    env: Any = object.__new__(type(template))
    vars(env).update(vars(template))
    env.model = model or env.model
    env.data, env.np_random = env._mujoco.MjData(env.model), np.random.default_rng()
    return env


class GymnasiumClone(gymnasium.Wrapper):
    """A `clone` that is stepped through Gymnasium."""

    env: Any

    def __init__(self, template: gymnasium.Env) -> None:
        super().__init__(clone(template))

    def separate_model(self) -> None:
        """From now on, step a copy of the model, which the caller may change."""
        model = copy(self.env.model)
        # The template's renderer holds the old model, which must not be found and changed.
        vars(self.env).update(model=model, data=self.env._mujoco.MjData(model), mujoco_renderer=None)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        if arguments.get("seed") is not None:
            # The Hand's own reset leaves traces of the last episode, which a seed must not depend on.
            self.env._mujoco.mj_resetData(self.env.model, self.env.data)
        return self.env.reset(**arguments)
