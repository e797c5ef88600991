"""Q-learning by hand, and discrete actions from the environment's id to the exported file."""

import numpy as np
import onnxruntime
import pytest
import torch

import herl
from herl.agents import DQN, Inputs
from herl.cli.main import main
from herl.config.stored import read_config
from herl.core.types import State
from herl.demonstrations import load_episodes, save_episodes
from herl.envs import describe
from herl.errors import InputError, RunError
from herl.runs.folder import RunFolder
from tests import discrete_envs
from tests.agents.building import discrete_actions, fixed_rows, make_agent, make_constant

BOARD = ("env.id=tests.discrete_envs:Board", "agent=dqn")


@pytest.fixture
def agent():
    """The online network prefers the choices (1, 0), and the target network (0, 2)."""
    agent = make_agent(DQN, **discrete_actions((2, 3)))
    make_constant(agent.network, [0.0, 1.0, 3.0, 0.0, 0.0, -2.0])
    make_constant(agent.target_network, [4.0, 0.0, 0.0, 0.0, 6.0, -3.0])
    return agent


def test_the_online_network_chooses_and_the_target_network_values(agent):
    rows = fixed_rows([-1.0, 0.0], [0.5, 0.0])
    # Q'(s', a') = -3 + ((0 - 2) + (0 - 2)) / 2
    assert agent.target(rows).tolist() == pytest.approx([-1 + 0.5 * -5, 0])
    agent.value_range = (-4.0, 0.0)
    assert agent.target(rows).tolist() == pytest.approx([-1 + 0.5 * -4, 0])


def test_the_loss_is_that_of_the_highest_stored_scores(agent):
    scores = torch.tensor([[0.9, -0.2, 0.1, 0.3, -1.0], [-1.0, 1.0, 1.0, -1.0, -1.0]])
    rows = fixed_rows([-1.0, 0.0], [0.0, 0.0])._replace(action=scores, weight=torch.tensor([1.0, 0.5]))
    loss, errors = agent.loss(rows)
    # Q = -2 + (-0.5 - 1) / 2, and -2 + (0.5 + 2) / 2
    assert errors.tolist() == pytest.approx([-2.75 + 1, -0.75])
    assert loss.item() == pytest.approx((1.75**2 + 0.5 * 0.75**2) / 2)


def test_it_acts_greedily_however_large_the_values_are(agent):
    state = State(np.zeros((1, 4)), np.zeros((1, 2)), np.zeros((1, 2)))
    assert agent.act(state, np.zeros((1, 0)))[0].tolist() == [[-1, 1, 1, -1, -1]]
    make_constant(agent.deployed.actor, [-50.0, -40.0, 70.0, 80.0, 75.0, 0.0])
    assert agent.deployed(*torch.zeros(1, 8).split([4, 2, 2, 0], 1))[0].tolist() == [[-1, 1, -1, 1, -1]]


def test_scores_become_the_environments_action_and_back():
    spec = describe(discrete_envs.Board).spec
    assert (spec.is_discrete, spec.action_size) == (True, 8)
    action = spec.scale(np.array([0.1, 0.0, 0.7, -1.0, 0.5, 0.5, 0.2, 0.0]))
    assert (action.tolist(), action.dtype) == ([1, -1], np.int64)
    assert spec.unscale(action).tolist() == [-1, -1, 1, -1, 1, -1, -1, -1]
    switches = describe(discrete_envs.Switches, {"count": 2}).spec.scale(np.array([0.2, 0.1, -1.0, 0.0]))
    assert (switches.tolist(), switches.dtype) == ([0, 1], np.int8)


@pytest.mark.slow
@pytest.mark.parametrize("env", [discrete_envs.Switches, discrete_envs.Corridor, discrete_envs.Board])
def test_each_kind_of_discrete_action_and_goal_is_learned(env, tmp_path):
    overrides = ["agent.hidden=[64]", "agent.learning_rate=0.003", "learning.warmup_steps=200"]
    overrides += ["learning.batch_size=64", "learning.updates_per_step=0.5"]
    overrides += ["evaluation.every=800", "evaluation.final_episodes=20"]
    result = herl.train(
        env,
        agent="dqn",
        total_steps=8000,
        stop_at_success=0.9,
        cores=1,
        run_dir=tmp_path,
        overrides=overrides,
    )
    assert result.status == "solved"
    assert herl.evaluate(tmp_path, episodes=40).success_rate >= 0.8


