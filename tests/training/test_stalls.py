import pytest

import herl
from herl.runs.folder import read_record
from herl.training import stalls
from herl.training.stalls import find_stalls

PILLAR = ("env.id=experiments.suite:Pillar-v0", "cores=1", "env.workers=0")
BRIEF = (*PILLAR, "learning.updates_per_step=0.05", "evaluation.every=800", "evaluation.episodes=2")


def curve(*rates):
    return [{"env_steps": 10 * (at + 1), "eval_success": rate} for at, rate in enumerate(rates)]


@pytest.mark.parametrize(
    ("rates", "steps"),
    [
        ([0.5] * 7, []),
        ([0.5] * 17, [80, 160]),
        ([0.1 * at for at in range(10)], []),
        ([0, 0, 0, 0, *[0.8] * 9], [120]),
        ([1] * 20, []),
        ([1] * 6 + [0.5] * 2, []),
        ([float("nan")] * 20, []),
    ],
)
def test_a_stall_is_a_flat_curve_below_the_target(rates, steps):
    assert find_stalls(curve(*rates), 0.95) == steps


class Settings(herl.Callback):
    def on_end(self, run):
        self.values = run.agent.cloning, run.agent.action_penalty


@pytest.fixture
def flat(monkeypatch):
    """Every second evaluation is a stall."""
    monkeypatch.setattr(stalls, "WINDOW", 2)
    monkeypatch.setattr(stalls, "LEAST_GAIN", 2)

    def train(*overrides, **keys):
        settings = Settings()
        result = herl.train(overrides=overrides, callbacks=[settings], **keys)
        return settings.values, read_record(result.run_dir).get("stalls")

    return train


def test_stalls_withdraw_the_guesses_in_turn_and_resuming_does_so_again(flat, tmp_path, capsys):
    keys = {"total_steps": 6400, "stop_at_success": 1.0, "run_dir": tmp_path}
    values, record = flat(*BRIEF, "evaluation.final_episodes=1", **keys)
    assert values == (0, pytest.approx(0.1))
    assert [list(each) for each in record] == [["env_steps", f"agent.{key}"] for key in stalls.GUESSES]
    output = capsys.readouterr().out
    assert output.count("The run has stalled.\nThe failures among 4 episodes") == 2
    assert flat(resume=tmp_path, total_steps=7200) == (values, record)
    assert "stalled" not in capsys.readouterr().out
    assert flat("agent.action_penalty=0.3", resume=tmp_path, total_steps=8000)[0] == (0, 0.3)


def test_a_typed_key_is_never_withdrawn(flat, tmp_path):
    keys = {"total_steps": 6400, "stop_at_success": 1.0, "run_dir": tmp_path}
    values, _ = flat(*BRIEF, "evaluation.final_episodes=1", "agent.cloning=3", **keys)
    assert values == (3, pytest.approx(0.1))


@pytest.mark.parametrize("setting", ["perturb.observation_noise=0.001", "agent.cloning=64"])
def test_nothing_is_withdrawn_under_noise_or_with_full_cloning(flat, tmp_path, setting):
    keys = {"total_steps": 6400, "stop_at_success": 1.0, "run_dir": tmp_path}
    (_, penalty), record = flat(*BRIEF, "evaluation.final_episodes=1", setting, **keys)
    assert (penalty, record) == (0.5, None)


@pytest.mark.slow
def test_a_policy_outgrows_a_script_that_cannot_get_round_a_pillar(tmp_path):
    result = herl.train(overrides=PILLAR, total_steps=150_000, seed=2, run_dir=tmp_path)
    assert result.status == "solved"
    assert read_record(tmp_path)["stalls"][0]["agent.cloning"] == 0
