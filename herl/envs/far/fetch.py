"""Fetch tasks in which pushing cannot reach any goal (after Pitis et al. 2020)."""

from typing import Any

import mujoco
import numpy as np
from gymnasium_robotics.envs.fetch.pick_and_place import MujocoFetchPickAndPlaceEnv
from gymnasium_robotics.utils.rotations import mat2euler

from herl.core import Array

BLOCK_SIZE = 0.05


class FetchPickHigh(MujocoFetchPickAndPlaceEnv):
    """PickAndPlace with every goal 0.2 to 0.45 m above the table."""

    def _sample_goal(self) -> Array:
        goal: Array = super()._sample_goal()
        goal[2] = self.height_offset + self.np_random.uniform(0.2, 0.45)
        return goal


class FetchStack(MujocoFetchPickAndPlaceEnv):
    """Put the block of PickAndPlace on a second one, which must stay where it is.

    A goal holds both blocks' positions, the upper one first, and each must be within 3 cm. The observation is
    that of PickAndPlace, then the second block's position, offset from the gripper, angles and velocities.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # With the stock 5 cm, a block on the table could count as stacked.
        self.distance_threshold = 0.03

    def _initialize_simulation(self) -> None:
        spec = mujoco.MjSpec.from_file(self.fullpath)
        block = spec.worldbody.add_body(name="object1", pos=(1.25, 0.9, 0.425))
        block.add_joint(name="object1:joint", type=mujoco.mjtJoint.mjJNT_FREE, damping=0.01)
        size, colour = [BLOCK_SIZE / 2] * 3, (0.2, 0.4, 0.8, 1)
        block.add_geom(name="object1", type=mujoco.mjtGeom.mjGEOM_BOX, size=size, mass=2, rgba=colour)
        self.model = spec.compile()
        self.model.vis.global_.offwidth, self.model.vis.global_.offheight = self.width, self.height
        self.data, self._model_names = mujoco.MjData(self.model), self._utils.MujocoModelNames(self.model)
        self._env_setup(self.initial_qpos)
        self.initial_time = self.data.time
        self.initial_qpos: Array = self.data.qpos.copy()
        self.initial_qvel = self.data.qvel.copy()

    def _reset_sim(self) -> bool:
        super()._reset_sim()
        place = self.initial_gripper_xpos[:2] + self.np_random.uniform(-self.obj_range, self.obj_range, 2)
        self.data.joint("object1:joint").qpos[:2] = place
        mujoco.mj_forward(self.model, self.data)
        # If the blocks are too close, False makes the caller draw both places again.
        return bool(np.linalg.norm(place - self.data.body("object0").xpos[:2]) >= 2 * BLOCK_SIZE)

    def _sample_goal(self) -> Array:
        base = self.data.body("object1").xpos
        return np.concatenate([base + np.array([0, 0, BLOCK_SIZE]), base])

    def _get_obs(self) -> dict[str, Array]:
        stock, block = super()._get_obs(), self.data.body("object1")
        offset, angles = block.xpos - stock["observation"][:3], mat2euler(block.xmat.reshape(3, 3))
        velocities = self.data.joint("object1:joint").qvel * self.dt
        return {
            "observation": np.concatenate([stock["observation"], block.xpos, offset, angles, velocities]),
            "achieved_goal": np.concatenate([stock["achieved_goal"], block.xpos]),
            "desired_goal": stock["desired_goal"],
        }

    def compute_reward(self, achieved_goal: Array, goal: Array, info: Any) -> Array:
        distance = _worse_distance(achieved_goal, goal)
        return self._is_success(achieved_goal, goal) - 1 if self.reward_type == "sparse" else -distance

    def _is_success(self, achieved_goal: Array, goal: Array) -> Array:
        return (_worse_distance(achieved_goal, goal) < self.distance_threshold).astype(np.float32)

    def _render_callback(self) -> None:
        self.model.site("target0").pos = self.goal[:3] - self.data.body("floor0").xpos
        mujoco.mj_forward(self.model, self.data)


def _worse_distance(achieved: Array, goal: Array) -> Array:
    """[...] the greater of the two blocks' distances from their places, for goals [..., 6]."""
    return np.linalg.norm((achieved - goal).reshape(*goal.shape[:-1], 2, 3), axis=-1).max(-1)
