import runpy

import gymnasium
import numpy as np
import pytest
from gymnasium_robotics.utils import mujoco_utils, rotations

from herl.envs import TaskOverrides, describe
from herl.envs.inspection import describing
from herl.errors import InputError
from herl.geometry import distance

POSES = [
    "HandManipulateBlockRotateXYZ",
    "HandManipulateEggFull",
    "HandManipulatePenRotate",
    "HandManipulatePenFull",
]


def poses(random, count):
    quaternions = random.normal(size=(count, 4))
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    return np.column_stack([random.normal(1, 0.1, (count, 3)), quaternions])


def turned(goals, angles):
    """Poses turned about their own axes by Euler angles."""
    angles = np.broadcast_to(angles, (len(goals), 3))
    return np.column_stack([goals[:, :3], rotations.quat_mul(goals[:, 3:], rotations.euler2quat(angles))])


@pytest.mark.parametrize("variant", ["", "Dense"])
@pytest.mark.parametrize("name", ["FetchPush", "HandReach", *POSES])
def test_batched_rewards_agree_with_the_stock_environments_single_calls(name, variant, described):
    description = described(f"{name}{variant}-v{ {'FetchPush': 4, 'HandReach': 3}.get(name, 1) }")
    random, size = np.random.default_rng(0), description.spec.goal_size
    if name in POSES:
        goals = poses(random, 400)
        achieved = turned(goals, random.normal(0, 0.05, (400, 3)))
        achieved[:, :3] += random.normal(0, description.tolerance / 2, (400, 3))
        achieved[:100] = turned(achieved[:100], [0, 0, 1.0])
        achieved[100:150, 3:] *= -1
    else:
        goals = random.normal(1, 0.1, (400, size))
        achieved = goals + random.normal(0, description.tolerance / np.sqrt(size), goals.shape)
    expected = [description.template.compute_reward(*pair, {}) for pair in zip(achieved, goals, strict=True)]
    rewards = description.task.reward(achieved.astype(np.float32), goals.astype(np.float32), {})
    np.testing.assert_allclose(rewards, expected, atol=1e-3 if name in POSES else 1e-6)
    assert variant or 0.1 < -np.mean(expected) < 0.9
    assert description.task.reward_range == (None if variant else (-1, 0))
    assert not description.task.terminated(goals, goals, {}).any()


def test_position_goals_embed_as_themselves(described):
    goals = np.array([[1.0, 2, 3]])
    np.testing.assert_array_equal(described("FetchPush-v4").task.embed(goals), goals)


@pytest.mark.parametrize(
    ("name", "shift", "tilt", "spin"),
    [
        (POSES[0], 0, 0.01, 0.01),
        (POSES[1], 0.01, 0.01, 0.01),
        (POSES[2], 0, 0.05, 0),
        (POSES[3], 0.01, 0.05, 0),
    ],
)
def test_embedded_poses_weigh_what_the_reward_weighs(name, shift, tilt, spin, described):
    embed, goals = described(f"{name}-v1").task.embed, poses(np.random.default_rng(0), 5)
    shifted = goals + np.array([0.01, 0, 0, 0, 0, 0, 0])
    others = [
        shifted,
        turned(goals, [0.1, 0, 0]),
        turned(goals, [0, 0, 0.1]),
        goals * [1, 1, 1, -1, -1, -1, -1],
    ]
    for other, expected in zip(others, [shift, tilt, spin, 0], strict=True):
        np.testing.assert_allclose(distance(embed(goals), embed(other)), expected, atol=3e-5)
    np.testing.assert_array_equal(embed(goals, rotation_only=True), embed(shifted, rotation_only=True))


def test_the_effector_is_the_gripper(described):
    description = described("FetchPush-v4")
    env = description.blueprint.make().unwrapped
    observation = env.reset(seed=0)[0]["observation"]
    effector = list(description.structure.effector)
    np.testing.assert_array_equal(observation[effector], env.data.site("robot0:grip").xpos)
    assert described("FetchReach-v4").structure.effector == ()
    assert list(described("FetchSlide-v4").structure.symmetries) == ["left_right"]


@pytest.mark.parametrize(
    ("id", "name", "metres"),
    [
        *((f"Fetch{task}-v4", "left_right", 0.005) for task in ("Reach", "Push", "PickAndPlace", "Slide")),
        *((f"Fetch{task}-v4", "front_back", 0.01) for task in ("Reach", "Push", "PickAndPlace")),
    ],
)
def test_mirrored_actions_from_a_mirrored_start_give_the_mirrored_path(id, name, metres, described):
    """The gripper comes down and knocks the object off centre, so that it slides and turns."""
    description = described(id)
    spec, symmetry = description.spec, description.structure.symmetries[name]
    actions = np.array([[0.1, 0.05, -0.9 if "Pick" in id else 0, -1]] * 5 + [[0.4, 0.5, 0, 0.3]] * 5)
    if "Pick" in id:
        actions[5:, 3] = -1

    def path(mirror_point, mirror_action):
        env = description.blueprint.make().unwrapped
        env.reset(seed=0)
        if env.has_object:
            start = env.initial_gripper_xpos + np.array([0.07, 0.06, 0])
            env.data.joint("object0:joint").qpos[:2] = mirror_point(start)[:2]
        return np.array([spec.flatten(env.step(mirror_action(action))[0]).observation for action in actions])

    straight, mirrored = path(np.asarray, np.asarray), path(symmetry.goal, symmetry.action)
    error = np.abs(symmetry.observation(straight) - mirrored).max(0)
    if spec.observation_size == 25:
        turning = [11, 12, 13, 17, 18, 19]
        assert np.ptp(straight[:, 3:5], axis=0).min() > 0.005
        # A pushed block rattles, so its spin is no test of the mirror. The next test lets it fly.
        error = np.delete(error, turning)
    assert error.max() < metres


