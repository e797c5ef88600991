import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from herl.envs import TaskOverrides, describe
from herl.errors import InputError, UserCodeError
from herl.replay import GoalMixture, ReplayBuffer
from herl.structure import Reflection, Symmetry, TaskStructure
from tests.toy_envs import QUIRKS, Dense, EndsOnSuccess, Plane, box

BOX = "tests.toy_envs:PlainBox-v0"
INDICES = {"achieved_goal_indices": [0, 1], "desired_goal_indices": [2, 3]}


def toy(name):
    return f"tests.toy_envs:{name}-v0"


def collect(description, envs, goals):
    """A buffer of episodes that wander towards their goals, and the steps in the order of its row ids."""
    buffer = ReplayBuffer(1000, description.task, gamma=0.5, goals=goals)
    random, state, steps = np.random.default_rng(0), envs.reset([1]), []
    while len(buffer) < 400:
        action = random.uniform(-1, 1, (1, description.spec.action_size))
        if action.shape == state.desired_goal.shape and len(steps) % 100 < 50:
            action = 0.3 * action + 0.7 * np.sign(state.desired_goal - state.achieved_goal)
        elif len(steps) % 100 < 75:
            action = np.abs(action)
        envs.send(action)
        steps.append((state, action, envs.receive()))
        buffer.add_vector_step(*steps[-1])
        state = steps[-1][2].start
    return buffer, steps


def by_hand(name, achieved, goal, action, extras):
    """The reward and the ending of one row under any goal, from each toy's definition."""
    offset = achieved - goal
    gap, wall = np.linalg.norm(offset), np.abs(achieved).max() >= 1
    near = {
        "WrongBatch": np.linalg.norm(offset[:2]) < 0.12,
        "Asymmetric": -0.05 < offset[0] < 0.3 and abs(offset[1]) < 0.12,
        "NeedsInfo": gap < extras.get("info_tolerance", [0])[0],
        "OddUnits": gap < 120,
    }.get(name, gap < 0.12)
    return {
        "ZeroOne": (near, False),
        "Dense": (-gap, False),
        "OmittedPenalty": (near - 1.0 - 0.05 * np.square(action).sum(), False),
        "EndsOnSuccess": (near - 1.0, near),
        "DenseEndsOnSuccess": (-gap, near),
        "OwnEnding": (near, near),
        "Crash": (near - 2.0 * wall, wall),
        "SuccessOrCrash": (near, near or wall),
    }.get(name, (near - 1.0, False))


@pytest.mark.parametrize("id", QUIRKS)
def test_relabelled_rewards_and_endings_match_a_row_by_row_reference(id, described, make):
    description, name = described(id), id.split(":")[1].removesuffix("-v0")
    goals = GoalMixture(original=1, future=1, episode=1)
    buffer, steps = collect(description, make(description, 1, workers=0), goals)
    batch, rewarded = buffer.sample(800), 0
    for row, goal, reward, discount in zip(
        batch.ids, batch.state.desired_goal, batch.reward, batch.discount, strict=True
    ):
        state, action, step = steps[row]
        if np.array_equal(goal, state.desired_goal[0].astype(np.float32)):
            expected = step.reward[0], step.terminated[0]
        else:
            expected = by_hand(name, step.reached.achieved_goal[0], goal, action, step.extras)
        assert (reward, discount == 0) == (pytest.approx(float(expected[0]), abs=1e-5), expected[1])
        rewarded += reward > batch.reward.mean()
    assert 50 < rewarded < 750


@pytest.mark.parametrize(
    ("name", "reward_range", "ends_on_success", "finding"),
    [
        ("Wrapped", (-1, 0), False, "takes batches"),
        ("SingleGoal", (-1, 0), False, "one goal at a time"),
        ("WrongBatch", (-1, 0), False, "one goal at a time"),
        ("NeedsInfo", (-1, 0), False, "info['tolerance'] is stored"),
        ("ZeroOne", (0, 1), False, "info['success'] reports success"),
        ("Dense", None, False, "dense reward"),
        ("OmittedPenalty", None, False, "step adds"),
        ("EndsOnSuccess", (-1, 0), True, "success ends an episode"),
        ("DenseEndsOnSuccess", None, True, "success ends an episode"),
        ("OwnEnding", (0, 1), True, "sparse reward: 0 or 1"),
        ("Crash", None, False, "end for another reason"),
        ("MovingGoal", (-1, 0), False, "the goal moves"),
        ("JumpingGoal", (-1, 0), False, "the goal moves"),
        ("HiddenPosition", (-1, 0), False, "lacks the achieved goal"),
    ],
)
def test_probing_finds_each_quirk(name, reward_range, ends_on_success, finding, described):
    description = described(toy(name))
    assert (description.task.reward_range, description.ends_on_success) == (reward_range, ends_on_success)
    assert description.observation_holds_achieved_goal == (name != "HiddenPosition")
    assert finding in "\n".join(description.findings)


