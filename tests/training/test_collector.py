"""What the collector sends, and what the episodes that it stores are worth."""

from contextlib import ExitStack

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from herl.api.arguments import compose_call
from herl.api.build import assemble
from herl.structure import Servos, TaskStructure


class Conveyor(gymnasium.Env):
    """Its place is the number of steps taken. It truncates itself after `length`."""

    action_space = spaces.Box(-1, 1, (1,), np.float32)
    observation_space = spaces.Dict(
        dict.fromkeys(("observation", "achieved_goal", "desired_goal"), spaces.Box(-9, 9, (1,), np.float64))
    )

    def __init__(self, length=3, dense=False, crashes=False):
        self.length, self.dense, self.crashes = length, dense, crashes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.zeros(1), np.array([7.0])
        return self.observe(), {}

    def step(self, action):
        self.place = self.place + 1
        ends, reward = self.place[0] >= self.length, self.compute_reward(self.place, self.goal, {})
        return self.observe(), reward, ends and self.crashes, ends and not self.crashes, {}

    def observe(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        distance = np.abs(achieved - desired)[..., 0]
        return -distance if self.dense else (distance < 0.5) - 1.0


def collected(cleanup, steps, *overrides):
    words = ("recipe=plain", "env.num_envs=1", "cores=1", "replay.gamma=0.9", "task.max_episode_steps=6")
    config = compose_call(Conveyor, (*words, *overrides), {}, None)
    parts = assemble(config, cleanup)
    for _ in range(steps):
        parts.collector.begin_step()
        parts.collector.finish_step()
    return parts


@pytest.mark.parametrize(
    ("overrides", "reward", "discount"),
    [
        (["goals=none"], -10, 0),
        (["goals=none", "env.kwargs.dense=true"], -40, 0),
        (["goals=none", "env.kwargs.dense=true", "replay.reward_scale=0.5"], -20, 0),
        (["goals=final", "goals.original=0"], 0, 0),
        (["goals=none", "env.kwargs.length=6"], -1, 0.9),
        (["goals=none", "env.kwargs.length=6", "env.action_repeat=2"], -1, 0.9),
        (["goals=none", "env.kwargs.crashes=true"], -1, 0.9),
    ],
    ids=[
        "strayed",
        "dense",
        "scaled",
        "at the new goal",
        "time limit",
        "held to the limit",
        "limit",
    ],
)
def test_an_episode_that_is_truncated_early_is_valued_as_if_it_stayed_there(overrides, reward, discount):
    with ExitStack() as cleanup:
        batch = collected(cleanup, 12, *overrides).buffer.sample(100)
    places = batch.next_state.achieved_goal[:, 0]
    is_last = places == places.max()
    np.testing.assert_allclose(batch.reward[is_last], reward, atol=1e-4)
    np.testing.assert_allclose(batch.discount[is_last], discount)
    np.testing.assert_allclose(batch.discount[~is_last], 0.9)


def test_an_episode_that_herl_itself_cuts_off_is_not_stranded():
    with ExitStack() as cleanup:
        parts = collected(cleanup, 2, "goals=none")
        parts.collector.restart()
        batch = parts.buffer.sample(20)
    assert (set(batch.reward), set(batch.discount)) == ({-1}, {np.float32(0.9)})


def servo():
    return TaskStructure(servos=Servos(joints=(0,), low=(-100.0,), high=(100.0,)))


def test_a_relative_action_starts_from_the_joints_as_the_noisy_sensors_report_them(monkeypatch):
    words = (f"+task.structure={{_target_:{__name__}.servo}}", "perturb.observation_noise=0.5")
    with ExitStack() as cleanup:
        collector = collected(cleanup, 0, *words, "actions.relative=0.1").collector
        agent, seen, sent = collector.exploration.agent, [], []

        def hold_still(state, hidden):
            seen.append(state.observation.item())
            return np.zeros((1, 1)), hidden

        monkeypatch.setattr(agent, "act", hold_still)
        monkeypatch.setattr(collector.envs, "send", sent.append)
        collector.exploration.explorers = {"sensors": collector.exploration.explorers["sensors"]}
        collector.begin_step()
    assert seen[0] != 0
    assert sent[0].item() == pytest.approx(seen[0] / 100)
