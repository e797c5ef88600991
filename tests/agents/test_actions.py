from dataclasses import asdict

import numpy as np
import pytest
import torch

from herl.agents import Actions
from herl.envs import describe, make_vector_env


def test_a_choice_moves_the_target_away_from_the_joint_and_stays_in_bounds():
    actions = Actions({"joints": (2, 0), "low": (0.0, -1.0), "high": (4.0, 0.0)}, relative=0.5)
    observation = torch.tensor([-0.1, 9.0, 1.0])
    assert actions(observation, torch.tensor([0.0, 0.0])).tolist() == pytest.approx([-0.5, 0.8])
    assert actions(observation, torch.tensor([-0.4, 1.0])).tolist() == pytest.approx([-0.7, 1.0])
    assert actions.choice(observation, torch.tensor([-0.7, 0.9])).tolist() == pytest.approx([-0.4, 0.2])


def test_choosing_nothing_holds_the_shadow_hand_nearly_still():
    description = describe("HandReach-v3")
    actions, envs = (
        Actions(asdict(description.structure.servos), 0.3),
        make_vector_env(description, 1, workers=0),
    )
    first = envs.reset([0])

    def travel(command):
        envs.reset([0])
        envs.send(command)
        return np.linalg.norm(envs.receive().reached.achieved_goal - first.achieved_goal)

    # It sags a little under gravity.
    still = actions(torch.tensor(first.observation), torch.zeros(1, 20)).numpy()
    assert travel(still) < 0.3 * travel(np.zeros((1, 20)))


def test_relative_choices_become_the_environments_actions_and_back():
    actions = Actions({"joints": (0,), "low": (0.0,), "high": (4.0,)}, relative=0.5)
    assert actions.to_env(np.array([1.0]), np.array([0.4])) == pytest.approx([-0.3])
    assert actions.from_env(np.array([1.0]), np.array([-0.3])) == pytest.approx([0.4])
