"""An edited or overridden loss compiles too, and computes what torch would, whatever its Python state."""

import random
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch

from herl.agents import DDPG, SAC, TQC, Actions, ActorCritic, Adam, BaseAgent, Traits, ddpg, sac
from herl.jit import step
from tests.agents.building import make_agent, random_block
from tests.agents.test_compiled import assert_alike, pair

BLOCKS = [random_block(seed=seed) for seed in range(4)]


def edited_ddpg(monkeypatch, old, new):
    """The class that herl/agents/ddpg.py would define after an edit."""
    source, module = Path(ddpg.__file__).read_text(), ModuleType("herl.agents.edited")
    assert source.count(old) == 1
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source.replace(old, new), vars(module))
    return module.DDPG


def differs_from_stock(agent, kind):
    stock = make_agent(kind)
    for block in BLOCKS:
        stock.update(block)
    return (
        max(
            (a - b).abs().max()
            for a, b in zip(*(each._saved().parameters() for each in (agent, stock)), strict=True)
        )
        > 1e-3
    )


@pytest.mark.parametrize(("old", "new"), [("rows.reward +", "-rows.reward +"), ("- value", "+ value")])
def test_one_edit_of_ddpg_changes_the_compiled_update(old, new, monkeypatch):
    agents = pair(edited_ddpg(monkeypatch, old, new))
    assert_alike(*agents, BLOCKS[0])
    with monkeypatch.context() as patch:
        patch.setattr(step, "Follower", lambda *_: pytest.fail("The update ran its Python code."))
        assert_alike(*agents, *BLOCKS[1:])
    assert differs_from_stock(agents[0], DDPG)


@pytest.mark.parametrize("factor", ["(self.updates > 9)", "self.updates / 9", "self.__dict__.get('a', 0)"])
def test_an_edit_of_ddpg_follows_the_state_that_it_reads(factor, monkeypatch):
    agents = pair(edited_ddpg(monkeypatch, "rows.reward +", f"rows.reward * float({factor}) +"))
    for index, block in enumerate(BLOCKS):
        if "'a'" in factor:
            agents[0].a = agents[1].a = index
        assert_alike(*agents, block)


def test_a_changed_constant_of_an_algorithm_takes_effect(monkeypatch):
    agents = pair(SAC)
    assert_alike(*agents, *BLOCKS[:2])
    monkeypatch.setattr(sac, "LOG_STD_RANGE", (-5.0, -2.0))
    assert_alike(*agents, *BLOCKS[2:])


@dataclass(kw_only=True, eq=False)
class Cautious(DDPG):
    caution: float = 0.5

    def target(self, rows):
        return super().target(rows) - self.caution


class Annealed(Cautious):
    def target(self, rows):
        self.caution *= 0.8
        return super().target(rows)


class Switching(DDPG):
    calls = 0

    def actor_loss(self, rows):
        self.calls += 1
        loss = super().actor_loss(rows)
        return loss if self.calls < 4 else -loss


class Jittered(DDPG):
    def __post_init__(self):
        super().__post_init__()
        self.random = random.Random(0)

    def target(self, rows):
        return super().target(rows) + self.random.uniform(-3, 3)


class FirstCritic(SAC):
    def critic_loss(self, rows):
        error = super().critic_loss(rows)[1]
        return error[0].abs().mean(), error


class SquaredQuantiles(TQC):
    def critic_loss(self, rows):
        quantiles = self.critic(torch.cat([rows.inputs, rows.action], dim=-1))
        errors = self.target(rows).detach()[:, None, :3] - quantiles[..., None]
        return (errors.square() * (0.9 - (errors < 0).float()).abs()).mean(), errors.mean((2, 3))


@pytest.mark.parametrize("kind", [Cautious, Annealed, Switching, Jittered, FirstCritic, SquaredQuantiles])
def test_an_overridden_loss_compiles_and_equals_torch(kind):
    agents = pair(kind)
    assert_alike(*agents, *BLOCKS)
    assert differs_from_stock(agents[0], next(each for each in kind.__mro__ if each in (DDPG, SAC, TQC)))


