"""Copies of a Fetch or Hand environment that share one compiled model, since compiling is slow."""

from copy import copy
from typing import Any

import gymnasium
import mujoco
import numpy as np

from herl.core.types import Array


def clone(template: gymnasium.Env, model: Any = None) -> Any:
    """A copy of an unwrapped environment with a simulation of its own, and optionally another model."""
    # copy.copy would call the constructor, which compiles the model again.
    env: Any = object.__new__(type(template))
    vars(env).update(vars(template))
    env.model = model or env.model
    env.data = mujoco.MjData(env.model)
    env.np_random = np.random.default_rng()
    return env


class GymnasiumClone(gymnasium.Wrapper):
    """A clone for the Gymnasium back end."""

    def __init__(self, template: gymnasium.Env) -> None:
        self._clone = clone(template)
        super().__init__(self._clone)

    def separate_model(self) -> None:
        """From now on, step a model that the caller may change. The template's renderer holds the old one."""
        model = copy(self._clone.model)
        vars(self._clone).update(model=model, data=mujoco.MjData(model), mujoco_renderer=None)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        if arguments.get("seed") is not None:
            # The Hand's own reset leaves traces of the last episode, which a seed must not depend on.
            mujoco.mj_resetData(self._clone.model, self._clone.data)
        return self.env.reset(**arguments)


class ClonedRobot:
    """The part of a `Robot` that Fetch and the Hand share: episodes begin as in the stock environment."""

    def __init__(self, template: Any, count: int) -> None:
        self._envs = [clone(template) for _ in range(count)]
        self.model, self.substeps = template.model, template.n_substeps
        self.data = [env.data for env in self._envs]

    def reset(self, index: int, random: np.random.Generator) -> Array:
        env = self._envs[index]
        env.np_random = random
        while not env._reset_sim():
            pass
        return env._sample_goal()
