"""`perturb` in training, in the saved policy, in scoring and in the robustness report."""

import csv
import json

import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest
import torch

import herl
from herl.cli.main import main
from herl.core.types import Episode, State
from herl.envs import describe
from herl.envs.past_actions import episode_with_past_actions
from herl.envs.perturbations import NothingToPerturbError, Perturbations
from herl.errors import InputError
from herl.evaluation import robustness
from herl.evaluation.rollout import Score
from herl.runs.progress import read_progress
from tests.api.test_presets import collected  # noqa: F401
from tests.discrete_envs import Board
from tests.extensions.test_ray import use_actors_at_hand
from tests.saved import weights
from tests.toy_envs import PointReach

ALL = ("perturb.action_delay=[0,2]", "perturb.action_noise=0.1", "perturb.observation_noise=[0,0.01]")


def assert_two_steps_late(batch):
    """The point moves by the older of the two past actions, and the action taken becomes the newer."""
    position, newer, older = np.split(batch.state.observation, 3, axis=-1)
    moved = np.clip(position + PointReach.speed * older, -1, 1)
    np.testing.assert_allclose(
        batch.next_state.observation, np.hstack([moved, batch.action, newer]), atol=1e-6
    )


def test_under_delay_a_stored_state_tells_what_happens_next(collected, toy):  # noqa: F811
    assert_two_steps_late(collected(*toy, "perturb.action_delay=2", steps=400).buffer.sample(500))


def test_rollout_workers_are_perturbed_too(collected, toy, monkeypatch):  # noqa: F811
    use_actors_at_hand(monkeypatch)
    assert_two_steps_late(
        collected(*toy, "perturb.action_delay=2", "ray.collectors=1", steps=100).buffer.sample(200)
    )


def test_past_actions_are_mirrored_with_the_action(collected):  # noqa: F811
    overrides = ("env=fetch_push", "env.num_envs=1", "replay.n_step=1", "perturb.action_delay=2")
    batch = collected(*overrides, steps=50).buffer.sample(200)
    past = np.hstack([batch.action, batch.state.observation[:, 25:29]])
    np.testing.assert_allclose(batch.next_state.observation[:, 25:], past, atol=1e-6)


@pytest.mark.slow
def test_demonstrations_get_past_actions(train, toy, tmp_path):
    episode = Episode(State(*np.zeros((3, 4, 1))), np.array([[1.0], [2.0], [3.0]]), np.zeros(3))
    observation = episode_with_past_actions(episode, 2).states.observation
    assert observation.tolist() == [[0, 0, 0], [0, 1, 0], [0, 2, 1], [0, 3, 2]]
    file = tmp_path / "shown.npz"
    assert main(["record", str(train(*toy, *ALL, "total_steps=20")), "-o", str(file), "--episodes=2"]) == 0
    run = train(*toy, *ALL, f"demonstrations.path={file}", "agent.cloning=1", "total_steps=140", name="shown")
    assert read_progress(run)[-1]["updates"] == 4


def test_the_agent_reads_noise_but_rewards_and_the_store_are_true(collected, toy):  # noqa: F811
    plain, noisy = (collected(*toy, f"perturb.observation_noise={std}", steps=200) for std in (0, 0.3))
    stored = noisy.buffer.export().state
    np.testing.assert_array_equal(stored.observation, stored.achieved_goal)
    batch = noisy.buffer.sample(2000)
    for state in batch.state, batch.next_state:
        assert (state.observation - state.achieved_goal).std() == pytest.approx(0.3 * 2**0.5, rel=0.05)
    assert batch.reward.mean() == pytest.approx(plain.buffer.sample(2000).reward.mean(), abs=0.03)

    asked, agent = [], noisy.learner.agent
    agent.act = lambda state, hidden: (asked.append(state), (np.zeros((4, 3)), hidden))[1]
    noisy.collector.begin_step()
    assert 0.1 < (asked[0].observation - noisy.collector.state.observation).std() < 0.6


