"""An edited loss compiles, an overridden one learns in torch, and neither runs stale machine code."""

import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import torch

from herl.agents import DDPG, SAC, Actions, ActorCritic, Adam, BaseAgent, Traits, ddpg, sac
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
        patch.setattr(step, "Recorder", lambda *_: pytest.fail("The update ran its Python code."))
        assert_alike(*agents, *BLOCKS[1:])
    assert differs_from_stock(agents[0], DDPG)


@pytest.mark.parametrize(
    ("factor", "reason"),
    [
        ("(self.updates > 9)", "counter"),
        ("self.updates / 9", "counter"),
        ("setattr(self, 'kept', rows.reward) or 1", "sets an attribute"),
        ("self.__dict__.get('a', 0)", None),
    ],
)
def test_an_edit_of_ddpg_follows_the_state_that_it_reads(factor, reason, monkeypatch):
    agents = pair(edited_ddpg(monkeypatch, "rows.reward +", f"rows.reward * float({factor}) +"))
    for index, block in enumerate(BLOCKS):
        if "'a'" in factor:
            agents[0].a = agents[1].a = index
        assert_alike(*agents, block, reason=reason)


def test_an_edit_that_uses_a_weight_outside_its_layer_is_left_to_torch(monkeypatch):
    agents = pair(edited_ddpg(monkeypatch, "- value", "- value + self.actor.bias_0.square().sum()"))
    assert_alike(*agents, *BLOCKS, reason="outside its layer")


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


@pytest.mark.parametrize("kind", [Cautious, Annealed])
def test_an_overridden_loss_learns_in_torch_without_a_warning(kind, capsys):
    agents = pair(kind)
    assert_alike(*agents, *BLOCKS, reason="not herl's, in target")
    assert differs_from_stock(agents[0], DDPG)
    assert not capsys.readouterr().err


class Pure(DDPG):
    is_pure = True

    def target(self, rows):
        return super().target(rows) - 0.5


class BuiltOnPure(Pure):
    def actor_loss(self, rows):
        return 2 * super().actor_loss(rows)


def test_an_overridden_loss_compiles_if_its_own_class_vouches_for_it():
    agents = pair(Pure)
    assert_alike(*agents, *BLOCKS)
    assert differs_from_stock(agents[0], DDPG)
    assert_alike(*pair(BuiltOnPure), *BLOCKS, reason="not herl's, in actor_loss")


def test_a_setting_that_keeps_changing_is_left_to_torch(monkeypatch):
    monkeypatch.setattr(step, "FREE_RECORDINGS", 2)
    agents = pair(DDPG)
    for index, block in enumerate(BLOCKS):
        agents[0].tau = agents[1].tau = 1 / (1 + index)
        assert_alike(*agents, block, reason="keep changing" if index >= 2 else None)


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
            "_forward_hooks",
        ),
        (
            lambda agent: agent.critic.register_full_backward_pre_hook(lambda m, back: (-back[0],)),
            "_backward_pre_hooks",
        ),
    ],
)
def test_torch_takes_over_what_the_engine_cannot_repeat(change, reason):
    agents = pair(DDPG)
    assert_alike(*agents, BLOCKS[0])
    for agent in agents:
        change(agent)
    assert_alike(*agents, *BLOCKS, *BLOCKS[:2], reason=reason)


def test_a_new_actor_critic_from_herls_own_methods_compiles():
    methods = {name: getattr(DDPG, name) for name in ("target", "actor_loss", "next_action")}
    assert_alike(*pair(type("Own", (ActorCritic,), methods)), *BLOCKS)


def test_a_new_agent_learns_acts_and_resumes():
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
    assert_alike(agent, plain, *BLOCKS, reason="learn")
    resumed = make_agent(Imitator, seed=1)
    resumed.load_state_dict(agent.state_dict())
    assert torch.equal(agent.update(BLOCKS[0])[1], resumed.update(BLOCKS[0])[1])
    state = type(BLOCKS[0].state)(*(part[0] for part in BLOCKS[0].state))
    assert agent.act(state, np.zeros((8, 0)))[0].shape == (8, 2)
