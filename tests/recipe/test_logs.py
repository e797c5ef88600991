"""What a run on a dataset chooses from its episodes."""

import numpy as np
import pytest

import herl
from herl.config.stored import read_config
from herl.core.types import Episode
from herl.recipe.logs import for_smooth_actions
from tests.datasets.logs import SMALL, save
from tests.pushers import TOLERANCE, Pusher


@pytest.mark.parametrize(("change", "weights"), [(0.5, []), (0.25, [16]), (0.01, [100])])
def test_the_smoother_the_actions_the_closer_the_actor_keeps_to_them(change, weights):
    action = change * (np.arange(10)[:, None] % 2)
    # The jump between two episodes does not count.
    episodes = [Episode(None, action + level, None, False, {}) for level in (-0.5, 0.5)]
    assert [each.settings["agent.bc_weight"] for each in for_smooth_actions(episodes)] == weights


def pushes(parts):
    """Logs of a finger that heads for the puck, a little unsteadily."""
    env, random, observations, actions = Pusher(parts), np.random.default_rng(0), [], []
    for seed in range(40):
        observation, _ = env.reset(seed=seed)
        action = np.zeros(env.action_space.shape)
        for _ in range(15):
            action = (0.7 * action + random.normal(0, 0.2, action.shape)).clip(-1, 1)
            action[:2] = (action[:2] + 1.5 * (env.puck - env.finger)).clip(-1, 1)
            observations.append(observation["observation"])
            actions.append(action)
            observation = env.step(action)[0]
    return {"observations": observations, "actions": actions, "episode_ends": np.arange(1, 41) * 15}


@pytest.mark.parametrize(
    ("parts", "given", "effector"),
    [
        (("puck", "decoy", "finger"), [], [4, 5]),
        (("puck", "decoy", "finger"), ["task.effector=[]"], []),
        (("puck", "decoy"), [], []),
    ],
)
def test_the_networks_see_the_gap_to_an_effector_that_the_logs_confirm(parts, given, effector, tmp_path):
    overrides = [*SMALL, *given, "task.achieved_goal_indices=[0,1]", f"task.tolerance={TOLERANCE}"]
    result = herl.train(
        dataset=save(tmp_path, pushes(parts)), total_updates=2, run_dir=tmp_path / "run", overrides=overrides
    )
    inputs = herl.load_policy(result.run_dir).network.inputs
    assert (inputs.effector, inputs.settings.effector_gap) == (effector, bool(effector))
    assert read_config(result.run_dir)["agent"]["bc_weight"] > 1
