import sys

import gymnasium
import numpy as np
import onnxruntime
import pytest

import herl
from experiments.exported_policies import compare
from herl.agents.policy import onnx as export
from herl.cli.main import main
from herl.config.groups import config_folder

PLAIN_BOX = ("task.achieved_goal_indices=[0,1]", "task.fixed_goal=[0.5,0.2]", "task.tolerance=0.1")


def named(observation, prefix=()):
    if not isinstance(observation, dict | tuple):
        values = np.array([observation])
        return {
            ".".join(prefix) or "observation": values.astype(np.float32 if values.dtype == float else int)
        }
    items = observation.items() if isinstance(observation, dict) else enumerate(observation)
    return {name: each for key, item in items for name, each in named(item, (*prefix, str(key))).items()}


@pytest.mark.parametrize(
    ("env", "overrides"),
    [
        ("OddUnits", ["agent=sac"]),
        pytest.param("Nested", ["agent=recurrent"], marks=pytest.mark.slow),
        pytest.param("PlainBox", ["agent=tqc", *PLAIN_BOX], marks=pytest.mark.slow),
    ],
)
def test_onnxruntime_alone_plays_an_episode_as_the_policy_does(train, toy, env, overrides):
    run = train(*toy, f"env.id=tests.toy_envs:{env}-v0", "total_steps=200", *overrides)
    assert main(["export", str(run)]) == 0
    session, policy = onnxruntime.InferenceSession(run / "policy.onnx"), herl.load_policy(run)
    assert {port.shape[0] for port in session.get_inputs() + session.get_outputs()} == {"batch"}
    memory = {port.name: np.zeros((1, port.shape[1]), np.float32) for port in session.get_inputs()[-1:]}
    memory = memory if env == "Nested" else {}
    env = gymnasium.make(f"{env}-v0", disable_env_checker=True)
    observation, _ = env.reset(seed=0)
    width = env.action_space.high - env.action_space.low
    for _ in range(10):
        action, *rest = session.run(None, named(observation) | memory)
        memory = dict(zip(["memory"], rest, strict=False))
        assert np.abs((action[0] - policy(observation)) / width).max() < 1e-4
        observation, *_ = env.step(action[0])
    for name in (name for name, values in named(observation).items() if values.dtype == np.float32):
        for fault in np.nan, -np.inf:
            with pytest.raises(Exception, match="refuses_nan_or_infinity"):
                session.run(None, named(observation) | memory | {name: named(observation)[name] + fault})
    assert herl.__path__[0].encode() not in (run / "policy.onnx").read_bytes()


PRESETS = sorted(file.stem for file in (config_folder() / "env").glob("*.yaml") if file.stem != "custom")


@pytest.mark.parametrize(
    "choice",
    [
        "env.action_repeat=3 env.policy_repeats=true",
        *(
            pytest.param(each, marks=pytest.mark.slow)
            for each in ("agent=recurrent", "perturb.action_delay=2")
        ),
        *(pytest.param(f"env={preset}", marks=pytest.mark.slow) for preset in PRESETS),
    ],
)
def test_onnxruntime_alone_called_at_every_step_gives_the_episodes_that_were_scored(train, toy, choice):
    if choice.startswith("env="):
        toy = [each for each in toy if not each.startswith(("env=", "env.id"))]
    run = train(*toy, *choice.split(), "task.max_episode_steps=8", "total_steps=160")
    agreement = compare(run, episodes=2)
    assert agreement["episodes with another outcome"] == 0
    assert agreement["greatest difference in the final distance"] < 1e-4


@pytest.mark.slow
def test_an_export_that_acts_differently_is_not_written(train, toy, monkeypatch, capsys):
    run = train(*toy)
    monkeypatch.setattr(export, "_read", lambda entry, given, batch: -given[export.input_name(entry)])
    assert main(["export", str(run)]) == 1
    assert "differ from torch's" in capsys.readouterr().err
    assert not (run / "policy.onnx").exists()


def test_a_mistake_names_its_fix_and_keeps_the_policy(train, toy, monkeypatch, capsys):
    run = train(*toy)
    assert main(["export", str(run), "-o", str(run / "policy.pt")]) == 1
    assert "must end in .onnx" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert main(["export", str(run)]) == 1
    assert 'pip install ".[export]"' in capsys.readouterr().err
