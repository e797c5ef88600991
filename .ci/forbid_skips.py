"""A pytest plugin that fails a skipped test, unless it needs something that cannot be installed."""

import re

import pytest

ALLOWED_REASONS = re.compile(r"GPU|this kernel")


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        file, line, reason = report.longrepr
        if not ALLOWED_REASONS.search(reason):
            report.outcome = "failed"
            report.longrepr = f"{file}:{line}: {reason}\nCI skips no test. Install what it needs in .ci/run."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))
