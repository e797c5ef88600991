"""These run only where there is a GPU."""

import gymnasium
import pytest
import torch
from torch.nn.utils import parameters_to_vector

import herl
from herl.agents import DDPG, DQN, GCBC, IQL, SAC, TD3, TQC
from herl.runs.folder import read_record
from herl.runs.progress import read_progress
from tests.agents.building import discrete_actions, make_agent, random_block

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture
def replays(monkeypatch):
    """The CUDA graphs that have been replayed, once for each replay."""
    replayed, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (replayed.append(graph), replay(graph)))
    return replayed


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("updates_per_block", [1, 4])
@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, TQC, IQL, GCBC, DQN])
def test_graphs_learn_what_torch_learns(kind, updates_per_block, replays):
    settings = {DQN: discrete_actions((2,)), DDPG: {"halving_updates": 3}}.get(kind, {})
    agents = [make_agent(kind, device="cuda", compiled=each, **settings) for each in (True, False)]
    for seed in range(16):
        if seed == 8:
            for agent in agents:
                agent.tau, agent.value_range = 0.5, (-1.0, 0.0)
        results = [agent.update(random_block((updates_per_block, 8), seed)) for agent in agents]
        torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    assert len(replays) >= 8
    assert [agent.updates for agent in agents] == [16 * updates_per_block] * 2
    assert_same_weights(*(agent.deployed for agent in agents))


def test_a_users_code_runs_in_every_update(replays):
    losses = []

    class Watched(DDPG):
        def actor_loss(self, rows):
            loss = super().actor_loss(rows)
            losses.append(loss.item())
            return loss

    agent = make_agent(Watched, device="cuda")
    for seed in range(5):
        agent.update(random_block(seed=seed))
    assert (len(set(losses)), replays) == (10, [])


def test_a_student_has_a_graph_beside_its_teachers(train, replays):
    train("env=fetch_reach_camera", "device=cuda", "total_steps=800", "evaluation.final_episodes=1")
    counts = sorted(map(replays.count, set(replays)))
    assert len(counts) > 1
    assert counts[-1] > 50


@pytest.mark.parametrize(
    "setting",
    [
        "env=fetch_push replay.relay=true",
        "env=fetch_push agent=recurrent",
        "env=hand_block learning.updates_per_step=0.25",
        "env=hand_pen learning.updates_per_step=0.25",
        "env=fetch_push_camera",
        "env=hand_reach",
        "env=arm arm.task=reach task.max_episode_steps=40 learning.updates_per_step=1 total_steps=200",
        "env.id=tests.image_envs:SpotWithGoalImage recipe=plain",
    ],
)
def test_a_run_with_graphs_ends_like_one_without(train, setting, replays):
    brief = "task.max_episode_steps=10 evaluation.final_episodes=1 learning.warmup_steps=0 total_steps=120"
    overrides = f"{brief} {setting} device=cuda cores=1 env.num_envs=4".split()
    runs = [train(*overrides, f"agent.compiled={each}", name=str(each)) for each in (True, False)]
    assert replays
    graphed, plain = (parameters_to_vector(herl.load_policy(run).network.parameters()) for run in runs)
    # Rounding can reverse Adam's step for a few weights. One step moves each by 1e-3 or more.
    assert (graphed - plain).abs().mean() < 5e-4


def test_updates_on_the_gpu_equal_those_on_the_cpu():
    agents = [make_agent(DDPG, device=device) for device in ("cpu", "cuda")]
    errors = [agent.update(random_block())[1].cpu() for agent in agents]
    torch.testing.assert_close(*errors, atol=1e-4, rtol=0)
    for on_cpu, on_gpu in zip(*(agent.deployed.parameters() for agent in agents), strict=True):
        torch.testing.assert_close(on_cpu, on_gpu.cpu(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("agent", ["ddpg", "td3", "sac", "tqc", "recurrent"])
def test_a_run_moves_from_the_gpu_to_the_cpu_and_back(train, toy, agent):
    run = train(*toy, f"agent={agent}", "sampler=prioritized", "second_goals=task", "device=cuda")
    assert read_record(run)["hardware"]["device"] == "cuda"
    train(f"resume={run}", "device=cpu", "total_steps=600")
    train(f"resume={run}", "device=cuda", "total_steps=800")
    assert [row["updates"] for row in read_progress(run)] == [10, 30, 50, 70]


@pytest.mark.parametrize("preset", ["fetch_push", "hand_block", "hand_pen"])
def test_a_policy_trained_on_the_gpu_acts_on_the_cpu(train, preset):
    brief = ("task.max_episode_steps=10", "evaluation.final_episodes=1", "learning.warmup_steps=0")
    run = train(f"env={preset}", "device=cuda", "cores=1", "env.num_envs=4", "total_steps=200", *brief)
    assert read_progress(run)[-1]["updates"] > 0
    env, policy = gymnasium.make(read_record(run)["env_id"]), herl.load_policy(run)
    assert {tensor.device.type for tensor in policy.network.state_dict().values()} == {"cpu"}
    assert env.action_space.contains(policy(env.reset(seed=0)[0]))
