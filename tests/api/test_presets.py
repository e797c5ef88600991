"""What each preset really learns from, against rewards worked out here from the tasks' definitions."""

from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import pytest
from gymnasium_robotics.utils import rotations

import herl
from herl.api.build import assemble
from herl.config.compose import Composer
from herl.config.groups import config_folder


def gap(achieved, goal):
    return np.linalg.norm(achieved - goal, axis=-1)


def angle(achieved, goal):
    wanted = goal[:, 3:] / np.linalg.norm(goal[:, 3:], axis=-1, keepdims=True)
    return 2 * np.arccos(np.clip((achieved[:, 3:] * wanted).sum(-1), -1, 1))


def pen_angle(achieved, goal):
    own, wanted = (rotations.quat2euler(each[:, 3:].astype(float)) for each in (achieved, goal))
    own[:, 2] = wanted[:, 2]
    turned = np.array([rotations.euler2quat(each) for each in own])
    cosine = (turned * goal[:, 3:]).sum(-1) / np.linalg.norm(goal[:, 3:], axis=-1)
    return 2 * np.arccos(np.clip(np.abs(cosine), -1, 1))


def within(radius):
    return lambda before, after, goal: (gap(after, goal) <= radius) - 1.0


def fingertips(before, after, goal):
    return within(0.01)(before, after, goal) + 50 * (gap(before, goal) - gap(after, goal))


def block(before, after, goal):
    return (angle(after, goal) < 0.1 / 1.3) - 1.0


def egg(before, after, goal):
    return ((gap(after[:, :3], goal[:, :3]) < 0.01 / 1.4) & (angle(after, goal) < 0.1 / 1.4)) - 1.0


def pen(before, after, goal):
    is_there, is_held = pen_angle(after, goal) < 0.1 / 1.3, after[:, 2] >= 0.04
    assert (is_there & ~is_held).any(), "No pen was dropped, so this would not test its reward."
    return (is_there & is_held) - 1.0


def puck(before, after, goal):
    return within(0.05 / 1.2)(before, after, goal) + 30 * (gap(before, goal) - gap(after, goal))


def both_blocks(before, after, goal):
    return (np.maximum(gap(after[:, :3], goal[:, :3]), gap(after[:, 3:], goal[:, 3:])) < 0.03) - 1.0


def shaped_maze(before, after, goal):
    return (gap(after, goal) <= 0.45) + 3 * (gap(before, goal) - gap(after, goal))


class Expected(NamedTuple):
    reward: object
    gamma: float
    value_range: tuple | None
    relay_tolerance: float = 0


PRESETS = {
    "fetch_reach": Expected(within(0.05), 0.9, (-10, 0)),
    "fetch_push": Expected(within(0.05 / 1.33), 0.95, (-20, 0)),
    "fetch_pick_and_place": Expected(within(0.05 / 1.33), 0.93, (-1 / 0.07, 0), 0.02),
    "fetch_slide": Expected(puck, 0.98, None),
    "hand_reach": Expected(fingertips, 0.9, None),
    "hand_block": Expected(block, 0.94, (-1 / 0.06, 0)),
    "hand_egg": Expected(egg, 0.94, (-1 / 0.06, 0)),
    "hand_pen": Expected(pen, 0.97, (-1 / 0.03, 0)),
    "point_maze": Expected(lambda before, after, goal: 1.0 * (gap(after, goal) <= 0.45), 0.99, (0, 100)),
    "maze_far": Expected(within(0.45), 0.98, (-50, 0)),
    "ant_maze": Expected(shaped_maze, 0.97, None),
    "fetch_pick_high": Expected(within(0.05 / 1.33), 0.95, (-20, 0), 0.02),
    "fetch_stack": Expected(both_blocks, 0.95, (-20, 0), 0.02),
}
SLOW = ("ant_maze", "fetch_pick_high", "fetch_stack")


@pytest.fixture
def collected():
    """The parts of a run after some steps without learning."""
    with ExitStack() as cleanup:

        def collect(*overrides, steps=0, updates=0):
            with Composer() as composer:
                config = composer.compose([*overrides, "cores=1", "replay.capacity=9999"])
            parts = assemble(config, cleanup)
            parts.clock.updates = updates
            while parts.clock.env_steps < steps:
                parts.collector.begin_step()
                parts.collector.finish_step()
            return parts

        yield collect


def test_every_preset_is_listed():
    cameras = {"fetch_reach_camera", "fetch_push_camera"}  # See test_image_runs.py.
    assert {*PRESETS, *cameras, "custom", "arm"} == {
        file.stem for file in (config_folder() / "env").glob("*.yaml")
    }


