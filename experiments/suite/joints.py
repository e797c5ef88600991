"""A finger works a drawer or a valve. The goal is one number, the position of that joint."""

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces

MODEL = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <position kp="400" kv="40" forcerange="-20 20"/>
  </default>
  <worldbody>
    <body gravcomp="1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <geom type="capsule" size="0.012" fromto="0 0 0 0 0 0.15" mass="1"/>
    </body>
    {thing}
  </worldbody>
  <actuator>
    <position joint="x"/>
    <position joint="y"/>
    <position joint="z"/>
  </actuator>
</mujoco>
"""
DRAWER = """
<body pos="0 0.14 0.04">
  <joint type="slide" axis="0 -1 0" range="0 0.15" damping="20" frictionloss="1"/>
  <geom type="box" size="0.1 0.06 0.04" mass="0.5"/>
  <geom type="capsule" size="0.007" fromto="-0.05 -0.11 0 0.05 -0.11 0"/>
  <geom type="capsule" size="0.007" fromto="-0.05 -0.06 0 -0.05 -0.11 0"/>
  <geom type="capsule" size="0.007" fromto="0.05 -0.06 0 0.05 -0.11 0"/>
</body>
"""
VALVE = """
<body pos="0 0 0.04">
  <joint axis="0 0 1" damping="0.05" frictionloss="0.02" armature="0.001"/>
  <geom type="capsule" size="0.012" fromto="0 0 0 0.08 0 0"/>
  <geom type="capsule" size="0.012" fromto="0 0 0 -0.04 0.069 0"/>
  <geom type="capsule" size="0.012" fromto="0 0 0 -0.04 -0.069 0"/>
</body>
"""
LOW, HIGH, STRIDE, SUBSTEPS = np.array([-0.2, -0.2, 0.015]), np.array([0.2, 0.2, 0.2]), 0.04, 10


def wrapped(angle: np.ndarray) -> np.ndarray:
    return (angle + np.pi) % (2 * np.pi) - np.pi


class Drawer(gymnasium.Env):
    """Actions are steps of the finger. The observation is the positions of the four joints, and their speeds.

    The finger starts above the drawer, and has to dip into its handle to pull. No episode begins solved.
    """

    thing, span, tolerance = DRAWER, (0.0, 0.15), 0.01

    def __init__(self) -> None:
        def vector(size):
            return spaces.Box(-np.inf, np.inf, (size,), np.float64)

        self.model = mujoco.MjModel.from_xml_string(MODEL.format(thing=self.thing))
        self.data = mujoco.MjData(self.model)
        self.action_space = spaces.Box(-1, 1, (3,), np.float32)
        self.observation_space = spaces.Dict(
            observation=vector(8), achieved_goal=vector(1), desired_goal=vector(1)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:3] = self.np_random.uniform((-0.1, -0.1, 0.1), (0.1, 0.1, 0.15))
        start = self.goal = self.np_random.uniform(*self.span, 1)
        while self.compute_reward(start, self.goal, {}) == 0:
            self.goal = self.np_random.uniform(*self.span, 1)
        self.data.qpos[3:] = start
        return self.observe(), {}

    def step(self, action):
        self.data.ctrl[:] = np.clip(self.data.qpos[:3] + STRIDE * action, LOW, HIGH)
        mujoco.mj_step(self.model, self.data, SUBSTEPS)
        observation = self.observe()
        reward = float(self.compute_reward(observation["achieved_goal"], self.goal, {}))
        return observation, reward, False, False, {"is_success": reward == 0}

    def observe(self):
        # A drawer's travel is far below a half turn, so wrapping changes only the valve's angle.
        positions = wrapped(self.data.qpos)
        return {
            "observation": np.concatenate([positions, self.data.qvel]),
            "achieved_goal": positions[3:],
            "desired_goal": self.goal.copy(),
        }

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.abs(achieved_goal - desired_goal)[..., 0] < self.tolerance) - 1.0


class Valve(Drawer):
    """It has three spokes, and turns without end. Its angle wraps, and goals lie up to half a turn away."""

    thing, span, tolerance = VALVE, (-np.pi, np.pi), 0.15

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.abs(wrapped(achieved_goal - desired_goal))[..., 0] < self.tolerance) - 1.0
