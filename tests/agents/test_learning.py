"""Every agent learns, through the whole of herl."""

import pytest

import herl
from herl.config.groups import config_folder

SMALL = ["cores=1", "agent.hidden=[32,32]", "learning.batch_size=128", "learning.warmup_steps=200"]


AGENTS = {file.stem for file in (config_folder() / "agent").glob("*.yaml")}


# The offline agents learn in tests/datasets.
@pytest.mark.parametrize(
    "agent",
    [*sorted(AGENTS - {"gcbc", "iql", "recurrent"}), pytest.param("recurrent", marks=pytest.mark.slow)],
)
def test_each_agent_solves_a_point_task(agent, tmp_path):
    overrides = [*SMALL, "evaluation.every=400", "evaluation.final_episodes=40"]
    env = "tests.discrete_envs:Bits" if agent == "dqn" else "tests.toy_envs:Plane-v0"
    result = herl.train(
        env, agent=agent, total_steps=4000, stop_at_success=0.9, run_dir=tmp_path, overrides=overrides
    )
    assert result.status == "solved"
    assert herl.evaluate(result.policy, episodes=50).success_rate >= 0.8


def test_the_default_run_solves_fetch_reach(tmp_path):
    result = herl.train(run_dir=tmp_path, evaluation={"final_episodes": 20})
    assert (result.status, result.policy.spec.id) == ("solved", "FetchReach-v4")
    assert herl.evaluate(result.policy, episodes=20).success_rate >= 0.9
