"""The frontier in environments and in runs."""

from contextlib import ExitStack

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import herl
from herl.api.build import assemble
from herl.config.compose import Composer
from herl.envs import describe, make_vector_env
from herl.errors import InputError
from herl.extensions.curriculum.episodes import Onwards, WithFrontierGoals
from herl.extensions.curriculum.frontier import Attempt, Frontier
from herl.runs.folder import RunFolder
from herl.runs.progress import read_progress
from herl.training.exploration import Context
from tests.extensions.test_ray import use_actors_at_hand
from tests.saved import weights

LANDMARK = np.array([3.5, 9.5])
"""Two cells to the right of the maze's start."""


@pytest.fixture
def maze(toy):
    return (*toy, "recipe=plain", "env.id=MazeFar-v0", "task.max_episode_steps=20", "curriculum=frontier")


def test_an_episode_wanders_once_it_has_arrived_or_is_stuck_and_is_then_reported():
    description, frontier = describe("MazeFar-v0"), Frontier()
    frontier.attach(description.task, 0.6)
    frontier.add(Attempt(LANDMARK[None], LANDMARK, LANDMARK + 5, True))
    envs = WithFrontierGoals(make_vector_env(description, 3, workers=0), description.task, frontier)
    np.testing.assert_array_equal(envs.reset([0, 1, 2]).desired_goal, [LANDMARK] * 3)
    wandering = []
    for index in range(120):
        # The first goes there, the second stops half way, and the third never moves.
        envs.send(np.array([[index < 4, 0], [0.7 * (index < 2), 0], [0, 0]], float))
        step = envs.receive()
        wandering.append(envs.wandering())
    first, second, third = (np.flatnonzero(each).tolist() for each in np.transpose(wandering))
    assert first in (list(range(2, 119)), list(range(3, 119)))
    assert (second, third) == (list(range(11, 119)), [])
    assert step.reward.tolist() == [0, -1, -1]
    assert [(each.arrived, each.is_own) for each in frontier.recent][1:] == [
        (True, False),
        *[(False, False)] * 2,
    ]


def test_wandering_holds_random_actions_and_leaves_the_other_episodes_alone():
    wandering = np.arange(4000) % 2 == 0
    onwards, context = Onwards(lambda: wandering), Context(np.random.default_rng(0), 1)
    before, after = (onwards.perturb(np.zeros((4000, 1)), context) for _ in range(2))
    assert not after[~wandering].any()
    assert after[wandering].std() == pytest.approx(3**-0.5, rel=0.05)
    assert np.mean((before == after)[wandering]) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("goals", "own_share"), [("future", 0.4 * 0.9 * 0.1 + 0.64 * 0.2 * 0.1), ("none", 0.1)]
)
def test_the_frontier_reaches_the_stored_goals_the_actions_and_the_batches(maze, goals, own_share):
    with Composer() as composer, ExitStack() as cleanup:
        parts = assemble(composer.compose([*maze, f"goals={goals}"]), cleanup)
        for _ in range(200):
            parts.collector.begin_step()
            parts.collector.finish_step()
    stored = parts.buffer.export()
    # Only the first of ten rounds of episodes had the task's goals, which lie beyond x = 11.
    assert (stored.state.desired_goal[:, 0] > 11).tolist() == [True] * 80 + [False] * 720
    is_held = (stored.action[1:] == stored.action[:-1]).all(-1)
    assert not is_held[:80].any()
    assert is_held[80:].mean() > 0.2
    replayed = parts.buffer.sample(8000).state.desired_goal
    assert np.mean(replayed[:, 0] > 11) == pytest.approx(own_share, abs=0.01)


def test_tensorboard_gets_the_progress_and_the_map(train, maze):
    board = EventAccumulator(str(train(*maze))).Reload()
    assert [image.step for image in board.Images("curriculum/map")] == [200, 400]
    assert [each.value for each in board.Scalars("curriculum/own_goal_share")] == pytest.approx(
        [1 / 2, 1 / 5]
    )


@pytest.mark.slow
def test_rollout_workers_follow_the_frontier_and_may_be_replaced(train, maze, monkeypatch):
    run = (*maze, "ray.collectors=2", "env.num_envs=2")
    use_actors_at_hand(monkeypatch)
    whole = train(*run, name="whole")
    use_actors_at_hand(monkeypatch, lifetime=13)
    parted = train(*run)
    assert RunFolder(whole).read_checkpoint()["frontier"]["episodes"] == [20, 4]
    np.testing.assert_equal(*(RunFolder(each).read_checkpoint()["frontier"] for each in (whole, parted)))
    assert weights(whole).equal(weights(parted))


@pytest.mark.slow
def test_resuming_in_the_middle_of_an_episode_changes_nothing(train, toy):
    run = (*toy[2:], "env=fetch_pick_high", "task.max_episode_steps=15", "replay.symmetries=[]")
    whole, parted = train(*run, name="whole"), train(*run, "total_steps=200")
    train(f"resume={parted}", "total_steps=400")
    np.testing.assert_equal(*(RunFolder(each).read_checkpoint()["frontier"] for each in (whole, parted)))
    assert weights(whole).equal(weights(parted))


@pytest.mark.parametrize(
    "options",
    [
        ("env.id=tests.discrete_envs:Bits", "agent=dqn", "task.max_episode_steps=8"),
        ("agent=recurrent", "sampler=prioritized", "perturb.action_delay=1"),
        ("agent=sac", "selector=cher", "window=ere", "env.action_repeat=2"),
    ],
    ids=" ".join,
)
def test_the_frontier_trains_with_other_options(train, maze, options):
    run = train(*maze, "total_steps=200", *options)
    episodes, own = RunFolder(run).read_checkpoint()["frontier"]["episodes"]
    assert own < episodes
    assert 0 < read_progress(run)[-1]["critic_loss"] < np.inf


def test_a_task_without_goals_is_refused(maze, tmp_path):
    with pytest.raises(InputError, match="Set curriculum=none"):
        herl.train(overrides=[*maze, "env.id=Pendulum-v1", "goals=none"], run_dir=tmp_path / "run")
