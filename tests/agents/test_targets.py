"""Each algorithm's mathematics, on numbers worked out by hand."""

import math

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from herl.agents import DDPG, SAC, TD3, TQC
from herl.agents.sac import squashed_gaussian
from herl.agents.tqc import quantile_loss
from tests.agents.building import fixed_rows, make_agent, make_constant

ROWS = fixed_rows(reward=[-1.0, 0.0, -1.0], discount=[0.9, 0.81, 0.0])
STANDARD_LOG_DENSITY = -math.log(2 * math.pi)
"""Of two standard normal numbers at 0, where tanh has slope 1."""


def without_noise(agent):
    make_constant(agent.actor, [0.0] * 4)
    agent.noise = torch.zeros_like
    return agent


@pytest.mark.parametrize(
    ("next_value", "clip", "expected"),
    [
        (-4.0, True, [-4.6, -3.24, -1]),
        (3.0, True, [-1, 0, -1]),
        (-50.0, True, [-10, -8.1, -1]),
        (3.0, False, [1.7, 2.43, -1]),
    ],
)
def test_ddpg_bootstraps_a_possible_value_until_the_task_ends(next_value, clip, expected):
    agent = make_agent(DDPG, clip_targets=clip)
    make_constant(agent.target_critic, [next_value])
    assert agent.target(ROWS).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("kind", [DDPG, SAC, TQC])
def test_advantage_learning_charges_only_actions_that_are_worse_than_the_actors(kind):
    agent, seen = make_agent(kind, advantage=0.5), []
    make_constant(agent.actor, [0.0] * (4 if agent.stochastic else 2))
    agent.value = lambda critic, inputs, action: 4 * action[None, :, 0] - 5
    critic_loss, agent.critic_optimizer.minimize = agent.critic_loss, lambda loss: None
    agent.critic_loss = lambda rows: (seen.append(rows.reward.tolist()), critic_loss(rows))[1]
    rows = ROWS._replace(action=torch.tensor([[-0.5, 0], [0.5, 0], [-1, 0]]))
    agent.update_critic(rows, rows)
    assert seen == [[-1 - 1, 0, -1 - 2]] * 2


def test_ddpg_actor_pays_for_large_actions():
    agent = make_agent(DDPG, action_penalty=0.5)
    make_constant(agent.critic, [-3.0])
    make_constant(agent.actor, [math.atanh(0.6), 0.0])
    assert agent.actor_loss(ROWS).item() == pytest.approx(3 + 0.5 * 0.36 / 2)


def test_critic_loss_weighs_each_squared_error():
    agent = make_agent(DDPG)
    make_constant(agent.target_critic, [0.0])
    make_constant(agent.critic, [-2.0])
    loss, errors = agent.critic_loss(ROWS._replace(weight=torch.tensor([1.0, 0.5, 0.0])))
    assert errors.tolist() == [[-1, -2, -1]]
    assert loss.item() == pytest.approx((1 + 0.5 * 4) / 3)


@pytest.mark.parametrize(("kind", "own"), [(DDPG, [-2.0]), (TQC, [-2.0] * 12)])
def test_the_dynamics_loss_is_about_the_change_of_the_goals_inputs_alone(kind, own):
    rows = ROWS._replace(
        next_inputs=torch.tensor([[9.0, 9, 9, 9, 1, -2]] * 3), weight=torch.tensor([1, 0.5, 0])
    )
    losses = []
    for weight, changes in (0, []), (4, [0.5, 0.0]):
        agent = make_agent(kind, critics=1, dynamics_weight=weight)
        agent.target = lambda rows: torch.zeros(3, 1) if kind is TQC else torch.zeros(3)
        make_constant(agent.critic, own + changes)
        losses.append(agent.critic_loss(rows)[0].item())
        assert agent.value(agent.critic, rows.inputs, rows.action).tolist() == [[-2] * 3]
    assert losses[1] - losses[0] == pytest.approx(4 * (0.5**2 + 2**2) / 2 * 1.5 / 3)


def test_td3_takes_the_lesser_critic_at_a_clipped_jitter():
    agent = make_agent(TD3)
    make_constant(agent.target_critic, [-2.0, -4.0])
    make_constant(agent.actor, [math.atanh(0.8), 0.0])
    agent.noise = lambda like: torch.full_like(like, 9.0)
    assert agent.target(ROWS).tolist() == pytest.approx([-4.6, -3.24, -1])
    assert agent.next_action(ROWS.inputs)[0].tolist() == pytest.approx([1.0, 0.5])


