import numpy as np
import pytest

from herl.runs.comparison import StoredRun, mean_curve, summarize


def run(x, y, ended=True):
    return StoredRun({}, {"x": np.array(x), "y": np.array(y)}, ended)


@pytest.mark.parametrize(("ended", "last"), [(True, 0.8), (False, 0.6)])
def test_only_a_run_that_has_ended_keeps_its_last_value(ended, last):
    runs = [run([1, 2], [0, 1.0], ended), run([1, 3], [0.2, 0.6])]
    positions, mean, _, _ = mean_curve(runs, "x", "y")
    assert positions.tolist() == [1, 2, 3]
    assert mean == pytest.approx([0.1, 0.7, last])


def test_the_band_over_many_runs_is_two_standard_errors_to_each_side():
    _, _, low, high = mean_curve([run([1], [index % 2]) for index in range(100)], "x", "y")
    assert [*low, *high] == pytest.approx([0.402, 0.598], abs=0.015)


@pytest.mark.parametrize(
    ("successes", "steps"),
    [
        pytest.param([0.5, 1, 0.5, 0.75, 1, 0.95], "500", id="an early lucky evaluation"),
        pytest.param([0.5, 1, 0.875, 1, 1, 0.95], "200", id="a later unlucky one"),
        pytest.param([0.75, 1, 0.75, 1, 1, 0.85], "", id="the full evaluation outweighs two small ones"),
        pytest.param([0.5, 0.5, 0.5, 0.5, 0.5, 0.9], "600", id="just reached"),
    ],
)
def test_luck_does_not_decide_when_a_run_reached_the_threshold(successes, steps):
    counts = np.arange(1, 7) * 100.0
    progress = {"eval_success": np.array(successes), "eval_episodes": np.array([8] * 5 + [100])}
    run = StoredRun({}, progress | {"env_steps": counts, "wall_seconds": counts}, ended=True)
    (row,) = summarize({("Maze", ""): [run]}, 0.9)
    assert row["median steps"] == steps
