import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from herl.envs import TaskOverrides, VectorEnvWrapper, describe
from herl.errors import InputError, RunError, UserCodeError
from tests.toy_envs import Plane

ROOT = Path(__file__).parents[2]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def run(envs, steps):
    random, rows = np.random.default_rng(0), []
    envs.reset(range(envs.num_envs))
    for _ in range(steps):
        envs.send(random.uniform(-1, 1, (envs.num_envs, 2)))
        step = envs.receive()
        outcome = [step.reward, step.terminated, step.truncated, step.success, *step.extras.values()]
        rows.append(np.column_stack([*step.reached, *step.start, *outcome]))
    return np.array(rows)


def is_running(pid):
    """An orphan that nobody reaps stays listed as a zombie."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("name", ["SuccessOrCrash", "ReusedArrays"])
def test_an_episodes_last_state_is_kept_and_the_next_begins_in_the_same_step(name, described, make):
    description = described(f"tests.toy_envs:{name}-v0")
    envs, plain, endings = make(description, 1, workers=0), description.blueprint.make(), 0
    envs.reset([7])
    plain.reset(seed=7)
    for action in np.random.default_rng(0).uniform(-0.5, 1, (70, 2)).astype(np.float32):
        envs.send(action[None])
        step = envs.receive()
        observation, reward, terminated, truncated, _ = plain.step(action)
        assert (step.reward[0], step.terminated[0], step.truncated[0]) == (reward, terminated, truncated)
        np.testing.assert_array_equal(step.reached.achieved_goal[0], observation["achieved_goal"])
        if terminated or truncated:
            observation, endings = plain.reset()[0], endings + 1
        np.testing.assert_array_equal(step.start.achieved_goal[0], observation["achieved_goal"])
    assert endings >= 3
    assert envs.state_dict() is None


def test_results_do_not_depend_on_the_workers(described, make):
    description = described("tests.toy_envs:SuccessOrCrash-v0")
    np.testing.assert_array_equal(*(run(make(description, 5, workers=count), 45) for count in (0, 2)))


def test_a_worker_runs_a_local_class_that_prints_and_sees_no_torch(register, make):
    class Chatty(Plane):
        def report(self, action):
            print("hello", flush=True)
            return {"is_success": "torch" not in sys.modules}

    assert run(make(describe(register(Chatty)), 1, workers=1), 2)[..., -1].all()


@pytest.mark.parametrize("workers", [0, 2])
def test_scalar_info_fields_are_reported_and_are_nan_where_they_are_missing(workers, register, make):
    class Telling(Plane):
        def report(self, action):
            only_some = {"fuel": np.float32(2.5)} if action[0] > 0 else {}
            return {
                "is_success": False,
                "steps": np.array(self.steps),
                "name": "a",
                "pose": action,
            } | only_some

    envs = make(describe(register(Telling)), 2, workers=workers)
    envs.reset([0, 1])
    envs.send(np.array([[-1.0, 0], [1, 0]]))
    np.testing.assert_equal(
        envs.receive().info, {"is_success": [0, 0], "steps": [1, 1], "fuel": [np.nan, 2.5]}
    )


def test_a_wrapper_that_overrides_nothing_changes_nothing(described, make):
    plain, inner = (make(described("tests.toy_envs:Plane-v0"), 2, workers=0) for _ in range(2))
    wrapped = VectorEnvWrapper(inner)
    assert (wrapped.spec, wrapped.num_envs, wrapped.steps_per_action) == (plain.spec, 2, 1)
    np.testing.assert_array_equal(run(wrapped, 25), run(plain, 25))


@pytest.mark.parametrize(("name", "workers"), [("Dense", 1), ("EndsOnSuccess", 0), ("PlainBox", 0)])
def test_a_repeated_action_stops_at_the_end_of_an_episode(name, workers, described, make):
    description = described(f"tests.toy_envs:{name}-v0")
    envs, plain = make(description, 1, workers=workers, action_repeat=3), description.blueprint.make()
    envs.reset([0])
    plain.reset(seed=0)
    lengths = set()
    for _ in range(16):
        action = np.clip(3 * (plain.unwrapped.goal - plain.unwrapped.position), -1, 1).astype(np.float32)
        outcomes = [plain.step(action)]
        while len(outcomes) < 3 and not any(outcomes[-1][2:4]):
            outcomes.append(plain.step(action))
        envs.send(action[None])
        step, rewards = envs.receive(), [outcome[1] for outcome in outcomes]
        assert step.reward[0] == pytest.approx(rewards[-1] if description.task else sum(rewards))
        assert (step.terminated[0], step.truncated[0]) == outcomes[-1][2:4]
        np.testing.assert_array_equal(step.reached.observation[0, :2], plain.unwrapped.position)
        lengths.add(len(outcomes))
        if any(outcomes[-1][2:4]):
            plain.reset()
    assert envs.steps_per_action == max(lengths) > min(lengths)


def test_a_task_named_at_reset_is_stored_as_a_number(make):
    envs = make(
        describe("tests.toy_envs:Layouts-v0", overrides=TaskOverrides(task_key="layout")), 4, workers=0
    )
    rows = run(envs, 45).reshape(-1, 17)
    assert len(set(zip(rows[:, 4] > 0, rows[:, -1], strict=True))) == len(set(rows[:, -1])) == 2


def test_a_task_key_that_info_lacks_is_refused(make):
    envs = make(describe("tests.toy_envs:Plane-v0", overrides=TaskOverrides(task_key="level")), 1, workers=0)
    with pytest.raises(InputError, match="task_key is 'level'"):
        run(envs, 1)


def test_success_is_nan_where_the_environment_does_not_say(register, make):
    class Silent(Plane):
        def report(self, action):
            return {}

    description = describe(register(Silent))
    assert description.success_key is None
    assert np.isnan(run(make(description, 1, workers=0), 1)[..., -1]).all()


@pytest.mark.parametrize(
    ("fault", "workers", "error", "message"),
    [
        ("exception", 0, UserCodeError, r"(?s)toy_envs.py.*in step.*ZeroDivisionError: the gearbox broke"),
        ("exception", 2, UserCodeError, r"(?s)toy_envs.py.*in step.*ZeroDivisionError: the gearbox broke"),
        ("nan", 1, RunError, r"NaN or infinity in its observation, at indices \[1\]"),
        ("nan_reward", 0, RunError, "the reward nan"),
        ("exit", 2, RunError, "died with status 7"),
    ],
)
def test_a_failing_environment_names_the_cause_and_leaves_no_child(fault, workers, error, message, make):
    envs = make(describe("tests.toy_envs:Faulty-v0", {"fault": fault}), 2, workers=workers)
    with pytest.raises(error, match=message):
        run(envs, 1001)
    envs.close()
    assert all(worker._process.poll() is not None for worker in envs._workers)


def test_an_environment_that_cannot_be_built_in_a_worker_says_why(register, make):
    parent = os.getpid()

    def only_here():
        assert os.getpid() == parent, "the licence is taken"
        return Plane()

    with pytest.raises(UserCodeError, match="the licence is taken"):
        make(describe(register(only_here)), 1, workers=1).reset([0])


@posix_only
def test_a_worker_finishes_its_step_through_sigint_and_sigterm(described, make):
    envs = make(described("tests.toy_envs:Plane-v0"), 1, workers=1)
    state = envs.reset([0])
    for number in (signal.SIGINT, signal.SIGTERM):
        envs._workers[0]._process.send_signal(number)
        envs.send(np.zeros((1, 2)))
        np.testing.assert_array_equal(envs.receive().reached.achieved_goal, state.achieved_goal)


@posix_only
def test_a_stuck_worker_exits_when_its_parent_is_killed():
    script = """
