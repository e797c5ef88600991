"""The stock Fetch tasks, seen through a camera that stands across the table."""

from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, cast

import gymnasium
import numpy as np
from gymnasium import spaces

from herl.core.types import Array
from herl.envs.camera.drawing import Camera
from herl.envs.registry import Blueprint, find
from herl.envs.robotics.clones import GymnasiumClone
from herl.envs.robotics.fetch import describe_fetch
from herl.errors import require
from herl.structure import Reflection, TaskStructure

GRIPPER = [0, 1, 2, 9, 10, 20, 21, 22, 23, 24]
"""Where the stock observation of a task with an object holds what the robot's own sensors tell."""
VIDEO_SIZE = 256


@cache
def _template(task: str) -> Any:
    return Blueprint(task, find(task), {}).build().unwrapped


@cache
def _camera(task: str, size: int) -> Camera:
    env = _template(task)
    if env.has_object:
        return Camera(env.model, size, (1.36, 0.75, 0.42), distance=0.7, azimuth=180, elevation=-30)
    return Camera(env.model, size, (1.34, 0.75, 0.53), distance=0.75, azimuth=180, elevation=-35)


class FetchCamera(gymnasium.Env):
    """A stock task's physics, goals and rewards with another observation.

    The policy gets `image`, `desired_goal` and, if there is an object, `gripper`: its position, fingers and
    their velocities. The rest of the stock observation is in `state`, for training only.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": 25,
        "training_only": ["state"],
    }

    def __init__(self, task: str, size: int = 32, render_mode: str | None = None) -> None:
        require(type(size) is int and 16 <= size <= 512, "env.kwargs.size must be from 16 to 512 pixels.")
        self._task, self._camera, self.render_mode = task, _camera(task, size), render_mode
        self._env = GymnasiumClone(_template(task))
        self._fetch = cast(Any, self._env.unwrapped)
        stock = self._fetch.observation_space
        parts = {"gripper": GRIPPER} if self._fetch.has_object else {}
        state = [at for at in range(stock["observation"].shape[0]) if at not in parts.get("gripper", ())]
        self._parts = parts | {"state": state}
        vectors = {
            key: spaces.Box(-np.inf, np.inf, (len(at),), np.float64) for key, at in self._parts.items()
        }
        goals = {key: stock[key] for key in ("achieved_goal", "desired_goal")}
        image = spaces.Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = spaces.Dict({"image": image, **vectors, **goals})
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
    """That of the stock task, for `gripper` and `state` in a row."""
    stock = describe_fetch(_template("FetchPush-v4"))[1]
    order = np.array([*GRIPPER, *(at for at in range(25) if at not in GRIPPER)])
    place = np.argsort(order)

    def reordered(given: Reflection) -> Reflection:
        return Reflection(place[given.order[order]], given.sign[order], given.offset[order])

    return TaskStructure(
        tuple(place[list(stock.effector)].tolist()),
        {
            name: replace(each, observation=reordered(each.observation))
            for name, each in stock.symmetries.items()
        },
        tuple(place[list(stock.details)].tolist()),
    )
