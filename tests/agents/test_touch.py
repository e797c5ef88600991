"""The computed sense of touch against MuJoCo's own kinematics and distances."""

from dataclasses import asdict, replace

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from gymnasium_robotics.utils.rotations import quat2mat

from herl.agents import Inputs
from herl.agents.poses import REACH, Touch
from herl.envs import describe
from herl.envs.description import TaskOverrides
from herl.envs.inspection.describing import with_structure
from herl.envs.robotics.hand import FINGER_RADIUS, FINGERS
from herl.errors import InputError
from herl.structure import Chain

BLOCK = "HandManipulateBlockRotateXYZ-v1"


def played(id):
    env = gymnasium.make(id).unwrapped
    env.reset(seed=0)
    for action in np.random.default_rng(0).uniform(-0.8, 0.8, (3, 20)):
        observation = env.step(action)[0]["observation"]
    mujoco.mj_forward(env.model, env.data)
    return env, torch.tensor(observation).float()


@pytest.mark.parametrize(
    ("id", "error"), [(BLOCK, 1e-5), ("HandManipulatePenRotate-v1", 1e-5), ("HandManipulateEggFull-v1", 3e-3)]
)
def test_each_fingertip_feels_the_body_where_the_simulator_has_it(id, error):
    (env, observation), grip = played(id), describe(id).structure.grip
    model, data, body = env.model, env.data, env.model.geom("object").id
    rotation = torch.tensor(quat2mat(observation[57:].numpy())).float()
    felt, axes = Touch(asdict(grip))(observation, observation[54:57], rotation)
    palm, place = data.body("robot0:palm"), data.geom_xpos[body].copy()
    to_palm = palm.xmat.reshape(3, 3).T.copy()
    assert axes.numpy() == pytest.approx(to_palm, abs=1e-5)
    assert felt[:3].numpy() == pytest.approx(to_palm @ (place - palm.xpos), abs=1e-5)

    for finger, tip, normal in zip(FINGERS, felt[3:18].view(5, 3), felt[-15:].view(5, 3), strict=True):
        pad = model.geom(f"robot0:C_{finger}distal")
        data.geom_xpos[pad.id] += pad.size[1] * data.geom_xmat[pad.id, 2::3]
        assert tip.numpy() == pytest.approx(to_palm @ (data.geom_xpos[pad.id] - place), abs=1e-5)
        pad.type[0], pad.size[0], ends = mujoco.mjtGeom.mjGEOM_SPHERE, 1e-4, np.zeros(6)
        gap = mujoco.mj_geomDistance(model, data, body, pad.id, 1, ends) + 1e-4
        assert -REACH * np.log(normal.norm().item()) == pytest.approx(max(0, gap - FINGER_RADIUS), abs=error)
        outwards = to_palm @ (ends[3:] - ends[:3])
        assert normal.numpy() @ outwards > 0.98 * normal.norm().item() * np.linalg.norm(outwards)


def test_bending_the_wrist_with_the_body_and_its_goal_changes_only_the_wrists_own_inputs():
    (env, observation), structure = played(BLOCK), describe(BLOCK).structure
    inputs = Inputs(
        61,
        7,
        (),
        (),
        asdict(structure.body),
        goal="relative",
        rotations=True,
        touch=True,
        grip=asdict(structure.grip),
    )
    palm, joined = env.data.body("robot0:palm"), []
    for bend in 0.0, 0.3:
        env.data.qpos[:2] = bend
        mujoco.mj_kinematics(env.model, env.data)
        poses = np.zeros((2, 7))
        for pose, turn in zip(poses, ([0.5, 0.5, -0.5, 0.5], [0.6, 0, 0.8, 0]), strict=True):
            mujoco.mju_mulPose(pose[:3], pose[3:], palm.xpos, palm.xquat, [0.01, -0.04, 0.08], turn)
        observation[:2] = bend
        joined.append(inputs.join(observation, *torch.tensor(poses).float()))
    assert (joined[0] - joined[1]).abs().gt(1e-4).nonzero().flatten().tolist() == [0, 1]


def test_touch_without_a_grip_is_refused():
    with pytest.raises(InputError, match="with a grip"):
        Inputs(4, 2, (), (), None, touch=True)


def test_a_misshapen_grip_is_refused():
    description = describe(BLOCK)
    grip = description.structure.grip
    for words, change in {
        "half_size of 3": {"half_size": (0.1,)},
        "fingers of 3 or more": {"fingers": (grip.wrist,)},
        "frames of 12": {"wrist": Chain((0, 1), grip.wrist.frames[:2])},
        "between 0 and 60": {"wrist": Chain((0, 61), grip.wrist.frames)},
    }.items():
        structure = replace(description.structure, grip=replace(grip, **change))
        with pytest.raises(InputError, match=words):
            with_structure(description, TaskOverrides(structure=structure))