def test_a_perturbed_run_resumes_exactly_in_the_middle_of_an_episode(train, toy):
    settings = [each for each in toy if not each.startswith(("env=", "env.id"))]
    run = (
        *settings,
        *ALL,
        "perturb.mass=[0.5,2]",
        "env=fetch_reach",
        "task.max_episode_steps=8",
        "learning.warmup_steps=20",
    )
    whole, parted = train(*run, "total_steps=120", name="whole"), train(*run, "total_steps=52")
    train(f"resume={parted}", "total_steps=120")
    assert torch.equal(weights(whole), weights(parted))
    with pytest.raises(InputError, match=r"perturb\.action_noise cannot change on resuming"):
        herl.train(resume=parted, overrides=["perturb.action_noise=0.2"])


def test_the_saved_policy_keeps_the_past_actions_that_training_gave_it(train, toy, tmp_path):
    run = train(*toy, "perturb.action_delay=[0,2]", "agent=recurrent")
    policy, env = herl.load_policy(run / "best_policy.pt"), PointReach()
    for seed in range(2):
        observation, past, hidden = env.reset(seed=seed)[0], np.zeros(6), torch.zeros(1, 32)
        policy.reset()
        for _ in range(4):
            parts = np.hstack([observation["observation"], past]), env.position, env.goal
            wanted, hidden = policy.network(*(torch.tensor(part[None]).float() for part in parts), hidden)
            action = policy(observation)
            np.testing.assert_allclose(action, wanted.detach()[0], atol=1e-6)
            observation, past = env.step(action)[0], np.hstack([action, past[:3]])
    with pytest.raises(InputError, match=r"action_delay is 0 here and 2 there"):
        herl.train(overrides=[*toy, "agent=recurrent"], start_from=run, run_dir=tmp_path / "next")


@pytest.mark.slow
def test_the_exported_policy_keeps_its_past_actions_in_its_memory(train, toy):
    run = train(*toy, *ALL)
    assert main(["export", str(run)]) == 0
    session, policy, env = (
        onnxruntime.InferenceSession(run / "policy.onnx"),
        herl.load_policy(run),
        PointReach(),
    )
    observation, memory = env.reset(seed=0)[0], np.zeros((1, 6), np.float32)
    for _ in range(5):
        inputs = {key: value[None].astype(np.float32) for key, value in observation.items()}
        action, memory = session.run(None, inputs | {"memory": memory})
        np.testing.assert_allclose([action[0], memory[0, :3]], [policy(observation)] * 2, atol=1e-5)
        observation = env.step(action[0])[0]


class Homing(torch.nn.Module):
    """Heads straight for the goal of a `PointReach`. Under delay, it swings around it."""

    def forward(self, observation, achieved, goal, hidden):
        return ((goal - observation) / PointReach.speed).clamp(-1, 1), hidden


@pytest.fixture(scope="module")
def homing():
    policy = herl.agents.Policy(Homing(), describe("tests.toy_envs:PointReach-v0").spec)
    policy.environment = {"env": {"id": policy.spec.id, "kwargs": {}}}
    return policy


def test_scoring_takes_perturbations(homing):
    def success(*overrides):
        return herl.evaluate(homing, episodes=8, overrides=overrides).success_rate

    assert success() == success("perturb.observation_noise=0.005") == 1
    assert max(success("perturb.action_delay=3"), success("perturb.observation_noise=0.5")) < 0.3


@pytest.mark.slow
def test_training_evaluates_under_its_perturbations_and_herl_eval_does_not(train, toy, capsys):
    run = train(*toy, "perturb.action_delay=50", "total_steps=120")

    def scored(*overrides):
        capsys.readouterr()
        assert main(["eval", str(run), "--json", "--episodes=4", *overrides]) == 0
        return json.loads(capsys.readouterr().out)

    def gap(seed):
        observation = PointReach().reset(seed=seed)[0]
        return np.linalg.norm(observation["achieved_goal"] - observation["desired_goal"])

    # With this delay, no action ever arrives.
    seeds = herl.core.seeds.episode_seeds
    at_rest = np.mean([gap(seed) for seed in seeds(0, "evaluation", 4, "120 in full")])
    assert read_progress(run)[-1]["eval_distance"] == pytest.approx(at_rest, rel=1e-3)
    late, stock = scored("perturb.action_delay=[50,60]"), scored()
    assert late["mean_final_distance"] == pytest.approx(
        np.mean([gap(seed) for seed in seeds(0, "scoring", 4)])
    )
    assert late["mean_final_distance"] != stock["mean_final_distance"]
    assert (late["perturb"], "perturb" in stock) == ("perturb.action_delay=[50,60]", False)


