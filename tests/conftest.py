import os
from pathlib import Path

import pytest

from tests.support.broker import Mosquitto, any_broker
from tests.support.peers import IN_CI

# Read once, since some tests clear the environment.
DATA = os.environ.get("LOCALIZER_DATA")


def _forbid_skip(report):
    """In CI a skip is a failure, whether a peer or a measured set is what is missing.

    The data is not part of the repository, so the measured tests may skip if none is named.
    """
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if DATA or "LOCALIZER_DATA" not in reason:
            report.outcome, report.longrepr = "failed", f"CI must run every test. {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


@pytest.fixture(scope="session")
def data_dir():
    """The measured data sets, which are not part of the repository."""
    if not DATA or not Path(DATA).is_dir():
        pytest.skip("LOCALIZER_DATA does not name a directory of measured data sets")
    return Path(DATA)


@pytest.fixture
def broker(tmp_path):
    """Mosquitto, or the embedded broker where it is not installed."""
    with any_broker(tmp_path) as running:
        yield running


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running
