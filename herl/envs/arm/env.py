"""The episodes of an `ArmScene`: as a `Robot` for the direct back end, and as a Gymnasium environment."""

import json
from copy import copy
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from pydantic import TypeAdapter, ValidationError

from herl.core import Array, InputError, require
from herl.envs.arm import ArmSettings
from herl.envs.arm.scene import TOLERANCE, ArmScene
from herl.envs.camera import Camera
from herl.envs.description import Description, Verdict
from herl.tasks.geometric import PositionTask

SECONDS = {"reach": 2.0, "push": 4.0, "pick_and_place": 3.0}
"""How long an episode lasts."""
JITTER = 0.03
"""Each joint starts within this many radians of home."""
VIDEO_SIZE = 320


class ArmRobot:
    """N simulations of a scene. An observation is the joints, and the object's position and quaternion."""

    relative_control, parallel_resets = False, False

    def __init__(self, scene: ArmScene, count: int, reduced: bool = False) -> None:
        self.scene, self.model = scene, scene.model
        self.substeps = round(1 / (scene.settings.control_rate * scene.model.opt.timestep))
        self.data = [mujoco.MjData(self.model) for _ in range(count)]
        self._tool, servos = self.model.site("herl_tool").id, scene.structure.servos
        assert servos
        self.low, self.high, self.hinges = np.array(servos.low), np.array(servos.high), len(scene.names)

    def reset(self, index: int, random: np.random.Generator) -> Array:
        scene, data = self.scene, self.data[index]
        mujoco.mj_resetData(self.model, data)
        joints = scene.start[scene.addresses]
        joints[: self.hinges] += random.uniform(-JITTER, JITTER, self.hinges)
        data.qpos, data.qpos[scene.addresses] = scene.start, joints.clip(self.low, self.high)
        data.ctrl = np.append(data.qpos[scene.addresses], 1) @ scene.controls
        mujoco.mj_kinematics(self.model, data)
        is_lifted = not scene.has_object or (scene.grasps and random.random() < 0.5)
        for _ in range(1000):
            start = np.append(random.uniform(*scene.regions[0]), scene.rest)
            height = random.uniform(min(scene.size, scene.goal_height), scene.goal_height) if is_lifted else 0
            goal = np.append(random.uniform(*scene.regions[1]), scene.rest + height)
            achieved = start if scene.has_object else data.site_xpos[self._tool]
            if np.linalg.norm(goal - achieved) > 1.5 * TOLERANCE * scene.size:
                break
        else:
            raise InputError("Most episodes would begin at their goal. Widen arm.region or arm.goal_region.")
        if scene.has_object:
            yaw = random.uniform(-np.pi, np.pi)
            data.qpos[-7:] = [*start, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
        data.mocap_pos[-1] = goal
        return goal

    def control(self, actions: Array) -> None:
        self.aim((self.high + self.low) / 2 + actions * (self.high - self.low) / 2)

    def aim(self, targets: Array) -> None:
        """Set the controls for joint targets [N, A]."""
        controls = targets.clip(self.low, self.high) @ self.scene.controls[:-1] + self.scene.controls[-1]
        for data, control in zip(self.data, controls, strict=True):
            data.ctrl = control

    def observe(self) -> tuple[Array, Array]:
        positions = np.array([data.qpos for data in self.data])
        joints = positions[:, self.scene.addresses]
        if self.scene.has_object:
            return np.hstack([joints, positions[:, -7:]]), positions[:, -7:-4]
        for data in self.data:
            mujoco.mj_kinematics(self.model, data)
        return joints, np.array([data.site_xpos[self._tool] for data in self.data])


class ArmEnv(gymnasium.Env):
    """Actions are targets for the arm's joints and then for its gripper. The reward is -1 until the goal."""

    def __init__(self, settings: ArmSettings, render_mode: str | None = None) -> None:
        files = [each for each in (settings.path, Path(settings.object_mesh or "")) if each.is_file()]
        versions = tuple((each.absolute(), each.stat().st_mtime_ns) for each in files)
        self.scene, self.render_mode = _scene(json.dumps(asdict(settings)), versions), render_mode
        self._robot = ArmRobot(self.scene, 1)
        self._robot.model = self.model = copy(self.scene.model)
        self._robot.data[0] = self.data = mujoco.MjData(self.model)
        self.task = PositionTask(TOLERANCE * self.scene.size)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": settings.control_rate}
        if settings.camera and self.scene.has_object:
            self.metadata["training_only"] = ["object"]
        self.action_space = spaces.Box(*np.array([self._robot.low, self._robot.high], np.float32))
        example = self.reset()[0]
        parts: Any = {key: spaces.Box(-np.inf, np.inf, at.shape, np.float64) for key, at in example.items()}
        if settings.camera:
            parts["image"] = spaces.Box(0, 255, parts["image"].shape, np.uint8)
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.goal = self._robot.reset(0, self.np_random)
        mujoco.mj_forward(self.model, self.data)
        return self._observe(), {"is_success": False}

    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._robot.aim(np.array([action], float))
        mujoco.mj_step(self.model, self.data, self._robot.substeps)
        observation = self._observe()
        reward = float(self.compute_reward(observation["achieved_goal"], self.goal, {}))
        return observation, reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        return self.task.reward(np.asarray(achieved_goal), np.asarray(desired_goal), {})

    def render(self) -> Any:
        return self._frame(VIDEO_SIZE, is_plain=False)

    def describe(self, description: Description) -> Description:
        """Complete a description from what is known of the scene."""
        is_direct = not (self.scene.settings.camera or description.single_instance)
        return replace(
            description,
            task=self.task,
            structure=self.scene.structure,
            tolerance=self.task.tolerance,
            verdicts=(*description.verdicts, *(Verdict("ok", each) for each in self.scene.findings)),
            interface=self.scene.interface,
            make_robot=partial(ArmRobot, self.scene) if is_direct else None,
        )

    def _observe(self) -> dict[str, Array]:
        (observation,), (achieved,) = self._robot.observe()
        parts, count = {"observation": observation}, len(self.scene.addresses)
        if size := self.scene.settings.camera:
            parts = {"joints": observation[:count], "image": self._frame(size, is_plain=True)}
            parts |= {"object": observation[count:]} if self.scene.has_object else {}
        return parts | {"achieved_goal": achieved, "desired_goal": self.goal.copy()}

    def _frame(self, size: int, is_plain: bool) -> Array:
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)
        return _camera(self.scene, size, is_plain).frame(self.data)


