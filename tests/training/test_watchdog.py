from types import SimpleNamespace

import pytest

from herl.training.logging.reports import Watchdog

HEALTHY = {
    "train/goal_moved_share": 0.3,
    "replay/rewarded_share": 0.4,
    "eval/success_rate": 0.1,
}


@pytest.fixture
def warnings_at(capsys):
    watchdog = Watchdog(relabelling=True)

    def evaluate(updates, metrics):
        watchdog.on_evaluation(SimpleNamespace(updates=updates, metrics=metrics), None)
        return capsys.readouterr().err.splitlines()

    return evaluate


@pytest.mark.parametrize(
    ("sign", "words"),
    [
        ({"train/goal_moved_share": 0}, "has not moved"),
        ({"replay/rewarded_share": 0.995}, "actions make no difference"),
        ({"replay/rewarded_share": 0.0}, "no relabelled transition is rewarded"),
    ],
)
def test_each_sign_of_a_dead_run_is_named_once_after_a_while(sign, words, warnings_at):
    assert warnings_at(10, HEALTHY | sign) == []
    (warning,) = warnings_at(5000, HEALTHY | sign)
    assert words in warning
    assert warnings_at(6000, HEALTHY | sign) == []


def test_a_healthy_or_solved_run_gets_no_warning(warnings_at):
    assert warnings_at(5000, HEALTHY) == []
    assert warnings_at(6000, HEALTHY | {"replay/rewarded_share": 0.99, "eval/success_rate": 1}) == []
