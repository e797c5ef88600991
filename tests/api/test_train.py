"""`herl.train`, `herl.evaluate` and `herl.Callback`."""

import json
import signal
import threading
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from hydra import compose, initialize
from hydra.core.config_store import ConfigStore
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from threadpoolctl import threadpool_info, threadpool_limits

import herl
from examples.own_agent import Greedy, GridQ
from herl.agents import Inputs
from herl.cli.main import main
from herl.errors import HerlError
from herl.runs.folder import RunFolder, read_record
from herl.runs.progress import read_progress
from tests.saved import weights
from tests.toy_envs import PointReach

ID = "tests.toy_envs:PointReach-v0"


@pytest.fixture
def quick(toy, tmp_path, monkeypatch):
    """`herl.train` with the toy's settings, apart from its environment and budget."""
    monkeypatch.chdir(tmp_path)
    kept = [each for each in toy if not each.startswith(("env=", "env.id", "env.num_envs", "total_steps"))]
    return partial(herl.train, total_steps=400, overrides=kept)


def local_class():
    class Local(PointReach):
        def step(self, action):
            *outcome, _, info = super().step(action)
            return *outcome, self.steps >= 20, info

    return Local


def test_an_id_a_class_and_a_factory_give_the_policy_that_the_command_line_does(quick, train, toy):
    expected = weights(train(*toy, "env.num_envs=8", "seed=3"))
    for env in ID, local_class(), lambda: gymnasium.make(ID):
        result = quick(env=env, seed=3)
        assert torch.equal(weights(result.run_dir), expected)
    assert (result.env_steps, result.status) == (400, "finished")
    observation = PointReach().reset(seed=0)[0]
    np.testing.assert_array_equal(result.policy(observation), herl.load_policy(result.run_dir)(observation))


def test_an_instance_is_the_only_one_used_and_evaluation_never_leaks_into_a_stored_episode(quick):
    class Counted(local_class()):
        built = closed = 0

        def __init__(self):
            Counted.built += 1
            super().__init__()

        def close(self):
            Counted.closed += 1

    class Checked(GridQ):
        def update(self, block):
            assert np.abs(block.next_state.observation - block.state.observation).max() < 0.151
            return super().update(block)

    env = Counted()
    result = quick(
        env=env, agent=Checked, overrides=["learning.warmup_steps=20", "evaluation.every=30"], total_steps=100
    )
    assert herl.evaluate(result.policy, env, episodes=3).episodes == 3
    assert (Counted.built, Counted.closed) == (1, 0)


def test_settings_take_options_sections_paths_and_functions(quick, tmp_path):
    folder = tmp_path / "it's a run, ${really}"
    result = quick(
        env=ID,
        agent="sac",
        replay={"n_step": 3},
        stop_at_success=None,
        task={"reward": lambda achieved, goal, info: -7.0 * (np.abs(achieved - goal).sum(-1) > 0.01)},
        run_dir=folder,
    )
    config = yaml.safe_load((folder / "config.yaml").read_text())
    assert (config["agent"]["_target_"], config["replay"]["n_step"]) == ("herl.agents.SAC", 3)
    assert read_progress(result.run_dir)[-1]["eval_return"] == -140


def test_a_run_of_a_class_that_cannot_be_imported_resumes_when_it_is_given_again(quick, capsys):
    env = local_class()
    folder = quick(env=env).run_dir
    assert herl.train(env=env, resume=folder, total_steps=480).env_steps == 480
    assert main(["eval", str(folder)]) == 1
    assert "herl.evaluate" in capsys.readouterr().err


def test_callbacks_see_every_step_and_evaluation_and_can_log_and_stop(quick):
    seen = []

    class Mine(herl.Callback):
        def on_step(self, run):
            seen.append(run.env_steps)
            run.log("mine/half", run.env_steps / 2)
            if run.env_steps == 240:
                run.stop()

        def on_evaluation(self, run, score):
            seen.append((run.env_steps, score.episodes))

        def on_end(self, run):
            seen.append(run.status)

    result = quick(env=ID, callbacks=[Mine()])
    assert seen == [*range(8, 200, 8), (200, 2), *range(200, 241, 8), (240, 4), "stopped"]
    assert (result.env_steps, read_record(result.run_dir)["status"]) == (240, "stopped")
    logged = EventAccumulator(str(result.run_dir)).Reload().Scalars("mine/half")
    assert [(each.step, each.value) for each in logged] == [(step, step / 2) for step in range(8, 241, 8)]
    assert herl.train(resume=result.run_dir).env_steps == 400


