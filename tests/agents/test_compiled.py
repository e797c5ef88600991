"""Compiled updates against the same code in torch."""

from copy import deepcopy
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch

from herl.agents import DDPG, DQN, GCBC, IQL, SAC, TD3, TQC, Inputs
from herl.agents.networks import MLP
from herl.core.threads import end_pool
from herl.core.types import State
from herl.jit import machine_code, step
from herl.jit.runner import Runner
from herl.structure import Body
from tests.agents.building import discrete_actions, make_agent, random_block

ALGORITHMS = [DDPG, TD3, SAC, TQC]


@pytest.fixture
def runs(monkeypatch):
    """The number of threads in each call of machine code."""
    seen, run = [], Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda self, tasks, threads: seen.append(threads) or run(self, tasks, threads)
    )
    return seen


def pair(kind, **settings):
    return make_agent(kind, **settings), make_agent(kind, compiled=False, **settings)


def assert_alike(compiled, plain, *blocks, reason=None, **others):
    """`reason` is a part of why the first agent is left to torch. None: it must be compiled."""
    for block in blocks:
        (metrics, errors), (wanted, wanted_errors) = (
            agent.update(block, **others) for agent in (compiled, plain)
        )
        torch.testing.assert_close(errors, wanted_errors, atol=2e-5, rtol=1e-4)
        means = [{name: value.mean().item() for name, value in each.items()} for each in (metrics, wanted)]
        assert means[0] == pytest.approx(means[1], abs=2e-5, rel=1e-4)
    assert reason in compiled.why_not_compiled if reason else compiled.why_not_compiled is None
    state, wanted = compiled.state_dict(), plain.state_dict()
    assert state["updates"] == wanted["updates"]
    np.testing.assert_array_equal(state["generator"]["cpu"], wanted["generator"]["cpu"])
    for name, value in wanted["tensors"].items():
        # Adam hides a gradient's scale from the weights, so its small moments are held to their own size.
        tolerance = 1e-3 * np.abs(value).max() + 1e-12 if "optimizer" in name else 2e-5
        np.testing.assert_allclose(state["tensors"][name], value, atol=tolerance, rtol=0, err_msg=name)


def assert_same_bits(first, second):
    np.testing.assert_equal(first.state_dict(), second.state_dict())


@pytest.mark.parametrize("kind", [*ALGORITHMS, IQL, GCBC, DQN])
def test_a_block_is_one_call_of_machine_code(kind, runs, monkeypatch):
    agent = make_agent(kind, **discrete_actions((2,)) if kind is DQN else {})
    agent.update(random_block())
    agent.observe(random_block())
    runs.clear()
    monkeypatch.setattr(step, "Recorder", lambda *_: pytest.fail("The update ran its Python code."))
    agent.update(random_block())
    assert len(runs) == 1


SETTINGS = {
    "defaults": {},
    "no layer norm": {"layer_norm": False},
    "one critic": {"critics": 1, "policy_delay": 1},
    "three critics": {"critics": 3, "policy_delay": 3},
    "odd widths": {"hidden": (67, 5, 50)},
    "one narrow layer": {"hidden": (1,), "layer_norm": False},
    "tight bounds": {"value_range": (-0.1, 0.05), "action_penalty": 0.7, "tau": 1.0},
    "no clipping": {"value_range": (-0.1, 0.05), "clip_targets": False},
    "a falling learning rate": {"halving_updates": 3},
    "advantage learning": {"advantage": 0.5},
    "a dynamics loss": {"dynamics_weight": 3.0, "critics": 2},
    "no bounds": {"value_range": None, "averaging": 1.0},
}


@pytest.mark.parametrize("kind", ALGORITHMS)
@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_a_compiled_update_matches_torch(kind, settings):
    blocks = [random_block((count, 72), seed) for seed, count in enumerate([1, 4, 3])]
    assert_alike(*pair(kind, **settings), *blocks)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (TD3, {"smoothing": 2.0, "smoothing_clip": 1.5}),
        (SAC, {"learn_temperature": False, "temperature": 0.5}),
        (SAC, {"target_entropy": 3.0, "temperature": 0.003, "value_range": (-0.01, 0.01)}),
        (TQC, {"quantiles": 5, "dropped": 2, "temperature": 0.003, "value_range": (-0.01, 0.01)}),
        (TQC, {"quantiles": 1, "dropped": 0}),
    ],
)
def test_a_compiled_update_follows_its_algorithms_own_settings(kind, settings):
    block = random_block((6, 24))
    varied = replace(
        block, reward=3 * block.reward, discount=block.discount * np.linspace(1, 0.5, 6)[:, None]
    )
    assert_alike(*pair(kind, **settings), varied)