def test_the_tolerance_is_found_in_the_environments_own_units(described):
    assert described(toy("OddUnits")).tolerance == pytest.approx(120, rel=0.1)


def test_an_ending_on_success_is_found_where_random_play_never_succeeds(register):
    assert describe(register(EndsOnSuccess), {"size": 6, "tolerance": 0.01}).ends_on_success


def test_without_a_success_to_see_probing_says_so_and_takes_the_users_word(register):
    class Private(EndsOnSuccess):
        goal = property(
            lambda self: np.frombuffer(self._goal), lambda self, goal: setattr(self, "_goal", goal.tobytes())
        )

    id, kwargs, goals = register(Private), {"size": 6, "tolerance": 0.01}, np.zeros((2, 6))
    assert "set task.ends_on_success=true" in "\n".join(describe(id, kwargs).findings)
    task = describe(id, kwargs, TaskOverrides(ends_on_success=True)).task
    assert task.terminated(goals, goals + np.array([[0], [1]]), {}).tolist() == [True, False]


@pytest.mark.parametrize("continuing", [True, False])
def test_a_maze_ends_on_success_only_if_it_is_told_to(continuing):
    description = describe("PointMaze_UMaze-v3", {"continuing_task": continuing})
    ended = description.task.terminated(np.zeros((2, 2)), np.array([[0.4, 0], [0.5, 0]]), {})
    assert ended.tolist() == [not continuing, False]
    assert (description.task.reward_range, description.success_key) == ((0, 1), "success")


def test_overrides_win_over_findings():
    overrides = TaskOverrides(
        max_episode_steps=7,
        batched_reward=False,
        info_keys=["is_success"],
        reward_range=(-3, 1),
        ends_on_success=False,
        success_key="done_well",
        observation_holds_achieved_goal=False,
        effector=[1, 0],
        goal_embedding=lambda goals: 2 * goals,
    )
    description = describe(toy("EndsOnSuccess"), overrides=overrides)
    task, goals = description.task, np.ones((1, 2))
    assert (description.spec.max_episode_steps, task.reward_range) == (7, (-3, 1))
    assert (description.success_key, description.structure.effector) == ("done_well", (1, 0))
    assert list(description.columns) == ["info_is_success"]
    assert not any([description.ends_on_success, description.observation_holds_achieved_goal])
    assert not task.compute_reward.batched
    assert not task.terminated(goals, goals, {"info_is_success": [True]}).any()
    assert task.embed(goals).tolist() == [[2, 2]]


def test_a_plain_box_has_no_task(described):
    description = described(BOX)
    assert (description.task, description.spec.observation_size, description.spec.goal_size) == (None, 4, 0)


@pytest.mark.parametrize(
    "hooks",
    [
        {**INDICES, "tolerance": 0.3},
        {**INDICES, "reward": lambda achieved, goal, info: float(np.linalg.norm(achieved - goal) <= 0.3) - 1},
        {
            "state_to_goal": lambda observation: observation[:2],
            "desired_goal_indices": [2, 3],
            "tolerance": 0.3,
        },
        {"achieved_goal_indices": [0, 1], "fixed_goal": [0.5, 0.5], "tolerance": 0.3},
    ],
)
def test_hooks_give_a_plain_box_goals_and_replace_its_reward(hooks, make):
    description = describe(BOX, overrides=TaskOverrides(**hooks))
    _, steps = collect(description, make(description, 1, workers=0), GoalMixture(future=1))
    assert description.spec.observation_size == (4 if "fixed_goal" in hooks else 2)
    for _, _, step in steps:
        observation, achieved, goal = (part[0] for part in step.reached)
        np.testing.assert_array_equal(achieved, observation[:2])
        assert step.reward[0] == float(np.linalg.norm(achieved - goal) <= 0.3) - 1
    assert {step.reward[0] for _, _, step in steps} == {-1, 0}
    assert description.task.reward_range == (-1, 0)


def with_spaces(action_space=None, **observation_spaces):
    def build():
        env = Plane()
        env.action_space = action_space or env.action_space
        env.observation_space = spaces.Dict({**env.observation_space.spaces, **observation_spaces})
        return env

    return build


class IgnoresItsGoals(Plane):
    def compute_reward(self, achieved, goal, info):
        return info["is_success"] - 1.0


class ReadsItsLiveGoal(Plane):
    def compute_reward(self, achieved, goal, info):
        return self.is_near(achieved, self.goal) - 1.0


class ReadsText(Plane):
    def compute_reward(self, achieved, goal, info):
        return self.is_near(achieved, goal) - 1.0 - (info["mood"] == "bad")

    def report(self, action):
        return {"mood": "good"}


class HiddenBonus(Dense):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward + 5 * info["is_success"], terminated, truncated, info


