"""These run only where there is a GPU."""

import gymnasium
import pytest
import torch

import herl
from herl.agents import DDPG
from herl.agents.gpu import gpu_fault
from herl.runs.folder import read_record
from herl.runs.progress import read_progress
from tests.agents.building import make_agent, random_block

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.mark.parametrize("images", [False, True])
def test_the_gpu_passes_its_trial(images):
    assert gpu_fault(images) is None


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