def test_sac_log_probability_by_hand():
    action, log_probability = squashed_gaussian(*torch.tensor([[[0.5]], [[math.log(2)]], [[0.25]]]))
    assert action.item() == pytest.approx(0.761594, abs=1e-6)
    # u = 1: -0.25^2 / 2 - ln 2 - ln(2 pi) / 2 - ln(1 - tanh(1)^2)
    assert log_probability.item() == pytest.approx(-0.03125 - 0.693147 - 0.918939 + 0.867562, abs=1e-5)


def test_sac_log_probability_matches_torch_and_survives_saturation():
    mean, log_deviation, noise = (
        0.5 * torch.randn(3, 20, 4, generator=torch.Generator().manual_seed(0)).double()
    )
    action, log_probability = squashed_gaussian(mean, log_deviation, noise)
    reference = TransformedDistribution(Normal(mean, log_deviation.exp()), TanhTransform())
    torch.testing.assert_close(log_probability, reference.log_prob(action).sum(-1))
    assert squashed_gaussian(mean + 100, log_deviation, noise)[1].isfinite().all()


def test_sac_adds_the_entropy_bonus_to_the_lesser_critic():
    agent = without_noise(make_agent(SAC, temperature=0.5))
    make_constant(agent.target_critic, [-2.0, -4.0])
    soft = -4 - 0.5 * STANDARD_LOG_DENSITY
    assert agent.target(ROWS).tolist() == pytest.approx([-1 + 0.9 * soft, 0.81 * soft, -1])


@pytest.mark.parametrize("kind", [SAC, TQC])
@pytest.mark.parametrize(("next_value", "kept"), [(3.0, 3.0), (50.0, 9.0), (-12.0, -12.0), (-50.0, -19.0)])
def test_a_soft_value_may_leave_the_returns_by_the_entropy_to_come(kind, next_value, kept):
    # The returns lie in [-10, 0], and the margin is 0.5 * 2 * 0.9 / (1 - 0.9).
    agent = without_noise(make_agent(kind, temperature=0.5))
    make_constant(agent.target_critic, [next_value] * 2 * agent.critic_outputs())
    expected = -1 + 0.9 * (kept - 0.5 * STANDARD_LOG_DENSITY)
    assert agent.target(ROWS)[0].mean().item() == pytest.approx(expected, rel=1e-5)


def test_sac_actor_climbs_the_lesser_critic_and_pays_for_its_certainty():
    agent = without_noise(make_agent(SAC, temperature=0.5))
    make_constant(agent.critic, [-2.0, -4.0])
    assert agent.actor_loss(ROWS).item() == pytest.approx(4 + 0.5 * STANDARD_LOG_DENSITY)


@pytest.mark.parametrize(
    ("settings", "direction"),
    [({"target_entropy": 3.0}, 1), ({"target_entropy": -3.0}, -1), ({"learn_temperature": False}, 0)],
)
def test_sac_temperature_moves_towards_the_target_entropy(settings, direction):
    agent = without_noise(make_agent(SAC, temperature=1.0, **settings))
    agent.actor_loss(ROWS)
    assert agent.log_temperature.sign().item() == direction


def test_tqc_drops_the_highest_of_the_pooled_quantiles():
    agent = without_noise(make_agent(TQC, quantiles=3, dropped=1, temperature=0.5))
    make_constant(agent.target_critic, [[-1.0, -2.0, -6.0], [-3.0, -4.0, -5.0]])
    expected = [-1 + 0.9 * (kept - 0.5 * STANDARD_LOG_DENSITY) for kept in (-6, -5, -4, -3)]
    assert agent.target(ROWS)[0].tolist() == pytest.approx(expected)
    assert agent.target(ROWS)[2].tolist() == [-1] * 4


def test_quantile_loss_by_hand():
    # The 0.25 quantile lies 0.5 too low: 0.25 * 0.125. The 0.75 quantile lies 2 too high: 0.25 * 1.5.
    loss = quantile_loss(torch.tensor([[[0.5, 3.0]]]), torch.tensor([[1.0]]), torch.tensor([0.25, 0.75]))
    assert loss.item() == pytest.approx((0.25 * 0.125 + 0.25 * 1.5) / 2)


def test_cloning_imitates_only_the_actions_that_the_critic_prefers():
    agent = make_agent(DDPG)
    make_constant(agent.actor, [0.0, 0.0])
    agent.value = lambda critic, inputs, action: action[None, :, 0]
    shown = ROWS._replace(action=torch.tensor([[0.5, 0.5], [-0.5, 0.5], [1.0, 0.0]]))
    assert agent.cloning_loss(shown).item() == pytest.approx((0.5 + 0 + 1) / 3)
