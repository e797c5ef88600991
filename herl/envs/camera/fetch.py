"""The stock Fetch tasks, seen through a camera that stands across the table."""

from dataclasses import replace
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.core import Array, require
from herl.envs.camera import Camera
from herl.envs.registry import Blueprint, find
from herl.envs.robotics.fetch import describe_fetch
from herl.envs.simulations import GymnasiumClone
from herl.structure import Reflection, TaskStructure

GRIPPER = [0, 1, 2, 9, 10, 20, 21, 22, 23, 24]
"""The indices of the gripper's own readings in the stock observation of a task with an object."""
VIDEO_SIZE = 256


@cache
def _template(task: str) -> Any:
    return Blueprint(task, find(task), {}).build().unwrapped


@cache
def _camera(task: str, size: int) -> Camera:
    env = _template(task)
    view = ((1.36, 0.75, 0.42), 0.7, 180, -30) if env.has_object else ((1.34, 0.75, 0.53), 0.75, 180, -35)
    return Camera(env.model, size, view)


class FetchCamera(gymnasium.Env):
    """A stock task's physics, goals and rewards with another observation.

    The policy gets `image`, `desired_goal` and, if there is an object, `gripper`: its position, fingers and
    their velocities. The rest of the stock observation is in `state`, for training only.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 25, "training_only": ["state"]}  # noqa: RUF012

    def __init__(self, task: str, size: int = 32, render_mode: str | None = None) -> None:
        require(type(size) is int and 16 <= size <= 512, "env.kwargs.size must be from 16 to 512 pixels.")
        self._task, self._camera, self.render_mode = task, _camera(task, size), render_mode
        self._env = GymnasiumClone(_template(task))
        self._fetch = self._env.env
        stock = self._fetch.observation_space
        own = GRIPPER if self._fetch.has_object else []
        state = [at for at in range(stock["observation"].shape[0]) if at not in own]
        self._parts = {"gripper": own, "state": state} if own else {"state": state}
        parts = {key: spaces.Box(-np.inf, np.inf, (len(at),), np.float64) for key, at in self._parts.items()}
        goals = {key: stock[key] for key in ("achieved_goal", "desired_goal")}
        image = spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = spaces.Dict({"image": image, **parts, **goals})
        self.action_space = self._fetch.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        observation, info = self._env.reset(seed=seed, options=options)
        return self._seen(observation), info

    def step(self, action: Array) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._env.step(action)
        return self._seen(observation), reward, terminated, truncated, info

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Any:
        return self._fetch.compute_reward(achieved_goal, desired_goal, info)

    def render(self) -> Any:
        return _camera(self._task, VIDEO_SIZE).frame(self._fetch.data)

    def _seen(self, observation: dict[str, Array]) -> dict[str, Array]:
        stock = observation.pop("observation")
        parts = {key: stock[at] for key, at in self._parts.items()}
        return {"image": self._camera.frame(self._fetch.data), **parts, **observation}


def push_structure() -> TaskStructure:
    """The structure of the stock Push task, reordered for an observation of `gripper` followed by `state`."""
    stock = describe_fetch(_template("FetchPush-v4"))[1]
    order = np.array([*GRIPPER, *(at for at in range(25) if at not in GRIPPER)])
    place = np.argsort(order)
    symmetries = {}
    for name, symmetry in stock.symmetries.items():
        old = symmetry.observation
        new = Reflection(place[old.order[order]], old.sign[order], old.offset[order])
        symmetries[name] = replace(symmetry, observation=new)
    effector, details = (tuple(place[list(each)].tolist()) for each in (stock.effector, stock.details))
    return TaskStructure(effector, symmetries, details)