@pytest.mark.slow
def test_a_video_shows_the_perturbed_episode(train, toy, tmp_path):
    run = train(*toy, "env.id=tests.discrete_envs:Board", "agent=dqn", "total_steps=120", *ALL)

    def pictures(delay):
        file = tmp_path / f"{delay}.gif"
        assert (
            main(["eval", str(run), "--episodes=1", f"--video={file}", f"perturb.action_delay={delay}"]) == 0
        )
        return len({frame.tobytes() for frame in imageio.mimread(file)})

    assert pictures(0) > pictures(Board.limit) == 1


@pytest.mark.slow
def test_the_report_has_each_policys_score_at_each_level(homing, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("herl.api.evaluate.open_policy", lambda name: homing)
    file = tmp_path / "report.png"

    def report(*words):
        assert main(["robustness", *words, "--episodes=4", "--table=csv", "-o", str(file)]) == 0
        return list(csv.reader(capsys.readouterr().out.splitlines()))

    header, *rows = report("a", "b", "perturb.action_delay=0,1,3", "perturb.action_noise=0.3")
    assert header == ["perturbation", "level", "success of a", "success of b"]
    for row, delay in zip(rows, (0, 1, 3), strict=True):
        overrides = [f"perturb.action_delay={delay}", "perturb.action_noise=0.3"]
        rate = herl.evaluate(homing, episodes=4, overrides=overrides).success_rate
        assert row == ["action_delay", str(delay), f"{rate:.2f}", f"{rate:.2f}"]
    assert imageio.imread(file).std() > 0
    assert {row[0] for row in report("a")[1:]} == {"action_delay", "action_noise", "observation_noise"}


def test_the_report_varies_one_perturbation_at_a_time_and_scores_each_setting_once():
    asked = []

    def scorer(perturb):
        asked.append(perturb)
        if perturb.changes_physics:
            raise NothingToPerturbError("No model.")
        success = np.arange(4) >= perturb.action_delay
        return Score(success, success, np.zeros(4), np.zeros(4))

    rows = robustness.to_rows(robustness.measure({"a": scorer}, {}, Perturbations(action_noise=0.3)))
    assert [row["success of a"] for row in rows] == ["1.00", "0.75", "0.50", "0.25", *["1.00"] * 5]
    assert {row["perturbation"] for row in rows} == {"action_delay", "observation_noise"}
    assert len(asked) == len(set(asked))
    assert {each.action_noise for each in asked} == {0.3}
    with pytest.raises(NothingToPerturbError):
        robustness.measure({"a": scorer}, {"action_delay": [0], "mass": [2]}, Perturbations())


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("perturb.action_delay=[2,1]", r"a range \[least,greatest\]"),
        ("perturb.action_delay=0.5", "perturb.action_delay=0.5 is not valid"),
        ("perturb.mass=0", "must be above 0"),
        ("perturb.action_dealy=1", "perturb.action_delay"),
        ("perturb.friction=2", "Leave out perturb.friction"),
    ],
)
def test_a_mistake_is_refused_in_training_and_in_scoring(toy, homing, tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        herl.train(overrides=[*toy, override], run_dir=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match=message):
        herl.evaluate(homing, overrides=[override])


def test_delay_needs_single_steps(toy, tmp_path):
    with pytest.raises(InputError, match=r"needs env\.action_repeat=1"):
        herl.train(overrides=[*toy, "perturb.action_delay=1", "env.action_repeat=2"], run_dir=tmp_path)