def test_evaluate_agrees_with_the_command_and_keeps_the_runs_arguments(quick, capsys):
    result = quick(env=ID, overrides=["env.kwargs.tolerance=1.2", "cores=1"], total_steps=40)
    scores = [herl.evaluate(each, episodes=30, seed=2) for each in (result.policy, result.run_dir)]
    assert 0 < scores[0].success_rate == scores[1].success_rate < 1
    capsys.readouterr()
    assert main(["eval", str(result.run_dir), "--episodes=30", "--seed=2", "--json"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["success_rate"] == scores[0].success_rate
    assert herl.evaluate(result.policy, env=local_class(), episodes=30).success_rate < 0.1


def test_the_callers_hydra_signals_threads_and_random_numbers_stay_as_they_were(quick, monkeypatch):
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store(name="config", node={"theirs": 1})
    store.store(group="agent", name="ddpg", node={"theirs": 2})

    def surroundings():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, torch.get_num_threads(), threading.active_count(), torch.get_rng_state().tolist()

    threads = torch.get_num_threads()
    quick(env=ID)
    torch.set_num_threads(3)
    try:
        with initialize(version_base=None):
            before = surroundings()
            herl.evaluate(quick(env=ID, agent="recurrent").policy, episodes=1)
            assert surroundings() == before
            assert compose("config").theirs == 1
    finally:
        torch.set_num_threads(threads)


def test_numpy_keeps_to_one_thread_while_a_small_agent_trains(quick):
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    class Look(herl.Callback):
        def on_step(self, run):
            self.counts = counts()

    with threadpool_limits(2, "blas"):
        quick(env=ID, callbacks=[look := Look()])
        assert (look.counts, counts()) == ({1}, {2})


def test_ctrl_c_saves_the_run_and_then_interrupts_the_caller(quick, tmp_path):
    class Interrupt(herl.Callback):
        def on_step(self, run):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick(env=ID, callbacks=[Interrupt()], run_dir="run")
    assert read_record(tmp_path / "run")["status"] == "interrupted"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"env": "fetch_psuh"}, "Did you mean 'fetch_push'"),
        ({"env": 3}, "Give a preset, an id"),
        ({"env": ID, "total_step": 5}, "Did you mean 'total_steps'"),
        ({"env": ID, "agent": "sca"}, "Did you mean 'sac'"),
        ({"env": ID, "seed": object()}, "seed is a object"),
        ({"env": ID, "overrides": "agent=sac"}, "list of strings"),
        ({"env": ID, "callbacks": [herl.Callback]}, "instances of herl.Callback"),
        ({"env": ID, "agent": lambda seed: None}, "is not an agent: it lacks traits"),
        ({"env": "fetch_pick_and_place", "agent": GridQ}, "Set replay.relay=false"),
    ],
)
def test_a_mistake_raises_an_error_of_herl_and_leaves_nothing(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HerlError, match=words):
        herl.train(**arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_an_agent_from_outside_learns_resumes_and_is_scored_and_exported(tmp_path):
    run = partial(herl.train, env="tests.toy_envs:Plane-v0", cores=1, stop_at_success=None)
    first = run(agent=GridQ, total_steps=1600, learning={"batch_size": 64}, run_dir=tmp_path)
    result = run(resume=first.run_dir, total_steps=3200)
    assert herl.evaluate(tmp_path).success_rate > 0.8
    with pytest.raises(HerlError, match="weights of a Greedy"):
        herl.load_policy(tmp_path)
    loaded = herl.load_policy(tmp_path, Greedy(Inputs(2, 2, (), (), None), 2))
    assert herl.evaluate(loaded).returns.tolist() == herl.evaluate(result.policy).returns.tolist()
    assert main(["export", str(tmp_path)]) == 0


def test_a_callback_that_fails_at_the_end_does_not_cost_the_last_checkpoint(toy, tmp_path):
    class Mistaken(herl.Callback):
        def on_end(self, run):
            raise KeyError("a typo")

    with pytest.raises(KeyError, match="a typo"):
        herl.train(overrides=toy, run_dir=tmp_path, callbacks=[Mistaken()])
    assert RunFolder(tmp_path).read_checkpoint()["clock"]["env_steps"] == 400


def test_a_resumed_run_saves_by_the_clock_before_its_next_evaluation(toy, tmp_path):
    class Crash(herl.Callback):
        def on_step(self, run):
            if run.env_steps == 420:
                raise KeyError("a crash")

    herl.train(overrides=toy, run_dir=tmp_path)
    with pytest.raises(KeyError, match="a crash"):
        herl.train(resume=tmp_path, total_steps=800, checkpoints={"every_seconds": 0}, callbacks=[Crash()])
    assert RunFolder(tmp_path).read_checkpoint()["clock"]["env_steps"] > 400


def test_a_factory_that_is_given_again_gets_the_runs_arguments(quick):
    def make(tolerance=1e-9):
        return gymnasium.make(ID, tolerance=tolerance)

    result = quick(make, overrides=[*quick.keywords["overrides"], "env.kwargs.tolerance=1.0"])
    assert herl.evaluate(result.run_dir, make, episodes=20).success_rate > 0


def test_the_policy_of_a_result_is_scored_with_the_functions_that_it_was_trained_with(quick):
    result = quick(
        local_class(), task={"reward": lambda achieved, goal, info: -7.0 * (achieved != goal).any(-1)}
    )
    assert herl.evaluate(result.policy, episodes=2).returns.tolist() == [-7 * 20] * 2


def test_another_environment_takes_overrides_of_the_task(quick):
    score = herl.evaluate(quick(ID).policy, local_class(), episodes=4, overrides=["task.max_episode_steps=1"])
    assert score.returns.tolist() == [-1] * 4


def test_resuming_a_run_that_was_solved_at_its_last_step_leaves_it_solved(quick):
    result = quick(
        ID,
        overrides=[
            *quick.keywords["overrides"],
            "env.kwargs.tolerance=2.9",
            "total_steps=200",
            "stop_at_success=0.5",
        ],
    )
    assert (result.status, result.env_steps) == ("solved", 200)
    herl.train(resume=result.run_dir)
    assert read_record(result.run_dir)["status"] == "solved"


@pytest.mark.parametrize("compiled", [True, False])
def test_the_record_says_whether_the_update_was_compiled(train, toy, compiled):
    record = json.loads((train(*toy, f"agent.compiled={compiled}") / "run.json").read_text())
    assert (record["why_not_compiled"] is None) == compiled
