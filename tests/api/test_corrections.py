"""Where herl finds that it would learn wrong things, it corrects that or stops with the fix."""

import numpy as np
import pytest
from gymnasium import spaces

import herl
from herl.api import train as training
from herl.cli.main import main
from herl.config.stored import read_config
from herl.core.types import Episode, State
from herl.demonstrations import save_episodes
from herl.envs import TaskOverrides, describe
from herl.errors import InputError, RunError
from herl.runs.folder import RunFolder, read_record
from herl.runs.progress import read_progress
from tests import subtle_envs as subtle
from tests.extensions.test_ray import use_actors_at_hand
from tests.toy_envs import Dense, EndsOnSuccess, Plane, box


@pytest.fixture
def run(toy, tmp_path, monkeypatch):
    """Trains, or without an environment resumes, and returns the run's parts."""
    built, assemble = [], training.assemble
    monkeypatch.setattr(training, "assemble", lambda *given: built.append(assemble(*given)) or built[-1])
    monkeypatch.setattr("herl.envs.inspection.auditing.BATCH", 80)

    def train(env, *overrides):
        new = [*toy, f"env.id={env and env.__module__}:{env and env.__name__}", "task.max_episode_steps=20"]
        words = [*new, f"run_dir={tmp_path / 'run'}"] if env else [f"resume={tmp_path / 'run'}"]
        herl.train(overrides=[*words, "stop_at_success=null", *overrides])
        return built[-1]

    return train


def gaps(batch):
    return np.linalg.norm(batch.next_state.achieved_goal - batch.next_state.desired_goal, axis=1)


class Relative(Plane):
    """Observes the way to its goal and the time, but not its position."""

    def __init__(self):
        super().__init__()
        self.observation_space["observation"] = box(3)

    def observe(self):
        return super().observe() | {"observation": np.append(self.steps, self.goal - self.position)}


def test_a_leaked_goal_is_blanked_in_training_in_the_policy_and_on_resuming(run, tmp_path):
    assert not run(Relative).plan.description.observation_holds_achieved_goal
    assert read_config(tmp_path / "run")["task"]["goal_leaks"] == [1, 2]
    stored = run(None, "total_steps=600").buffer.export().state.observation
    assert (len(stored) > 500, np.abs(stored).max(0).tolist()) == (True, [19, 0, 0])
    policy, (seen, _) = herl.load_policy(tmp_path / "run"), Relative().reset(seed=0)
    shifted = [policy(seen | {"observation": seen["observation"] + shift}) for shift in np.eye(3)]
    assert [np.array_equal(action, policy(seen)) for action in shifted] == [False, True, True]