class TakesNoInfo(gymnasium.Wrapper):
    def compute_reward(self, achieved, goal):
        return self.env.compute_reward(achieved, goal, {})


class OldReset(Plane):
    def reset(self, **arguments):
        return super().reset(**arguments)[0]


@pytest.mark.parametrize(
    ("entry_point", "message"),
    [
        (with_spaces(spaces.Box(0, 3, (2,), int)), "which no agent takes"),
        (with_spaces(box(2)), "unbounded actions"),
        (with_spaces(camera=spaces.Box(0, 1, (64, 64, 3))), r"\['camera'\] looks like an image"),
        (with_spaces(mission=spaces.Text(9)), r"\['mission'\] is a Text space"),
        (with_spaces(achieved_goal=box(3)), "3 numbers in achieved_goal and 2 in desired_goal"),
        (with_spaces(observation=box(5)), r"\['observation'\] has shape \(2,\)"),
        (IgnoresItsGoals, "same reward at the goal as away from it"),
        (ReadsItsLiveGoal, "stateful"),
        (ReadsText, r"info\['mood'\], which herl can store only as a number"),
        (HiddenBonus, "with the goal, by up to 5,"),
        (lambda: TakesNoInfo(Plane()), r"no compute_reward\(achieved_goal, desired_goal, info\)"),
        (OldReset, r"must return \(observation, info\)"),
        (
            lambda: gymnasium.wrappers.TransformReward(Plane(), lambda reward: 10 * reward),
            "with the goal, by up to 9,",
        ),
    ],
)
def test_an_unfit_environment_is_refused_with_the_reason(entry_point, message, register):
    with pytest.raises(InputError, match=message):
        describe(register(entry_point))


def test_a_missing_time_limit_is_refused_unless_one_is_given(register):
    id = register(Dense, max_episode_steps=None)
    with pytest.raises(InputError, match="no time limit"):
        describe(id)
    assert describe(id, overrides=TaskOverrides(max_episode_steps=9)).spec.max_episode_steps == 9


@pytest.mark.parametrize(
    ("id", "kwargs", "message"),
    [
        ("FetchPush-v1", {}, "Use 'FetchPush-v4'"),
        ("FetchPush-v2", {}, "Use 'FetchPush-v4'"),
        ("AntMaze_UMaze-v3", {}, "Use 'AntMaze_UMaze-v5'"),
        ("HandReach", {}, "Use 'HandReach-v3'"),
        ("FetchPsuh-v4", {}, "Did you mean 'FetchPush-v4'"),
        ("no_such_package.envs:Task-v0", {}, "there is no module 'no_such_package'"),
        ("FrankaKitchen-v1", {}, "stateful"),
        (toy("Plane"), {"sise": 3}, "does not take these env.kwargs.*'sise'"),
    ],
)
def test_a_wrong_id_or_argument_gets_a_suggestion(id, kwargs, message):
    with pytest.raises(InputError, match=message):
        describe(id, kwargs)


MIRROR = Symmetry(Reflection.of(3), Reflection.of(2), Reflection.of(2))


@pytest.mark.parametrize(
    ("id", "overrides", "message"),
    [
        (BOX, INDICES, "no compute_reward.*task.tolerance"),
        (BOX, {"tolerance": 0.1}, "need goals"),
        (BOX, {"achieved_goal_indices": [0]}, "exactly one of task.desired_goal_indices and task.fixed_goal"),
        (BOX, {**INDICES, "desired_goal_indices": [3, 4]}, "between 0 and 3"),
        (toy("Plane"), INDICES, "keys achieved_goal and desired_goal already"),
        (toy("Plane"), {"effector": [0, 2]}, "between 0 and 1"),
        (toy("Plane"), {"structure": TaskStructure(symmetries={"flip": MIRROR})}, r"'flip'.*\(3, 2, 2\)"),
        (toy("Plane"), {"max_episode_steps": 0}, "must be positive"),
        (toy("Plane"), {"reward": "my.function"}, "must be a function"),
        (toy("Plane"), {"reward_range": (1, 0)}, r"\[least, greatest\]"),
        (toy("NeedsInfo"), {"info_keys": ["tolerence"]}, "Did you mean 'tolerance'"),
        (toy("Dense"), {"ends_on_success": True}, "compute_terminated"),
    ],
)
def test_a_wrong_override_is_refused_with_the_fix(id, overrides, message):
    with pytest.raises(InputError, match=message):
        describe(id, overrides=TaskOverrides(**overrides))


def test_an_error_in_the_users_reward_shows_their_traceback():
    def broken(achieved, goal, info):
        return info["absent"]

    with pytest.raises(UserCodeError, match=r"(?s)in broken.*KeyError: 'absent'"):
        describe(toy("Plane"), overrides=TaskOverrides(reward=broken))