@pytest.mark.parametrize(
    "preset", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in PRESETS]
)
def test_a_batch_has_the_rewards_and_discounts_of_the_task(collected, preset):
    expected = PRESETS[preset]
    # Symmetries and longer returns have tests of their own. Without them, a batch explains its rewards.
    plain = ("env.num_envs=12", "replay.n_step=1", "replay.symmetries=[]")
    wild = ("exploration.noise=3", "exploration.correlation=0.95")
    steps = 600 if "fetch" in preset or "reach" in preset else 3600
    steps = {"maze_far": 1440, "ant_maze": 8400, "fetch_stack": 1200}.get(preset, steps)
    parts = collected(f"env={preset}", *plain, *wild, steps=steps, updates=1)
    batch = parts.buffer.sample(2000)
    before, after, goal = batch.state.achieved_goal, batch.next_state.achieved_goal, batch.state.desired_goal
    reward = expected.reward(before, after, goal)
    if expected.relay_tolerance:
        effector = batch.next_state.observation[:, [0, 1, 2, 25, 26, 27][: goal.shape[1]]]
        reward = np.where(batch.subgoal, within(expected.relay_tolerance)(None, effector, goal), reward)
        assert batch.subgoal.any()
    assert len(np.unique(reward.round())) > 1
    np.testing.assert_allclose(batch.reward, reward, atol=0.01)
    np.testing.assert_allclose(batch.discount, expected.gamma)
    assert parts.learner.agent.value_range == (expected.value_range and pytest.approx(expected.value_range))


@pytest.mark.parametrize(("limit", "gamma"), [(5, 0.9), (20, 0.95), (50, 0.98), (500, 0.99)])
def test_the_default_discount_follows_the_time_limit(collected, toy, limit, gamma):
    parts = collected(*toy, f"task.max_episode_steps={limit}", "env.num_envs=1", steps=limit)
    np.testing.assert_allclose(parts.buffer.sample(4).discount, gamma)


@pytest.mark.parametrize(
    ("name", "bounds"), [("Plane", (-20, 0)), ("ZeroOne", (0, 20)), ("OwnEnding", (0, 1)), ("Dense", None)]
)
def test_targets_are_clipped_to_the_possible_returns(collected, toy, name, bounds):
    agent = collected(*toy, f"env.id=tests.toy_envs:{name}-v0").learner.agent
    assert agent.value_range == (bounds and pytest.approx(bounds))


def five_sent_actions(collector):
    sent, send = [], collector.envs.send
    collector.envs.send = lambda action: (sent.append(action[0]), send(action))
    for _ in range(5):
        collector.begin_step()
        collector.finish_step()
    return sent


def test_a_relative_action_is_stored_as_chosen_and_sent_as_a_joint_target(collected):
    parts = collected("env=hand_reach", "env.num_envs=1", "actions.relative=0.1", "task.max_episode_steps=5")
    sent = five_sent_actions(parts.collector)
    stored, servos = parts.buffer.export(), parts.plan.description.structure.servos
    joints = stored.state.observation[:, list(servos.joints)]
    still = 2 * (joints - servos.low) / np.subtract(servos.high, servos.low) - 1
    np.testing.assert_allclose(sent, np.clip(still + 0.1 * stored.action, -1, 1), atol=1e-5)


def test_a_scaled_action_is_stored_as_chosen_and_the_saved_policy_scales_it_too(collected, toy, tmp_path):
    parts = collected(*toy, "env.num_envs=1", "actions.scale=0.25", "task.max_episode_steps=5")
    sent = five_sent_actions(parts.collector)
    stored = parts.buffer.export()
    np.testing.assert_allclose(sent, stored.action / 4)
    parts.evaluator.policy.save(tmp_path / "policy.pt")
    chosen, _ = parts.learner.agent.act(stored.state, np.zeros((5, 0)))
    np.testing.assert_allclose(herl.load_policy(tmp_path).act(stored.state), chosen / 4, atol=1e-6)


@pytest.mark.parametrize(("option", "channel"), [("sampler", "main"), ("actor_sampler", "actor")])
def test_td_errors_reach_the_priorities(collected, toy, option, channel):
    parts = collected(*toy, f"{option}=prioritized", steps=160)
    assert np.ptp(parts.buffer.sample(64, channel=channel).weight) == 0
    parts.learner.begin_step(160, stride=0)
    parts.learner.finish_step()
    assert np.ptp(parts.buffer.sample(64, channel=channel).weight) > 0.1


def test_switching_the_relay_off_keeps_the_direction_from_the_effector(collected):
    changes = [[], ["replay.relay=false"], ["replay.relay=false", "inputs.effector_direction=false"]]
    on, off, without = (
        collected("env=fetch_pick_and_place", "env.num_envs=1", *each).learner.agent for each in changes
    )
    assert on.inputs.size == off.inputs.size > without.inputs.size


def test_a_pen_can_reach_its_own_pose_whatever_the_strictness(collected):
    task = collected("env=hand_pen", "env.num_envs=1", "env.strictness=1").plan.task
    pose = np.array([[0, 0, 0.15, -np.cos(0.25), -np.sin(0.25), 0, 0]])
    assert task.reward(pose, pose, {}) == 0


@pytest.mark.parametrize(
    "setting",
    [
        "noise=0.5",
        "spread=3",
        "correlation=0.5",
        "random_share=0.9",
        "relay_share=0.1",
        "relay_updates=2",
    ],
)
def test_each_key_of_exploration_changes_the_actions(collected, toy, setting):
    def actions(*more):
        parts = collected(*toy, "task.effector=[2,1,0]", "replay.relay=true", *more, steps=80, updates=1)
        return parts.buffer.export().action

    assert not np.allclose(actions(f"exploration.{setting}"), actions())


def test_a_stochastic_agent_gets_no_noise(collected, toy):
    assert "noise" not in collected(*toy, "agent=sac").collector.exploration.explorers