@pytest.mark.parametrize(
    ("choices", "settings"),
    [
        ((7,), {}),
        ((2, 1, 5), {"value_range": (-0.1, 0.05), "layer_norm": False, "hidden": (67,)}),
        ((3, 3), {"value_range": None, "averaging": 1.0, "tau": 1.0}),
    ],
)
def test_the_compiled_dqn_matches_torch(choices, settings):
    def block(seed, **fields):
        # Rounded scores are often equal, and then the first must win.
        scores = np.random.default_rng(seed).uniform(-1, 1, (12, 72, sum(choices))).round()
        return random_block((12, 72), seed, action=scores, **fields)

    assert_alike(*pair(DQN, **discrete_actions(choices), **settings), block(0), block(1, second=block(2)))


def test_saturated_actions_and_clamped_deviations_match():
    agents = pair(SAC, action_penalty=0.1)
    for agent in agents:
        agent.actor.layers[-1][1].detach()[:] = torch.tensor([3.0, -25.0, -5.0, 2.0])
    assert_alike(*agents, random_block((2, 32)))


def test_the_deployed_actor_becomes_a_slow_average():
    compiled, plain = pair(DDPG, averaging=0.3, policy_delay=1)
    compiled._updates = plain._updates = 28
    assert_alike(compiled, plain, random_block((10, 8)))
    assert not torch.allclose(compiled.deployed.actor.weight_0, compiled.actor.weight_0)


@pytest.mark.parametrize("rows", [1, 7, 64, 65, 200])
def test_any_batch_size_matches(rows):
    assert_alike(*pair(SAC), random_block((4, rows)))


@pytest.mark.parametrize("kind", ALGORITHMS)
@pytest.mark.parametrize("demonstrated", [9, 130])
def test_second_goals_actor_batches_and_demonstrations_match(kind, demonstrated):
    block = random_block((4, 70), second=random_block((4, 70), 1))
    others = {"actor_block": random_block((4, 70), 2), "demonstrations": random_block((4, demonstrated), 3)}
    assert_alike(*pair(kind, cloning=0.5), block, **others)


class DoubledInputs(Inputs):
    def forward(self, *parts):
        return 2 * super().forward(*parts)


@pytest.mark.parametrize(
    ("kind", "effector", "settings"),
    [
        (Inputs, (), {"goal": "absolute", "achieved_goal": True, "clip": 0.5}),
        (Inputs, (), {"goal": "both", "direction_scale": 0.3, "mismatch": True}),
        (Inputs, (3, 0), {"goal": "relative", "direction_scale": 0.3, "drop_details": True}),
        (Inputs, (0, 1), {"direction_scale": 0.3, "effector_direction": False}),
        (Inputs, (2, 1), {"effector_gap": True, "effector_offset": -1, "detail_weight": 0.1}),
        (DoubledInputs, (0, 1), {}),
    ],
)
@pytest.mark.parametrize("subgoals", [False, True])
def test_features_match(kind, effector, settings, subgoals):
    block = random_block(subgoal=np.arange(32).reshape(4, 8) % 3 == 0 if subgoals else None)
    agents = [
        DDPG(
            inputs=kind(4, 2, effector, (1,), None, **settings),
            **{"action_size": 2, "value_range": None, "seed": 0, "device": "cpu", "hidden": (8,)},
            compiled=compiled,
        )
        for compiled in (True, False)
    ]
    for seed in range(2):
        for agent in agents:
            agent.observe(random_block(seed=seed, subgoal=block.subgoal))
        assert_alike(*agents, block, reason=None if kind is Inputs else "forward")


@pytest.mark.parametrize("goal_size", [0, 7])
def test_features_without_goals_and_of_poses_match(goal_size):
    def block(seed):
        goals = np.random.default_rng(seed).standard_normal((4, 4, 8, goal_size))
        plain = random_block(seed=seed)
        states = (
            State(each[0], *two) for each, two in [(plain.state, goals[:2]), (plain.next_state, goals[2:])]
        )
        return replace(plain, **dict(zip(("state", "next_state"), states, strict=True)))

    def agent(compiled):
        inputs = Inputs(4, goal_size, (), (), asdict(Body()), direction_scale=0.3, rotations=goal_size > 0)
        return DDPG(
            inputs=inputs,
            action_size=2,
            value_range=None,
            seed=0,
            device="cpu",
            hidden=(8,),
            compiled=compiled,
        )

    assert_alike(agent(True), agent(False), block(0), block(1))


def test_arrays_of_any_type_and_layout_match():
    block = random_block()
    observation, achieved, goal = block.state
    state = State(np.asfortranarray(observation), achieved.astype(np.float16), goal.astype(">f8")[:, ::-1])
    plain_state = State(*(np.array(each, np.float32) for each in state))
    compiled, other = make_agent(DDPG), make_agent(DDPG)
    compiled.update(replace(block, state=state, reward=block.reward.astype(int)))
    other.update(replace(block, state=plain_state))
    assert_same_bits(compiled, other)


def test_a_block_of_the_wrong_width_is_refused():
    agent = make_agent(DDPG)
    agent.update(random_block())
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        agent.update(random_block(action=np.zeros((4, 8, 1))))


