import numpy as np
import pytest
import torch

from herl.agents import GCBC, IQL
from herl.extensions.waypoints.search import NO_ROUTE, REACH, map_waypoints
from tests.agents.building import fixed_rows, make_agent, make_constant, random_block
from tests.agents.test_compiled import assert_alike, pair


def test_iql_by_hand():
    agent, rows = make_agent(IQL, expectile=0.9, bc_weight=2.0), fixed_rows([-1.0, 0.0], [0.9, 0.0])
    make_constant(agent.state_value, [-4.0])
    torch.testing.assert_close(agent.target(rows), torch.tensor([-4.6, 0.0]))
    for value, loss in (-2.0, 0.9 * 4), (-6.0, 0.1 * 4):
        make_constant(agent.target_critic, [value])
        assert agent.value_loss(rows).item() == pytest.approx(loss)
    make_constant(agent.critic, [-3.0])
    make_constant(agent.actor, [np.arctanh(0.5), 0.0])
    assert agent.actor_loss(rows).item() == pytest.approx(3 + 2 * 0.125)


def test_cloning_by_hand():
    agent = make_agent(GCBC)
    make_constant(agent.actor, [np.arctanh(0.5), 0.0])
    assert agent.errors(fixed_rows([0.0], [0.0])).item() == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("kind", "settings", "others"),
    [(GCBC, {}, {}), (IQL, {"critics": 2, "action_penalty": 0.3}, {"actor_block": random_block(seed=2)})],
)
def test_the_compiled_updates_agree_with_torch(kind, settings, others):
    assert_alike(
        *pair(kind, **settings), random_block(), random_block(seed=1, second=random_block()), **others
    )


def line(start, stop):
    """At the speed of 0.1 a step."""
    return np.linspace(start, stop, 1 + round(10 * np.hypot(*np.subtract(stop, start))), dtype=np.float32)


def test_waypoints_join_episodes_and_lead_round_a_wall():
    # A U of three one-way episodes, whose ends lie close together. Their order in the file joins nothing.
    waypoints = map_waypoints([line((10, 3), (0, 3)), line((0, 0), (10, 0)), line((10, 0), (10, 3))], 60)

    def subgoal(here, goal):
        return waypoints(torch.tensor([here]), torch.tensor([goal]))[0].tolist()

    assert waypoints.steps[waypoints.steps < NO_ROUTE].max().item() == pytest.approx(230, rel=0.05)
    assert subgoal((0.0, 0.0), (0.0, 3.0)) == pytest.approx([REACH / 10, 0], abs=0.7)
    assert subgoal((8.0, 3.0), (0.0, 3.0)) == pytest.approx([8 - REACH / 10, 3], abs=0.7)
    assert subgoal((1.0, 3.0), (0.25, 3.25)) == [0.25, 3.25]
    # No route leads back, so the policy heads for the goal itself once it can come no closer.
    assert subgoal((0.0, 3.0), (5.0, 0.25)) == [5.0, 0.25]
    assert subgoal((9.0, 3.0), (3.0, 0.25)) == pytest.approx([9 - REACH / 10, 3], abs=0.7)
