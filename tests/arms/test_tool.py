"""Control of the tool, held to MuJoCo's own kinematics."""

from contextlib import closing

import gymnasium
import mujoco
import numpy as np
import pytest
import torch

from herl.envs import describe, make_vector_env
from herl.envs.tool_view import WithTool, make_tool
from herl.extensions.tool import ToolControl

SPEED, JOINT_SPEED = 0.3, 3.0


@pytest.fixture(scope="module")
def description():
    return describe("Arm-v0")


@pytest.fixture
def tool(description):
    return make_tool(description, SPEED, JOINT_SPEED)


@pytest.fixture
def env():
    return gymnasium.make("herl.envs:Arm-v0").unwrapped


def tool_point(env, angles):
    env.data.qpos[:6] = angles
    mujoco.mj_kinematics(env.model, env.data)
    return env.data.site("herl_tool").xpos.copy()


def start_of(env):
    return env.reset(seed=0)[0]["observation"][None].astype(np.float32)


def test_the_kinematics_are_mujocos(tool, env):
    angles = np.random.default_rng(0).uniform(-1.2, 1.2, (20, 6))
    expected = [tool_point(env, each) for each in angles]
    np.testing.assert_allclose(tool.kinematics.frames(angles)[:, -1, :, 3], expected, atol=1e-6)


@pytest.mark.parametrize(("action", "shift"), [([1, 0, 0], [10, 0, 0]), ([0, -0.5, 1], [0, -2.5, 10])])
def test_an_action_shifts_the_tool_by_its_square(action, shift, tool, env):
    observation = start_of(env)
    _, memory = tool.command(np.array([[*action, 0, 0]]), observation, np.zeros((1, tool.memory_size)))
    moved = tool_point(env, memory[0, :6]) - tool_point(env, observation[0, :6])
    np.testing.assert_allclose(1000 * moved, shift, atol=0.7)


def test_no_action_makes_a_target_jump_or_strike_the_table(tool, env):
    observation, memory = start_of(env), np.zeros((1, tool.memory_size))
    targets, table = [observation[0, :7]], env.model.geom("herl_table").id
    for action in np.random.default_rng(0).choice([-1, 1], (25, 1, 5)).repeat(12, axis=0):
        _, memory = tool.command(action, observation, memory)
        targets.append(memory[0, :7])
        observation = env.step(targets[-1])[0]["observation"][None]
        touching = {geom for pair in env.data.contact.geom for geom in pair if table in pair}
        assert touching <= {table, env.model.geom("herl_object").id}
    assert 0.05 < np.abs(np.diff(targets, axis=0)).max() <= JOINT_SPEED / 30 + 1e-6


@pytest.fixture
def part(tool, description):
    return ToolControl(tool.arguments, description.spec.to_dict())


def targets_for(part, readings, goals, action=(0, 0, 0, 1, 0)):
    """[T, 6] the hinges' targets while the policy keeps turning the tool."""
    kept, targets = torch.zeros(1, part.size), []
    for observation, goal in zip(torch.tensor(np.array(readings)), goals, strict=True):
        state = observation, observation[:, 7:10], torch.full((1, 3), float(goal))
        _, kept = part.after(torch.tensor([action], dtype=torch.float32), state, kept)
        targets.append(kept[0, :6].numpy())
    return np.array(targets)


def test_a_misread_joint_makes_no_target_jump(part, env):
    start = start_of(env)
    targets = targets_for(part, [start, start + 0.8, start], [1, 1, 1])
    np.testing.assert_allclose(targets[1], targets[0], atol=0.01)
    assert np.abs(targets[2] - targets[1]).max() == pytest.approx(0.1, abs=0.01)


def test_the_targets_wait_for_a_blocked_arm(part, env):
    start = start_of(env)
    assert 0.4 < np.abs(targets_for(part, [start] * 30, [1] * 30) - start[:, :6]).max() < 0.62


def test_a_policy_that_was_not_reset_starts_from_the_joints_of_a_new_episode(part, env):
    start = start_of(env)
    stale, fresh = targets_for(part, [start + 0.7, start], [1, 2]), targets_for(part, [start], [2])
    np.testing.assert_array_equal(stale[-1], fresh[-1])


def test_the_deployed_part_sees_and_does_what_training_did(part, tool, description):
    kept = torch.zeros(2, part.size)
    plain, inner = (make_vector_env(description, 2, workers=0) for _ in range(2))
    with closing(plain), closing(WithTool(inner, tool)) as trained:
        state, seen = plain.reset([0, 1]), trained.reset([0, 1])
        for action in np.random.default_rng(0).uniform(-1, 1, (10, 2, 5)).astype(np.float32):
            tensors = tuple(map(torch.tensor, state))
            np.testing.assert_allclose(part.before(tensors, kept)[0], seen.observation, atol=1e-3)
            targets, kept = part.after(torch.tensor(action), tensors, kept)
            plain.send(targets.numpy())
            trained.send(action)
            state, seen = plain.receive().start, trained.receive().start
