import gymnasium
import mujoco
import numpy as np
import pytest

from herl.core.spec import Entry, EnvSpec
from herl.envs import TaskOverrides, describe
from herl.envs.direct_backend import DirectVectorEnv
from herl.errors import InputError, RunError
from herl.tasks.geometric import PositionTask

FETCH = ["FetchReach-v4", "FetchPush-v4", "FetchPickAndPlace-v4", "FetchSlide-v4"]
HAND = [
    "HandReach-v3",
    "HandManipulateBlockRotateXYZ-v1",
    "HandManipulateEggFull-v1",
    "HandManipulatePenRotate-v1",
]


def meddle(spec, state, random):
    """Random actions, which lean towards the object where the gripper has one."""
    actions = random.uniform(-1, 1, (len(state.observation), spec.action_size))
    if spec.observation_size == 25:
        actions[:, :3] = 0.4 * actions[:, :3] + 12 * state.observation[:, 6:9]
    return actions.clip(-1, 1).astype(np.float32)


def run(envs, spec, state, steps):
    """Every number that the steps return, and the state that they end in."""
    random, numbers = np.random.default_rng(0), []
    for _ in range(steps):
        envs.send(meddle(spec, state, random))
        step = envs.receive()
        state = step.start
        numbers.append(np.column_stack([*step.reached, *state, step.reward, step.truncated]))
    return np.array(numbers), state


@pytest.mark.parametrize("backend", ["direct", "gymnasium"])
@pytest.mark.parametrize("id", [*FETCH, "FetchPushDense-v4", *HAND])
def test_steps_match_the_stock_environment_through_contacts_and_resets(id, backend, make):
    limit = 20 if id.startswith("Fetch") else 6
    description = describe(id, overrides=TaskOverrides(max_episode_steps=limit))
    spec, random = description.spec, np.random.default_rng(1)
    envs = make(description, 2, backend=backend, workers=int(backend == "direct"))
    stock = gymnasium.make(id, max_episode_steps=limit)

    def assert_same(state, observation):
        for ours, theirs in zip(state, spec.flatten(observation), strict=True):
            np.testing.assert_allclose(ours[1], theirs, rtol=2e-7, atol=1e-12)

    state, travel = envs.reset([3, 4]), 0.0
    assert_same(state, stock.reset(seed=4)[0])
    for _ in range(2 * limit + 3):
        actions = meddle(spec, state, random)
        envs.send(actions)
        step = envs.receive()
        observation, reward, terminated, truncated, info = stock.step(actions[1])
        assert_same(step.reached, observation)
        assert step.reward[1] == pytest.approx(reward, abs=1e-6)
        assert (step.terminated[1], step.truncated[1]) == (terminated, truncated)
        assert step.success[1] == info["is_success"]
        assert_same(step.start, stock.reset()[0] if truncated else observation)
        travel += np.abs(step.reached.achieved_goal - state.achieved_goal)[1].sum()
        state = step.start
    assert travel > 0.05


def test_success_and_reward_are_reported_at_the_goal(described, make):
    envs = make(described("FetchReach-v4"), 2)
    state = envs.reset([0, 1])
    for _ in range(12):
        towards = 10 * (state.desired_goal - state.achieved_goal) * [[1], [-1]]
        envs.send(np.column_stack([towards, [0, 0]]))
        step = envs.receive()
        state = step.start
    assert (step.success.tolist(), step.reward.tolist()) == ([1, 0], [0, -1])


@pytest.mark.parametrize("id", ["FetchPush-v4", "HandManipulateEggFull-v1"])
def test_results_do_not_depend_on_the_threads(id, make):
    description = describe(id, overrides=TaskOverrides(max_episode_steps=8))
    results = []
    for threads in (0, 3):
        envs = make(description, 4, workers=threads)
        results.append(run(envs, description.spec, envs.reset(range(4)), 10)[0])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("backend", ["direct", "gymnasium"])
