"""Ways in which a replayed update could silently differ from the same code in torch."""

from dataclasses import replace

import pytest
import torch

from herl.agents import DDPG, TD3
from herl.jit import runner, step
from tests.agents.building import make_agent, random_block
from tests.agents.test_compiled import assert_alike, pair
from tests.agents.test_own_losses import BLOCKS


@pytest.mark.parametrize(("name", "argument"), [("demonstrations",) * 2, ("actor", "actor_block")])
def test_an_update_of_the_critic_alone_gets_every_batch(name, argument):
    class Own(DDPG):
        def learn(self, batches):
            return super().learn(batches._replace(second=getattr(batches, name)))

    assert_alike(*pair(Own), *BLOCKS, reason="learn", **{argument: random_block(seed=9)})


class WarmUp:
    """An optimizer that is neither a torch module nor a function."""

    def __init__(self, optimizer):
        self.optimizer, self.calls = optimizer, 0

    def minimize(self, loss):
        self.calls += 1
        self.optimizer.minimize(loss * (1.0 if self.calls < 10 else -1.0))


def test_an_object_of_the_users_own_class_is_called_in_every_update():
    agents = pair(DDPG)
    for agent in agents:
        agent.inner, agent.critic_optimizer = agent.critic_optimizer, WarmUp(agent.critic_optimizer)
    for block in BLOCKS:
        torch.testing.assert_close(*(agent.update(block)[1] for agent in agents), atol=2e-5, rtol=1e-4)
    assert agents[0].critic_optimizer.calls == 16
    assert "critic_optimizer" in agents[0].why_not_compiled


def test_a_network_with_its_own_call_is_called_in_every_update():
    agent, calls = make_agent(DDPG), []

    class Counted(type(agent.critic)):
        def __call__(self, values):
            calls.append(None)
            return super().__call__(values)

    agent.target_critic.__class__ = Counted
    for block in BLOCKS:
        agent.update(block)
    assert len(calls) == 16


@pytest.mark.parametrize("compiled", [True, False])
def test_a_frozen_weight_is_not_trained_on(compiled):
    agent = make_agent(DDPG, compiled=compiled)
    agent.update(BLOCKS[0])
    agent.critic.weight_0.requires_grad_(False)
    with pytest.raises(RuntimeError, match="require grad"):
        agent.update(BLOCKS[1])


def test_errors_in_a_column_come_back_in_the_shape_of_the_block():
    own = type("Own", (DDPG,), {"learn": lambda self, batches: DDPG.learn(self, batches)[:, None]})
    assert_alike(*pair(own), *BLOCKS[:2], reason="learn")


def test_an_interrupt_does_not_leave_helper_threads_with_work_on_freed_arrays(monkeypatch):
    helpers = []

    def offer(work, _):
        helpers.append(work)
        raise KeyboardInterrupt

    agent, reference = make_agent(DDPG), make_agent(DDPG)
    for each in agent, reference, reference:
        each.update(BLOCKS[0])
    monkeypatch.setattr(step, "PRODUCTS_PER_THREAD", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(runner, "offer", offer)
    with pytest.raises(KeyboardInterrupt):
        agent.update(BLOCKS[0])
    assert torch.equal(agent.critic.weight_0, reference.critic.weight_0)
    helpers[0]()
    assert torch.equal(agent.critic.weight_0, reference.critic.weight_0)


@pytest.mark.parametrize(
    "change",
    [
        lambda agent: setattr(agent, "value_range", (-0.1, 0.0)),
        lambda agent: setattr(agent.inputs, "scale", 2 * agent.inputs.scale),
        lambda agent: setattr(agent.inputs.shift, "data", agent.inputs.shift + 1),
        lambda agent: setattr(agent.critic_optimizer, "halving", 5),
        lambda agent: setattr(agent, "policy_delay", 3),
        lambda agent: setattr(agent, "generator", torch.Generator().manual_seed(7)),
        lambda agent: agent.load_state_dict(make_agent(TD3, seed=5).state_dict()),
    ],
    ids=["value range", "new buffer", "new memory", "halving", "delay", "generator", "loading"],
)
def test_a_change_after_blocks_have_been_replayed_takes_effect(change):
    agents = pair(TD3)
    assert_alike(*agents, *BLOCKS[:2])
    for agent in agents:
        change(agent)
    assert_alike(*agents, *BLOCKS[2:], random_block((4, 70)), replace(BLOCKS[0], second=BLOCKS[1]))
