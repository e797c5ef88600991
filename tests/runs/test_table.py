import numpy as np
import pytest

from herl.runs.grouping import StoredRun
from herl.runs.table import summarize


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