@pytest.mark.parametrize("kind", ALGORITHMS)
def test_the_result_depends_neither_on_threads_nor_on_how_blocks_are_cut(kind, runs, monkeypatch):
    monkeypatch.setattr(step, "PRODUCTS_PER_THREAD", 1)
    block, (whole, cut) = random_block((6, 300)), (make_agent(kind, hidden=(100, 100)) for _ in range(2))

    def part(chosen):
        states = {
            name: State(*(each[chosen] for each in getattr(block, name))) for name in ("state", "next_state")
        }
        columns = {name: getattr(block, name)[chosen] for name in ("action", "reward", "discount", "weight")}
        return replace(block, **states, **columns)

    end_pool()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    errors = whole.update(block)[1]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(torch.cat([cut.update(part(each))[1] for each in (slice(1), slice(1, 6))]), errors)
    assert_same_bits(whole, cut)
    assert runs == [1] * 3 + [3] * 4  # Each agent makes two trials.


@pytest.mark.parametrize(("lanes", "registers"), [(16, 32), (8, 16), (4, 32), (4, 16)])
def test_the_register_blocks_of_every_kind_of_processor_match(lanes, registers, monkeypatch):
    processor = machine_code.host()._replace(lanes=lanes, registers=registers)
    monkeypatch.setattr(machine_code, "host", lambda: processor)
    assert_alike(*pair(TQC, hidden=(19, 7)), random_block((4, 70)))


@pytest.mark.parametrize("kind", ALGORITHMS)
@pytest.mark.parametrize("layer_norm", [True, False])
@pytest.mark.parametrize("network", ["actor", "critic", "target_critic"])
def test_divergence_shows_in_the_errors(kind, layer_norm, network):
    agent = make_agent(kind, layer_norm=layer_norm)
    getattr(agent, network).weight_0.detach().view(-1)[-1] = torch.nan
    assert not agent.update(random_block((1, 8)))[1].isfinite().any()


REPLACED = ["target", "critic_loss", "actor_loss", "value", "penalty", "bounded", "noise", "batches"]
REPLACED += ["update_critic", "update_actor", "learn", "sample", "actor_value", "entropy_margin"]


@pytest.mark.parametrize("name", REPLACED)
@pytest.mark.parametrize("place", ["subclass", "instance", "class"])
def test_an_overridden_method_is_called_as_often_as_in_torch(name, place, monkeypatch):
    calls, original = [], getattr(SAC, name)

    def spy(*arguments):
        calls.append(arguments[0])
        return original(*arguments)

    agents = pair(type("Own", (SAC,), {name: spy}) if place == "subclass" else SAC)
    for agent in agents:
        agent.update(random_block())
        if place == "instance":
            setattr(agent, name, spy.__get__(agent))
    if place == "class":
        monkeypatch.setattr(SAC, name, spy)
    calls.clear()
    assert_alike(*agents, random_block(), random_block(), reason=name)
    assert calls.count(agents[0]) == calls.count(agents[1]) > 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda agent: agent.critic.register_forward_hook(lambda module, inputs, out: 2 * out), "hooks"),
        (lambda agent: setattr(agent.actor, "forward", lambda x: -MLP.forward(agent.actor, x)), "forward"),
        (lambda agent: setattr(agent.actor_optimizer, "minimize", lambda loss: None), "minimize"),
        (lambda agent: setattr(agent.critic_optimizer, "learning_rate", 0.01), None),
        (lambda agent: setattr(agent, "tau", 0.5), None),
        (lambda agent: setattr(agent.inputs, "settings", replace(agent.inputs.settings, clip=0.1)), None),
        (lambda agent: agent.critic.share_memory(), None),
    ],
    ids=["hook", "network", "optimizer", "learning rate", "tau", "clip", "moved tensors"],
)
def test_a_change_between_updates_takes_effect(change, reason):
    agents = pair(DDPG)
    assert_alike(*agents, random_block())
    for agent in agents:
        change(agent)
    assert_alike(*agents, random_block(seed=1), random_block(seed=2), reason=reason)


def test_a_run_records_each_kind_of_update_once(train, toy, monkeypatch):
    turns, record = [], step.Recorder
    monkeypatch.setattr(step, "Recorder", lambda *given: turns.append(given[1]) or record(*given))
    train(*toy)
    assert turns == [False, True]


def test_a_subclass_that_only_acts_differently_is_as_quick(runs):
    agent = make_agent(type("Own", (DDPG,), {"explore": lambda self, inputs: 0 * inputs}))
    agent.update(random_block())
    runs.clear()
    agent.update(random_block())
    assert len(runs) == 1


@pytest.mark.parametrize("compiled", [True, False])
def test_a_copy_of_an_agent_learns_by_itself(compiled):
    agent, reference = make_agent(SAC), make_agent(SAC)
    for each in agent, reference:
        each.update(random_block())
        each.compiled = compiled
    copy = deepcopy(agent)
    copy.update(random_block())
    assert_same_bits(agent, reference)
    reference.update(random_block())
    assert_same_bits(copy, reference)
