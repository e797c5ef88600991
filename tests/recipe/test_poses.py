"""Goals with an angle: recognizing them, and seeing and acting in the frame of the body."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import herl
from herl.agents import Actions, Inputs
from herl.envs import TaskOverrides, describe
from herl.errors import InputError
from herl.recipe import find_recipe


class Plate(gymnasium.Env):
    """A finger pushes a round plate, which turns with the part of the step that rubs along its rim."""

    period, drive = 2 * np.pi, np.eye(2)
    action_space = spaces.Box(-1, 1, (2,))
    observation_space = spaces.Dict(
        {
            key: spaces.Box(-np.inf, np.inf, (size,), float)
            for key, size in {"observation": 5, "achieved_goal": 3, "desired_goal": 3}.items()
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side, angle, wanted = self.np_random.uniform(-np.pi, np.pi, 3)
        self.finger, self.pose = np.zeros(2), np.array([0.08 * np.cos(side), 0.08 * np.sin(side), angle])
        self.goal, self.steps = np.array([*self.np_random.uniform(-0.15, 0.15, 2), wanted]), 0
        return self.observe(), {}

    def step(self, action):
        step = 0.03 * self.drive @ action
        self.finger, self.steps = self.finger + step, self.steps + 1
        offset = self.pose[:2] - self.finger
        if (gap := np.linalg.norm(offset)) < 0.06:
            turn = (step[0] * offset[1] - step[1] * offset[0]) / gap / 0.06
            self.pose = np.array([*(self.finger + offset * 0.06 / gap), self.pose[2] + turn])
        reward = float(self.compute_reward(self.pose, self.goal, {}))
        return self.observe(), reward, False, self.steps == 40, {"is_success": reward == 0}

    def observe(self):
        observation = np.array([self.pose[2], *self.finger, *self.pose[:2]])
        return {"observation": observation, "achieved_goal": self.pose, "desired_goal": self.goal}

    def compute_reward(self, achieved, goal, info):
        offset = achieved - goal
        turn = (offset[..., 2] + self.period / 2) % self.period - self.period / 2
        return ((np.linalg.norm(offset[..., :2], axis=-1) < 0.04) & (np.abs(turn) < 0.3)) - 1.0


class Skewed(Plate):
    drive = np.array([[0, 1], [1, 0]])


class Unwrapped(Plate):
    period = 1e3


def settings_for(env):
    return {key: value for _, settings in find_recipe(describe(env)) for key, value in settings.items()}


def test_a_pose_gets_an_effector_for_its_position_and_the_frame_of_its_angle():
    settings = settings_for(Plate)
    structure = settings["task.structure"]
    assert (structure["effector"], structure["body"]["orientation"]) == ([1, 2], [0])
    assert (settings["actions.heading"], settings["inputs.rotations"]) == (0, True)


def test_actions_that_do_not_follow_the_axes_stay_in_the_worlds_frame():
    settings = settings_for(Skewed)
    assert (settings["task.structure"]["body"]["orientation"], settings["inputs.rotations"]) == ([], True)
    assert "actions.heading" not in settings


def test_an_effector_that_is_given_for_all_three_numbers_is_kept():
    description = describe(Plate, {}, TaskOverrides(effector=[1, 2, 0]))
    settings = {key: value for _, each in find_recipe(description) for key, value in each.items()}
    assert (settings["task.structure"]["effector"], "inputs.rotations" in settings) == ([1, 2, 0], False)


def test_a_number_that_does_not_wrap_is_no_angle():
    assert "inputs.rotations" not in settings_for(Unwrapped)


@pytest.mark.parametrize(("task", "is_strict"), [("Drawer", True), ("Valve", False)])
def test_the_tolerance_of_an_angle_is_not_tightened_by_stretching_its_offset(task, is_strict):
    # Stretched by 1.33, an offset of three quarters of a turn would count as arrival.
    assert ("env.strictness" in settings_for(f"experiments.suite:{task}-v0")) == is_strict


def test_an_action_is_turned_by_the_heading_and_back():
    actions, observation = Actions(None, heading=1), np.array([[7, np.pi / 2]])
    sent = actions.to_env(observation, np.array([[0.5, 0.25, 1]]))
    np.testing.assert_allclose(sent, [[-0.25, 0.5, 1]], atol=1e-6)
    np.testing.assert_allclose(actions.from_env(observation, sent), [[0.5, 0.25, 1]], atol=1e-6)


def test_the_features_are_the_same_when_the_whole_scene_is_turned():
    keys = {"goal": "relative", "rotations": True, "effector_gap": True, "drop_details": True}
    inputs = Inputs(3, 3, (0, 1), (0, 1, 2), {"orientation": (2,)}, **keys)
    # The finger is 1 behind the body, whose goal lies 2 to its left and a quarter turn on.
    ahead = [[0, 1, 0], [1, 1, 0], [1, 3, np.pi / 2]]
    turned = [[5, 4, np.pi / 2], [5, 5, np.pi / 2], [3, 5, -np.pi]]
    for scene in ahead, turned:
        np.testing.assert_allclose(inputs.join(*torch.tensor(scene)), [1, 0, 0, 2, 1, 0, 0, 0, 0], atol=1e-6)


def test_a_run_saves_the_heading_with_its_policy_and_resumes(tmp_path):
    seen = []

    class Compares(herl.Callback):
        def on_end(self, run):
            seen.append(run.policy)

    short = ["total_steps=8000", "learning.updates_per_step=0.01", "evaluation.final_episodes=2", "cores=1"]
    herl.train(Plate, overrides=short, callbacks=[Compares()], run_dir=tmp_path)
    policy, (observation, _) = herl.load_policy(tmp_path), Plate().reset(seed=0)
    assert policy.network.actions.heading == 0
    np.testing.assert_array_equal(policy(observation), seen[0](observation))
    assert herl.train(Plate, resume=tmp_path, total_steps=8400).env_steps == 8400


def test_a_heading_without_its_body_is_refused(toy, tmp_path):
    with pytest.raises(InputError, match="orientation of the body"):
        herl.train(overrides=[*toy, "actions.heading=99"], run_dir=tmp_path / "run")