def test_the_exported_policy_blanks_the_same_numbers(run, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    run(Relative, "total_steps=200")
    assert main(["export", str(tmp_path / "run"), "-o", str(tmp_path / "policy.onnx")]) == 0
    seen, _ = Relative().reset(seed=0)
    inputs = {key: np.float32([values]) for key, values in seen.items()}
    (action,) = runtime.InferenceSession(tmp_path / "policy.onnx").run(None, inputs)
    np.testing.assert_allclose(action[0], herl.load_policy(tmp_path / "run")(seen), atol=1e-5)


def test_a_policy_that_was_trained_without_the_leak_is_scored_without_it(run, tmp_path):
    run(Relative, "total_steps=3000", "learning.updates_per_step=1", "evaluation.every=3000")
    assert herl.evaluate(tmp_path / "run", episodes=20).success_rate > 0.8


def test_demonstrations_lose_the_leak_too(run, tmp_path):
    states = State(np.ones((2, 3)), np.zeros((2, 2)), np.ones((2, 2)))
    save_episodes(tmp_path / "shown.npz", [Episode(states, np.zeros((1, 2)), -np.ones(1))])
    buffer = run(Relative, f"demonstrations.path={tmp_path / 'shown.npz'}", "total_steps=200").buffer
    assert buffer.read([0]).state.observation.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("reason", ["goals=none", "task.goal_leaks=[]"])
def test_a_leak_is_kept_without_relabelling_or_if_the_user_says_so(run, reason):
    assert run(Relative, reason, "total_steps=200").buffer.export().state.observation.any(0).all()


class DrawsItsGoal(Plane):
    def __init__(self):
        super().__init__()
        self.observation_space["frame"] = spaces.Box(0, 255, (16, 16), np.uint8)

    def observe(self):
        frame = np.zeros((16, 16), np.uint8)
        frame[tuple((7.9 * (self.goal + 1)).astype(int))] = 255
        return super().observe() | {"frame": frame}


class HidesItsHand(Relative):
    """A hand wanders about, and only the way from it to the goal says where it is."""

    def observe(self):
        hand = self.np_random.uniform(-1, 1, 2)
        return super().observe() | {"observation": np.append(self.steps, self.goal - hand)}


@pytest.mark.parametrize(
    ("env", "fix"),
    [
        (DrawsItsGoal, "do not draw it"),
        (subtle.FarFromOrigin, "Subtract a nearby origin"),
        (HidesItsHand, "Observe that place"),
    ],
)
def test_a_fault_that_cannot_be_corrected_is_refused_before_training(run, env, fix, tmp_path):
    with pytest.raises(InputError, match=f"would learn wrong things.*{fix}"):
        run(env)
    assert not (tmp_path / "run").exists()


class Grid(Plane):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.integers(-20, 20, (2, 2)).astype(float)
        return self.observe(), {}

    def move(self, action):
        self.position = self.position + action.round()


def test_a_tolerance_that_asks_for_equality_is_no_fault():
    description = describe(Grid, overrides=TaskOverrides(max_episode_steps=20, tolerance=1e-6))
    assert [verdict for verdict in description.verdicts if verdict.level == "fault"] == []


class Toll(Plane):
    """Charges 2 in the first step after a large seed, which probing never gives."""

    def reset(self, *, seed=None, options=None):
        self.toll = 2.0 * ((seed or 0) > 10**6)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - self.toll * (self.steps == 1), *rest


def test_a_rare_reward_widens_the_range_of_the_targets_for_good(run, capsys):
    parts = run(Toll)
    assert parts.plan.value_range == pytest.approx((-20, 0))
    assert parts.learner.agent.value_range == pytest.approx((-60, 0))
    assert capsys.readouterr().err.count("widens the range") == 1
    assert run(None).learner.agent.value_range == pytest.approx((-60, 0))


def test_the_range_of_a_sound_task_stays_as_it_is(run):
    parts = run(EndsOnSuccess, "replay.n_step=3")
    assert parts.learner.agent.value_range == parts.plan.value_range


def test_a_time_limit_that_is_reported_as_terminated_is_not_learned_as_an_ending(run):
    batch = run(subtle.BothFlags).buffer.sample(4000)
    np.testing.assert_array_equal(batch.discount == 0, gaps(batch) < 0.12)


class Unforeseen(subtle.Unreadable):
    """Succeeds only after a large seed, where it drifts to its goal, so probing sees no success."""

    def reset(self, *, seed=None, options=None):
        self.drifts = getattr(self, "drifts", False) or (seed or 0) > 10**6
        return super().reset(seed=seed)

    def move(self, action):
        super().move(action)
        self.position = self.position + 0.3 * self.drifts * (self.goal - self.position)


class UnforeseenAndDense(Dense, Unforeseen):
    pass


@pytest.fixture(params=[0, 2], ids=["here", "on workers"])
def collectors(request, monkeypatch):
    use_actors_at_hand(monkeypatch)
    return f"ray.collectors={request.param}"


@pytest.mark.parametrize("env", [Unforeseen, UnforeseenAndDense])
def test_an_ending_on_success_that_probing_missed_is_learned_and_kept(run, env, collectors):
    assert not run(env, collectors, "total_steps=800").plan.description.ends_on_success
    task = run(None).plan.task
    assert task.terminated(np.array([[0.1, 0], [0.13, 0]]), np.zeros((2, 2)), {}).tolist() == [True, False]


def test_goals_end_no_episode_once_episodes_are_seen_to_go_on(run):
    batch = run(Plane, "task.ends_on_success=true").buffer.sample(2000)
    assert ((gaps(batch) < 0.12).any(), (batch.discount > 0).all()) == (True, True)


class Prize(Unforeseen):
    def ended(self, info):
        return False

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward + 5 * info["is_success"], terminated, truncated, info


def test_a_fault_that_training_finds_stops_the_run_once_it_is_saved(run, collectors, tmp_path):
    with pytest.raises(RunError, match=r"Move any bonus .* Then give start_from"):
        run(Prize, collectors, "total_steps=4000")
    assert read_record(tmp_path / "run")["status"] == "failed"
    steps = read_progress(tmp_path / "run")[-1]["env_steps"]
    assert steps < 4000
    assert RunFolder(tmp_path / "run").read_checkpoint()["clock"]["env_steps"] == steps
    assert run(None, f"total_steps={steps + 4}").clock.env_steps > steps


def test_plain_replay_goes_on_with_a_prize(run):
    assert run(Prize, "goals=none").clock.env_steps == 400
