"""Whole updates, and the tuned paths against their plain references."""

from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from herl.agents import DDPG, SAC, TD3, TQC, Recurrent
from herl.agents.networks import MLP, Adam
from herl.core import serialization
from herl.core.types import State
from tests.agents.building import make_agent, random_block

AGENT_FILE = serialization.Format("agent")
NETWORKS = ("actor", "critic")


def weights(*networks):
    return torch.cat([each.detach().flatten() for network in networks for each in network.parameters()])


def sequences(steps=1, seed=0):
    memory = np.random.default_rng(seed).standard_normal((2, 3, 32))
    return random_block((2, 3, 5), seed, extras={"memory": memory, "steps": np.full((2, 3, 5), steps)})


@pytest.mark.parametrize("base", [DDPG, TD3, SAC, TQC])
@pytest.mark.parametrize("loss", ["target", "actor_loss"])
@pytest.mark.parametrize("on_instance", [False, True])
def test_an_overridden_loss_is_never_ignored(base, loss, on_instance):
    def negated(self, rows):
        return -getattr(base, loss)(self, rows)

    plain, changed = (
        make_agent(base),
        make_agent(base if on_instance else type("Own", (base,), {loss: negated})),
    )
    if on_instance:
        setattr(changed, loss, partial(negated, changed))
    for agent in plain, changed:
        agent.update(random_block())
    difference = weights(changed.actor, changed.critic) - weights(plain.actor, plain.critic)
    assert difference.abs().max() > 1e-3


def test_fused_adam_matches_torch():
    own = MLP(3, [5], 2, layer_norm=False)
    reference = deepcopy(own)
    optimizer, reference_optimizer = (
        Adam(own.parameters(), 0.01),
        torch.optim.Adam(reference.parameters(), 0.01),
    )
    for values in torch.randn(5, 7, 3):
        optimizer.minimize(own(values).square().mean())
        reference_optimizer.zero_grad()
        reference(values).square().mean().backward()
        reference_optimizer.step()
    torch.testing.assert_close(weights(own), weights(reference))


@pytest.mark.parametrize("compiled", [False, True])
def test_both_learning_rates_are_a_third_after_twice_the_halving_updates(compiled):
    steps = []
    for halving in None, 4:
        agent = make_agent(DDPG, compiled=compiled)
        agent.update(random_block((7, 8)))
        follower = make_agent(DDPG, compiled=compiled, halving_updates=halving)
        follower.load_state_dict(agent.state_dict())
        follower.update(random_block((1, 8)))
        steps.append([(weights(getattr(follower, n)) - weights(getattr(agent, n))).norm() for n in NETWORKS])
    assert np.divide(steps[1], steps[0]) == pytest.approx([1 / 3, 1 / 3], rel=0.01)


def test_stacked_critics_match_separate_networks():
    stack, values = MLP(3, [5], 2, layer_norm=True, copies=2), torch.randn(7, 3)
    for copy in range(2):
        plain = nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.ReLU(), nn.Linear(5, 2))
        for linear, (weight, bias) in zip((plain[0], plain[3]), stack.layers, strict=True):
            linear.weight.data, linear.bias.data = weight[copy].T, bias[copy, 0]
        torch.testing.assert_close(stack(values)[copy], plain(values))


def test_actor_and_target_move_only_at_every_second_update():
    agent = make_agent(DDPG, tau=0.25)
    actor, target = weights(agent.actor), weights(agent.target_critic)
    agent.update(random_block((1, 8)))
    assert torch.equal(weights(agent.actor, agent.target_critic), torch.cat([actor, target]))
    agent.update(random_block((1, 8)))
    assert not torch.equal(weights(agent.actor), actor)
    torch.testing.assert_close(weights(agent.target_critic), 0.75 * target + 0.25 * weights(agent.critic))


def test_second_goals_teach_the_critic_and_actor_rows_the_actor():
    plain, with_second, with_actor_rows = (make_agent(DDPG) for _ in range(3))
    other = random_block((2, 8), seed=1)
    plain.update(random_block((2, 8)))
    with_second.update(random_block((2, 8), second=other))
    with_actor_rows.update(random_block((2, 8)), actor_block=other)
    assert not torch.allclose(weights(with_second.critic), weights(plain.critic))
    assert torch.equal(weights(with_actor_rows.critic), weights(plain.critic))
    assert not torch.allclose(weights(with_actor_rows.actor), weights(plain.actor))


@pytest.mark.parametrize("kind", [DDPG, TD3, SAC, TQC, Recurrent])
def test_a_restored_agent_goes_on_bit_for_bit(kind, tmp_path):
    block = sequences() if kind is Recurrent else random_block()
    agent, restored = make_agent(kind), make_agent(kind, seed=5)
    agent.observe(block)
    agent.update(block)
    serialization.write(tmp_path / "agent", AGENT_FILE, agent.state_dict())
    restored.load_state_dict(serialization.read(tmp_path / "agent", AGENT_FILE))
    assert torch.equal(agent.update(block)[1], restored.update(block)[1])
    assert torch.equal(weights(agent.policy), weights(restored.policy))


@pytest.mark.parametrize("steps", [1, 2])
def test_training_sees_the_memory_that_acting_would_have(steps):
    agent, block = make_agent(Recurrent), sequences(steps)
    rows = next(agent.batches(block))
    memory, memories = block.extras["memory"][0], []
    for time in range(5):
        _, memory = agent.act(State(*(part[0, :, time] for part in block.state)), memory)
        memories.append(memory)
    np.testing.assert_allclose(rows.inputs.detach().view(3, 5, -1)[..., 6:], np.stack(memories, 1), atol=1e-5)
    _, after = agent.act(State(*(part[0, :, 1] for part in block.next_state)), memories[steps])
    np.testing.assert_allclose(rows.next_inputs.view(3, 5, -1)[:, 1, 6:], after, atol=1e-5)
    assert (rows.weight.view(3, 5)[0] > 0).tolist() == [True] * 4 + [steps == 1]


@pytest.mark.parametrize(("first_weight", "reaches_burn_in"), [(0.0, False), (1.0, True)])
def test_no_gradient_reaches_the_burn_in_unless_the_episode_begins_there(first_weight, reaches_burn_in):
    agent, block = make_agent(Recurrent, burn_in=2), sequences()
    block.weight[..., :2] = first_weight
    stored = torch.ones(2, 3, 32, requires_grad=True)
    tensors = agent._tensors
    agent._tensors = lambda *arrays: [stored] if arrays[0] is stored else tensors(*arrays)
    rows = next(agent.batches(replace(block, extras=block.extras | {"memory": stored})))
    (gradient,) = torch.autograd.grad(rows.inputs.view(3, 5, -1)[:, 2:].sum(), stored)
    assert gradient.any() == reaches_burn_in


def test_a_step_that_looks_past_its_sequence_has_no_say_in_the_priority():
    block = sequences(steps=2)
    block.reward[..., -1] = 1000
    _, errors = make_agent(Recurrent).update(block)
    torch.testing.assert_close(errors[..., -1], errors[..., :-1].mean(-1))