@pytest.mark.parametrize(("name", "flip"), [("left_right", [1, -1, 1]), ("front_back", [-1, 1, 1])])
def test_a_block_tumbles_through_the_air_as_its_mirror_image_does(name, flip, described):
    description = described("FetchPickAndPlace-v4")
    env = description.blueprint.make().unwrapped

    def observe(flip):
        env.reset(seed=0)
        block, axes = env.data.joint("object0:joint"), np.prod(flip) * flip
        block.qpos[:3] = env.initial_gripper_xpos + flip * [0.2, 0.3, 0.3]
        block.qpos[3:] = [0.9, *axes * [0.1, 0.3, 0.3]]
        block.qvel = [*flip * [1, 2, 3], *axes * [4, -5, 6]]
        return env.step(np.zeros(4))[0]["observation"]

    straight = observe(np.ones(3))
    assert np.abs(straight[11:20]).min() > 0.02
    mirrored = description.structure.symmetries[name].observation(straight)
    np.testing.assert_allclose(mirrored, observe(np.array(flip)), atol=0.002)


def test_touch_tasks_are_known_but_not_stepped_directly(described, make):
    description = described("HandManipulateEgg_BooleanTouchSensors-v1")
    with pytest.raises(InputError, match="direct back end"):
        make(description, 1, backend="direct")
    envs, stock = make(description, 2, workers=0), gymnasium.make(description.spec.id)
    envs.reset([1, 2])
    stock.reset(seed=2)
    envs.send(np.zeros((2, 20)))
    expected = stock.step(np.zeros(20, np.float32))[0]["observation"]
    np.testing.assert_array_equal(envs.receive().reached.observation[1], expected)
    assert expected[61:].any()


@pytest.mark.slow
def test_a_wrapped_or_overridden_robot_is_probed(register):
    wrapped = describe(register(lambda: gymnasium.Wrapper(gymnasium.make("FetchReach-v4"))))
    assert not wrapped.supports_direct
    assert wrapped.tolerance == pytest.approx(0.05, rel=0.05)
    wide = describe("FetchReach-v4", overrides=TaskOverrides(tolerance=0.2))
    assert wide.task.reward(np.zeros((2, 3)), np.array([[0.19, 0, 0], [0.21, 0, 0]]), {}).tolist() == [0, -1]


@pytest.mark.parametrize("mode", ["rgb_array", "rgb_array_list"])
def test_a_robot_that_can_draw_is_still_the_stock_one(mode):
    description = describe("FetchPush-v4", {"render_mode": mode, "max_episode_steps": 4.0})
    assert description.supports_direct
    assert description.structure.effector
    assert description.spec.max_episode_steps == 4


@pytest.mark.parametrize(
    ("id", "kwargs", "words"),
    [
        ("FetchReach-v4", {"max_episode_steps": True}, "env.kwargs.max_episode_steps must be"),
        ("FetchReach-v4", {"max_episode_steps": 9}, "Give only one"),
        ("FetchReach-v4", {"reward_type": "spares"}, "sparse or dense"),
        ("FetchReach-v4", {"render_mode": "human"}, "needs a display"),
        ("HandManipulateEgg-v1", {"target_rotation": "fixed"}, "z, parallel, xyz"),
    ],
)
def test_an_argument_that_gymnasium_would_fail_on_or_misread_is_refused(id, kwargs, words, monkeypatch):
    monkeypatch.setattr(describing, "has_display", lambda: False)
    with pytest.raises(InputError, match=words):
        describe(id, kwargs, TaskOverrides(max_episode_steps=5))


def test_the_fast_accessors_read_and_write_the_joints_that_the_originals_do():
    env = describe("FetchPush-v4").template
    original = runpy.run_path(mujoco_utils.__file__)
    for field, size in {"qpos": 7, "qvel": 6}.items():
        values = np.arange(size) + 1.0
        getattr(mujoco_utils, f"set_joint_{field}")(env.model, env.data, "object0:joint", values)
        read = getattr(mujoco_utils, f"get_joint_{field}")(env.model, env.data, "object0:joint")
        assert np.array_equal(original[f"get_joint_{field}"](env.model, env.data, "object0:joint"), values)
        getattr(env.data, field)[:] = 0
        assert np.array_equal(read, values)
