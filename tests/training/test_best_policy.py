from types import SimpleNamespace

import numpy as np
import pytest
import torch

import herl
from herl.agents import DDPG, Policy
from herl.envs import describe
from herl.evaluation.rollout import Score
from herl.training.best_policy import BestPolicy
from herl.training.callbacks import Run
from herl.training.clock import Clock
from tests.agents.building import make_agent
from tests.saved import weights


def scored(rate, episodes):
    success = 1.0 * (np.arange(episodes) < round(rate * episodes))
    return Score(success, success, success, success)


def truth_of(policy):
    """A policy's true success rate is written into its weights."""
    return round(policy.network.actor.bias_0[0, 0].item(), 2)


@pytest.mark.parametrize(
    ("history", "status", "best"),
    [
        pytest.param([(0.3, 1.0, 5), (0.8, 0.8, 100)], "finished", 0.8, id="a lucky one"),
        pytest.param([(0.9, 0.8, 5), (0.3, 1.0, 5), (0.5, 0.5, 100)], "finished", 0.9, id="a collapse"),
        pytest.param([(0.8, 0.8, 100), (0.3, 1.0, 5)], "interrupted", 0.8, id="luck after a full evaluation"),
        pytest.param([(0.6, 0.6, 5), (0.2, 0.2, 5)], "interrupted", 0.6, id="no full evaluation yet"),
    ],
)
def test_only_a_full_evaluation_makes_a_champion(history, status, best, tmp_path):
    evaluator = SimpleNamespace(
        final_episodes=100, score_in_full=lambda policy, _: scored(truth_of(policy), 100)
    )
    policy = Policy(make_agent(DDPG).deployed, describe("tests.toy_envs:Plane-v0").spec)
    run, keeper = Run(Clock(), None, policy, tmp_path), BestPolicy(evaluator)
    for truth, seen, episodes in history:
        run.clock.env_steps += 1
        policy.network.actor.bias_0[0, 0] = truth
        keeper.on_evaluation(run, scored(seen, episodes))
        state, keeper = keeper.state_dict(), BestPolicy(evaluator)
        keeper.load_state_dict(state)
    run.status = status
    keeper.on_end(run)
    assert truth_of(herl.load_policy(tmp_path / "best_policy.pt")) == best
    assert truth_of(policy) == history[-1][0]


def test_a_solved_run_spends_no_episodes_on_the_policies_that_it_did_not_confirm(tmp_path):
    policy = Policy(make_agent(DDPG).deployed, describe("tests.toy_envs:Plane-v0").spec)
    run = Run(Clock(), None, policy, tmp_path)
    keeper = BestPolicy(SimpleNamespace(final_episodes=100))
    for status, truth, score in ("running", 0.8, scored(1, 8)), ("solved", 0.96, scored(0.96, 100)):
        run.status, policy.network.actor.bias_0[0, 0] = status, truth
        keeper.on_evaluation(run, score)
    keeper.on_end(run)
    assert truth_of(herl.load_policy(tmp_path / "best_policy.pt")) == 0.96


@pytest.mark.slow
def test_a_policy_that_is_spoilt_after_resuming_stays_the_best(tmp_path):
    class Spoil(herl.Callback):
        def on_step(self, run):
            for parameter in run.policy.network.actor.parameters():
                parameter.zero_()

    small = {"agent": {"hidden": [32, 32]}, "evaluation": {"every": 800, "final_episodes": 20}, "cores": 1}
    herl.train("tests.toy_envs:Plane-v0", run_dir=tmp_path, stop_at_success=0.9, **small)
    good = weights(tmp_path)
    result = herl.train(
        resume=tmp_path, learning={"warmup_steps": 10**6}, total_steps=4000, callbacks=[Spoil()]
    )
    assert result.success_rate < 0.5
    assert torch.equal(weights(tmp_path, "best_policy.pt"), good)
    assert herl.evaluate(tmp_path / "best_policy.pt", episodes=20).success_rate >= 0.8