import os, numpy as np
from herl.envs import describe, make_vector_env
envs = make_vector_env(describe("tests.toy_envs:Faulty-v0", {"fault": "hang"}), 1)
envs.reset([0])
for _ in range(1000):
    envs.send(np.zeros((1, 2)))
    envs.receive()
envs.send(np.zeros((1, 2)))
print(envs._workers[0]._process.pid, flush=True)
os.kill(os.getpid(), 9)
"""
    worker = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=ROOT).stdout)
    for _ in range(300):
        if not is_running(worker):
            return
        time.sleep(0.1)
    os.kill(worker, signal.SIGKILL)
    pytest.fail("The worker outlived its parent.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"num_envs": 0}, "num_envs must be at least 1"),
        ({"num_envs": 1, "workers": -1}, "workers must be at least 0"),
        ({"num_envs": 1, "backend": "gymnasum"}, "Did you mean 'gymnasium'"),
        ({"num_envs": 1, "backend": "direct"}, "only the stock Fetch and Hand"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, described, make):
    with pytest.raises(InputError, match=message):
        make(described("tests.toy_envs:Plane-v0"), **arguments)


def test_an_environment_without_mujoco_does_not_load_it():
    script = "import sys, herl.envs; herl.envs.describe('MazeFar-v0'); assert 'mujoco' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("reported", "success"),
    [(True, 1), (1.0, 1), (2, 1), ([True, True], 1), (0.3, 0), (np.nan, 0), (None, 0), ([True, False], 0)],
)
def test_partial_or_unknown_success_is_no_success(reported, success, make):
    class Reporting(Plane):
        def step(self, action):
            return *super().step(action)[:4], {"success": reported}

    envs = make(describe(Reporting, {"max_episode_steps": 5}), 1, workers=0)
    envs.reset([0])
    envs.send(np.zeros((1, 2)))
    assert envs.receive().success[0] == success
