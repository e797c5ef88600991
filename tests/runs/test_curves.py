import numpy as np
import pytest

from herl.runs.curves import mean_curve
from herl.runs.grouping import StoredRun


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