@pytest.mark.slow
def test_a_run_is_resumed_recorded_and_learned_from(train, toy, tmp_path):
    run = train(*toy, *BOARD)
    before = RunFolder(run).read_checkpoint()["learner"]["agent"]
    train(f"resume={run}", "total_steps=420")
    after = RunFolder(run).read_checkpoint()["learner"]["agent"]
    assert (before["updates"], after["updates"]) == (30, 32)
    moved = after["tensors"]["policy.actor.weight_0"] - before["tensors"]["policy.actor.weight_0"]
    assert 0 < np.abs(moved).max() < 0.005

    file = tmp_path / "shown.npz"
    assert main(["record", str(run), "-o", str(file), "--episodes=3"]) == 0
    episodes = load_episodes(file)
    for episode in episodes:
        places = episode.states.observation
        np.testing.assert_array_equal(places[1:], np.clip(places[:-1] + episode.action, 0, 8))
    train(*toy, *BOARD, f"demonstrations.path={file}", name="shown")

    episodes[0].action[0, 0] = 2
    save_episodes(file, episodes)
    with pytest.raises(InputError, match=r"episode 0: 'action' at step 0 is .* outside the bounds"):
        herl.train(overrides=[*toy, *BOARD, f"demonstrations.path={file}"], run_dir=tmp_path / "refused")


def test_it_is_picked_with_its_own_defaults_and_typed_keys_win(train, toy):
    first = train(*toy, BOARD[0], "total_steps=120", "agent.learning_rate=0.002")
    typed = train(*toy, *BOARD, "total_steps=120", "agent.learning_rate=0.002", name="typed")
    after = train(
        *toy, BOARD[0], "total_steps=120", "agent.learning_rate=0.002", f"start_from={typed}", name="b"
    )
    for config in map(read_config, (first, typed, after)):
        agent = config["agent"]
        assert (agent["_target_"], agent["tau"], agent["learning_rate"]) == ("herl.agents.DQN", 0.1, 0.002)
        assert (config["inputs"]["mismatch"], config["env"]["num_envs"]) == (True, 4)


def test_the_mismatch_is_an_input():
    inputs = Inputs(0, 2, (), (), None, goal="relative", mismatch=True)
    assert inputs.join(torch.zeros(0), torch.tensor([1.0, 0.0]), torch.tensor([0.0, 2.0])).tolist() == [
        -1,
        2,
        1,
        2,
    ]


def test_a_diverged_network_makes_no_choice(train, toy):
    policy = herl.load_policy(train(*toy, *BOARD))
    make_constant(policy.network.actor, [np.nan] * 9)
    with pytest.raises(RunError, match="NaN actions"):
        policy(discrete_envs.Board().reset(seed=0)[0])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([*BOARD, "agent=sac"], "has discrete actions, which herl.agents.SAC cannot take. Set agent=dqn."),
        (
            ["env=fetch_push", "agent=dqn"],
            "has continuous actions, which herl.agents.DQN cannot take. Set agent=ddpg.",
        ),
        ([*BOARD, "actor_sampler=uniform"], "Set actor_sampler=null."),
    ],
)
def test_an_agent_that_cannot_take_the_actions_is_refused(toy, overrides, message, tmp_path, capsys):
    assert main(["train", *toy, *overrides, f"run_dir={tmp_path / 'run'}"]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Board", "Corridor"])
def test_onnxruntime_makes_the_policys_choices(train, toy, name):
    run, env = train(*toy, "agent=dqn", f"env.id=tests.discrete_envs:{name}"), getattr(discrete_envs, name)()
    assert main(["export", str(run)]) == 0
    session, policy = onnxruntime.InferenceSession(run / "policy.onnx"), herl.load_policy(run)
    dtype = np.float32 if name == "Board" else np.int64
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        (actions,) = session.run(None, {key: np.array([value], dtype) for key, value in observation.items()})
        assert env.action_space.contains(actions[0])
        np.testing.assert_array_equal(actions[0], policy(observation))
    if name == "Board":
        with pytest.raises(Exception, match="refuses_nan_or_infinity"):
            session.run(None, dict.fromkeys(observation, np.full((1, 2), np.nan, dtype)))