def test_a_seed_repeats_its_episode_on_a_used_hand(backend, described, make):
    description = described("HandManipulateBlockRotateXYZ-v1")
    envs = make(description, 1, backend=backend, workers=0)
    first, second = (run(envs, description.spec, envs.reset([5]), 5)[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("id", "reduce"),
    [
        ("FetchPush-v4", False),
        ("FetchPickAndPlace-v4", False),
        ("FetchPickAndPlace-v4", True),
        (HAND[2], False),
    ],
)
def test_a_saved_state_continues_bit_for_bit(id, reduce, make):
    description = describe(id, overrides=TaskOverrides(max_episode_steps=12))
    first, second = (make(description, 2, reduced_physics=reduce) for _ in range(2))
    _, state = run(first, description.spec, first.reset([0, 1]), 9)
    second.reset([8, 9])
    second.load_state_dict(first.state_dict())
    np.testing.assert_array_equal(*(run(envs, description.spec, state, 8)[0] for envs in (first, second)))


def test_a_state_of_other_simulators_is_refused(described, make):
    description = described("FetchPush-v4")
    with pytest.raises(InputError, match="saved settings"):
        make(description, 2).load_state_dict(make(description, 2, reduced_physics=True).state_dict())


def test_returned_arrays_are_not_reused(described, make):
    description = described("FetchPush-v4")
    envs = make(description, 1)
    state = envs.reset([0])
    kept = [part.copy() for part in state]
    run(envs, description.spec, state, 51)
    for part, copy in zip(state, kept, strict=True):
        np.testing.assert_array_equal(part, copy)


def test_nan_actions_stop_the_run(described, make):
    envs = make(described("FetchReach-v4"), 1)
    envs.reset([0])
    with pytest.raises(RunError, match="NaN actions"):
        envs.send(np.full((1, 4), np.nan))


@pytest.mark.parametrize("id", FETCH)
def test_the_reduced_gripper_stays_within_millimetres_of_the_stock_one(id, described, make):
    description, random = described(id), np.random.default_rng(0)
    both = [make(description, 3, reduced_physics=reduce) for reduce in (False, True)]
    stock, reduced = (envs.reset(range(3)) for envs in both)
    np.testing.assert_allclose(reduced.observation, stock.observation, atol=2e-4)
    np.testing.assert_array_equal(reduced.desired_goal, stock.desired_goal)
    above = stock.observation[:, :3] * [1, 1, 0] + [0, 0, 0.62]
    gaps = []
    for _ in range(45):
        actions = random.uniform(-1, 1, (3, 4))
        actions[:, :3] += 6 * (above - stock.observation[:, :3])
        for envs in both:
            envs.send(actions)
        stock, reduced = (envs.receive().reached for envs in both)
        gaps.append(np.linalg.norm(stock.observation[:, :3] - reduced.observation[:, :3], axis=1))
    # With no feedback, the error of the longer substeps adds up over the episode.
    mean, worst = (0.0015, 0.003) if "Slide" in id or "Pick" in id else (0.004, 0.009)
    assert 0 < np.mean(gaps) < mean
    assert np.max(gaps) < worst


def test_actions_that_lift_the_block_in_reduced_physics_lift_it_in_the_stock_one(described, make):
    both = [make(described("FetchPickAndPlace-v4"), 4, reduced_physics=reduce) for reduce in (False, True)]
    stock, reduced = (envs.reset(range(4)) for envs in both)
    for height, fingers, steps in [(0.06, 1, 10), (0, 1, 6), (0, -1, 4), (0.05, -1, 10)]:
        for _ in range(steps):
            actions = np.column_stack(
                [12 * (reduced.observation[:, 6:9] + [0, 0, height]), np.full(4, fingers)]
            )
            for envs in both:
                envs.send(actions)
            stock, reduced = (envs.receive().reached for envs in both)
    assert (stock.achieved_goal[:, 2] > 0.55).all()
    np.testing.assert_allclose(reduced.achieved_goal, stock.achieved_goal, atol=0.005)


def test_the_reduced_puck_slides_as_far_as_the_stock_one_and_does_not_rattle(described):
    paths = []
    for reduced in (False, True):
        robot = described("FetchSlide-v4").make_robot(1, reduced)
        robot.reset(0, np.random.default_rng(0))
        (data,), path = robot.data, []
        puck = data.joint("object0:joint")
        puck.qpos[:2], puck.qvel[:2] = (1.2, 0.75), (0.7, 0)
        for _ in range(25):
            mujoco.mj_step(robot.model, data, robot.substeps)
            path.append(puck.qpos[:3].copy())
        paths.append(np.array(path))
    stock, reduced = paths
    assert stock[-1, 0] > 1.4
    np.testing.assert_allclose(reduced[-1], stock[-1], atol=0.01)
    assert np.ptp(reduced[:, 2]) < 0.001


@pytest.mark.parametrize("id", HAND)
def test_the_reduced_hand_settles_where_the_stock_one_does(id, described, make):
    both = [make(described(id), 3, reduced_physics=reduce) for reduce in (False, True)]
    actions = np.random.default_rng(0).uniform(-0.2, 0.2, (3, 20))
    for envs in both:
        envs.reset(range(3))
    for _ in range(15):
        for envs in both:
            envs.send(actions)
        stock, reduced = (envs.receive().reached for envs in both)
    assert 0 < np.abs(stock.observation - reduced.observation)[:, :24].mean() < 0.01
    assert np.median(np.abs(stock.achieved_goal - reduced.achieved_goal)[:, :3]) < 0.002


@pytest.mark.parametrize("id", HAND[:2])
def test_a_held_action_ends_where_its_repetitions_do(id, make):
    description = describe(id, {}, TaskOverrides(max_episode_steps=12))
    held, plain = make(description, 2, action_repeat=4), make(description, 2)
    for envs in held, plain:
        envs.reset([0, 1])
    for number, actions in enumerate(np.random.default_rng(0).uniform(-0.5, 0.5, (3, 2, 20)), 1):
        held.send(actions)
        long = held.receive()
        for _ in range(4):
            plain.send(actions)
            short = plain.receive()
        np.testing.assert_array_equal(long.reached.observation, short.reached.observation)
        assert long.reward.tolist() == short.reward.tolist()
        assert long.truncated.tolist() == [number == 3] * 2


@pytest.mark.parametrize("id", ["FetchPush-v4", "FetchPickAndPlace-v4"])
def test_a_repeated_fetch_action_matches_the_gymnasium_back_end_up_to_the_time_limit(id, make):
    description, results = describe(id, {"max_episode_steps": 8}), []
    for backend in ("direct", "gymnasium"):
        envs = make(description, 2, backend=backend, workers=0, action_repeat=3)
        results.append(run(envs, description.spec, envs.reset([0, 1]), 7)[0])
    np.testing.assert_allclose(*results, atol=2e-5)
    assert results[0][:, 0, -1].tolist() == [0, 0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("id", "kwargs", "direct"),
    [
        ("FetchReach-v4", {"render_mode": "rgb_array"}, True),
        ("HandManipulateEgg_BooleanTouchSensors-v1", {}, False),
    ],
)
def test_the_direct_back_end_takes_a_render_mode_but_no_touch_sensors(id, kwargs, direct):
    assert describe(id, kwargs).supports_direct == direct


def test_a_hand_goal_that_gymnasium_robotics_cannot_draw_is_refused():
    with pytest.raises(InputError, match="target_rotation to one of"):
        describe(HAND[1], {"target_rotation": "fixed"})


class Cart:
    """A `Robot` with no Gymnasium environment behind it: 1 kg on a rail, with a motor of 1 N."""

    substeps, relative_control, parallel_resets = 10, False, False

    def __init__(self, count):
        self.model = mujoco.MjModel.from_xml_string(
            '<mujoco><option timestep="0.1" integrator="RK4"/><worldbody><body>'
            '<joint name="x" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/>'
            '</body></worldbody><actuator><motor joint="x"/></actuator></mujoco>'
        )
        self.data = [mujoco.MjData(self.model) for _ in range(count)]

    def reset(self, index, random):
        mujoco.mj_resetData(self.model, self.data[index])
        return np.array([2.0])

    def control(self, actions):
        for data, action in zip(self.data, actions, strict=True):
            data.ctrl[:] = action

    def observe(self):
        positions = np.array([data.qpos for data in self.data])
        return positions, positions


def test_any_robot_is_stepped_without_a_gymnasium_environment():
    entries = (Entry((), (1,)),)
    spec = EnvSpec("Cart", 2, entries, entries, entries, (-1.0,), (1.0,), (1,))
    envs = DirectVectorEnv(Cart(2), spec, PositionTask(0.1), 0, 1)
    envs.reset([0, 1])
    for _ in range(2):
        envs.send(np.array([[1.0], [-0.5]]))
        step = envs.receive()
    np.testing.assert_allclose(step.reached.achieved_goal, [[2], [-1]], rtol=1e-6)
    assert (step.reward.tolist(), step.truncated.tolist()) == ([0, -1], [True, True])
    assert not step.start.achieved_goal.any()