@lru_cache(maxsize=4)
def _scene(settings: str, versions: tuple) -> ArmScene:
    """Building a scene takes seconds, so the copies of an environment share one until a file changes."""
    return ArmScene(ArmSettings(**json.loads(settings)))


@lru_cache(maxsize=4)
def _camera(scene: ArmScene, size: int, is_plain: bool) -> Camera:
    """A video shows the whole arm. The policy's camera looks closely at the region."""
    centre, base = np.append(scene.regions.mean((0, 1)), scene.rest + scene.size), scene.base
    heading = np.degrees(np.arctan2(*(base - centre)[1::-1]))
    if is_plain:
        width = np.ptp(scene.regions, axis=(0, 1)).max()
        return Camera(scene.model, size, (centre, 2 * width, heading - 50, -35))
    middle = (2 * centre + base) / 3 + [0, 0, 0.15 * scene.reach]
    return Camera(scene.model, size, (middle, 1.25 * scene.reach, heading - 50, -25), is_plain=False)


def make_arm(render_mode: str | None = None, **keys: Any) -> gymnasium.Env:
    """The entry point of `Arm-v0`. The keys are the fields of `ArmSettings`."""
    known = vars(ArmSettings())
    require(set(keys) <= set(known), f"Arm-v0 takes only the arguments {', '.join(known)} and render_mode.")
    paths = {key: str(each) for key, each in keys.items() if isinstance(each, Path)}
    try:
        settings = TypeAdapter(ArmSettings).validate_python(keys | paths)
    except ValidationError as failure:
        error = failure.errors()[0]
        key, cause = str(error["loc"][0]), error["msg"].replace("Field required", "It needs more numbers")
        raise InputError(f"arm.{key}={keys[key]} is not valid. {cause}.") from None
    steps = round(SECONDS[settings.task] * settings.control_rate)
    return gymnasium.wrappers.TimeLimit(ArmEnv(settings, render_mode), steps)
