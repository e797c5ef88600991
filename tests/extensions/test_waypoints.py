"""Waypoints that a run maps from its own episodes."""

from contextlib import ExitStack

import numpy as np
import pytest
import torch

import herl
from herl.api.build import assemble
from herl.config.compose import Composer
from herl.core.types import Episode, State
from herl.envs.far.maze import WALLS
from herl.extensions.waypoints import search
from herl.training.exploration import Aim, Context
from tests.extensions.test_ray import use_actors_at_hand
from tests.saved import weights


@pytest.fixture
def maze(toy):
    task = ("recipe=plain", "env.id=MazeFar-v0", "task.max_episode_steps=20")
    return (*toy, *task, "waypoints=41")


def test_exploration_and_the_policy_aim_twenty_steps_along_the_stored_episodes(maze):
    with Composer() as composer, ExitStack() as cleanup:
        parts = assemble(composer.compose([*maze]), cleanup)
    path = np.column_stack([np.arange(41.0), np.zeros(41)])
    states = State(path, path, np.full((41, 2), 40.0))
    parts.buffer.add_episode(Episode(states, np.zeros((40, 2)), -np.ones(40), False, {}))
    exploration, aims = parts.collector.exploration, []
    exploration.agent.act = lambda state, hidden: (aims.append(state.desired_goal), (path[:1], hidden))[1]
    here = State(path[1:2], path[1:2], path[40:])
    exploration.act(here, np.zeros((1, 0)), 1)
    parts.plan.extensions[0].after_step()
    exploration.act(here, np.zeros((1, 0)), 1)
    assert np.concatenate(aims).tolist() == [[40, 0], [21, 0]]
    assert parts.evaluator.policy.parts["waypoints"](*map(torch.tensor, here[1:])).tolist() == [[21, 0]]


def test_the_saved_policies_have_maps_of_the_maze(train, maze):
    run = train(*maze)
    for file in ("policy.pt", "best_policy.pt"):
        points = herl.load_policy(run / file).parts["waypoints"].points.numpy()
        assert len(np.unique(points, axis=0)) == 41
        assert not WALLS[tuple(points.astype(int).T)].any()


def test_the_saved_map_is_the_one_that_was_scored_and_has_no_more_points_than_were_visited(maze, tmp_path):
    class Keeps(herl.Callback):
        def on_evaluation(self, run, score):
            self.points = run.policy.parts["waypoints"].points.clone()

    keeps = Keeps()
    # The first episodes are stored in the run's last step.
    herl.train(overrides=[*maze, "waypoints=4096", "total_steps=80"], run_dir=tmp_path, callbacks=[keeps])
    assert herl.load_policy(tmp_path).parts["waypoints"].points.equal(keeps.points)
    assert 20 < len(keeps.points) <= 84


def test_a_wandering_episode_heads_five_radii_ahead_and_seldom_turns(maze):
    with Composer() as composer, ExitStack() as cleanup:
        parts = assemble(composer.compose([*maze, "curriculum=frontier"]), cleanup)
    explorers, wandering = parts.collector.exploration.explorers, np.arange(4000) % 2 == 0
    parts.collector.envs.frontier.radius, parts.collector.envs.wandering = 0.5, lambda: wandering
    aim, context = Aim(State(*np.ones((3, 4000, 2)))), Context(np.random.default_rng(0), 1)
    before, after = (explorers["roaming"].pursue(aim, context).state.desired_goal for _ in range(2))
    np.testing.assert_allclose(np.linalg.norm(after - 1, axis=1), 2.5 * wandering)
    assert np.mean((before == after)[wandering]) == pytest.approx(0.93, abs=0.02)
    assert "onwards" not in explorers


@pytest.mark.slow
def test_rollout_workers_follow_the_map_and_may_be_replaced(train, maze, monkeypatch):
    run = (*maze, "ray.collectors=2", "env.num_envs=2")
    # Waypoints change only what lies beyond their reach.
    monkeypatch.setattr(search, "REACH", 1)
    use_actors_at_hand(monkeypatch)
    whole, without = train(*run, name="whole"), train(*run, "waypoints=0", name="without")
    use_actors_at_hand(monkeypatch, lifetime=13)
    assert weights(whole).equal(weights(train(*run)))
    assert not weights(whole).equal(weights(without))