def test_an_overridden_loss_does_no_arithmetic_in_torch(monkeypatch):
    agent = make_agent(Annealed)
    agent.update(BLOCKS[0])
    monkeypatch.setattr(torch.autograd, "grad", lambda *_: pytest.fail("The update went through autograd."))
    agent.update(BLOCKS[1])
    assert agent.caution == pytest.approx(0.5 * 0.8**8)


def test_a_loss_runs_once_for_each_update_even_if_it_turns_to_something_that_does_not_compile():
    def build(calls, **settings):
        def target(self, rows):
            calls.append(None)
            value = DDPG.target(self, rows) + len(calls)
            return value.cos() if len(calls) > 6 else value

        return make_agent(type("Own", (DDPG,), {"target": target}), **settings)

    calls = []
    assert_alike(build(calls), build([], compiled=False), *BLOCKS, reason="`cos`")
    assert len(calls) == 16


@pytest.mark.parametrize(("first", "every", "reason"), [(0, 1, "keeps one of its tensors"), (9, 100, None)])
def test_a_hook_that_keeps_tensors_gets_their_real_numbers(first, every, reason):
    agents, kept = pair(DDPG), ([], [])
    for agent, outputs in zip(agents, kept, strict=True):

        def keep(module, inputs, output, agent=agent, outputs=outputs):
            if agent.updates % every == first:
                outputs.append(output)

        agent.critic.register_forward_hook(keep)
    assert_alike(*agents, *BLOCKS, reason=reason)
    assert kept[0]
    torch.testing.assert_close(*kept)


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, values):
        return values * 1

    @staticmethod
    def backward(context, gradient):
        return -gradient


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda agent: agent.critic.weight_0.register_hook(lambda gradient: -gradient), "gradient hook"),
        (
            lambda agent: agent.critic.register_forward_hook(lambda m, i, out: Reversed.apply(out)),
            "of its own",
        ),
        (
            lambda agent: agent.critic.register_full_backward_pre_hook(lambda m, back: (-back[0],)),
            "backward hook",
        ),
        (
            lambda agent: setattr(agent, "penalty", lambda _: agent.actor.bias_0.square().sum()),
            "outside that layer",
        ),
        (
            lambda agent: setattr(agent, "bounded", lambda v: v + 1 if agent.updates % 3 else -v),
            "keep changing",
        ),
        (lambda agent: setattr(agent, "batches", lambda block: DDPG.batches(agent, block)), "`batches`"),
    ],
)
def test_torch_takes_over_what_the_engine_cannot_repeat(change, reason):
    agents = pair(DDPG)
    assert_alike(*agents, BLOCKS[0])
    for agent in agents:
        change(agent)
    assert_alike(*agents, *BLOCKS, *BLOCKS[:2], reason=reason)


def test_a_new_actor_critic_compiles():
    methods = {name: getattr(DDPG, name) for name in ("target", "actor_loss", "next_action")}
    assert_alike(*pair(type("Own", (ActorCritic,), methods)), *BLOCKS)


def test_a_new_agent_compiles_acts_and_resumes():
    class Imitator(BaseAgent):
        traits = Traits()

        def __post_init__(self):
            super().__post_init__()
            self.build_policy(Actions(None), self.action_size)
            self.optimizer = Adam(self.actor.parameters(), self.learning_rate)

        def learn(self, batches):
            rows = batches.main
            errors = (self.actor(rows.inputs).tanh() - rows.action).abs().mean(-1)
            self.optimizer.minimize((rows.weight * rows.reward.exp() * errors).mean())
            return errors

        def saved_attributes(self):
            return [*super().saved_attributes(), "optimizer"]

    agent, plain = pair(Imitator)
    assert_alike(agent, plain, *BLOCKS)
    resumed = make_agent(Imitator, seed=1)
    resumed.load_state_dict(agent.state_dict())
    assert torch.equal(agent.update(BLOCKS[0])[1], resumed.update(BLOCKS[0])[1])
    state = type(BLOCKS[0].state)(*(part[0] for part in BLOCKS[0].state))
    assert agent.act(state, np.zeros((8, 0)))[0].shape == (8, 2)
