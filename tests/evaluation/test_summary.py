import pytest

from herl.evaluation.summary import wilson_interval


@pytest.mark.parametrize(
    ("successes", "count", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (20, 20, (0.8389, 1))],
)
def test_the_interval_is_wilsons(successes, count, interval):
    assert wilson_interval(successes / count, count) == pytest.approx(interval, abs=1e-4)
