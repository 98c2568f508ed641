import gc
import os

import pytest
from django.contrib.auth.models import Permission

import jobs.db
from tests.support.examples import load_profile
from tests.support.processes import Processes


def pytest_configure(config):
    load_profile(quick=config.option.no_release)


def pytest_collection_finish():
    """Everything is imported by now. A full garbage collection would walk it all, each time."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    # A test may log a lone surrogate, which xdist cannot send to its controller.
    report.sections = [(n, text.encode(errors="replace").decode()) for n, text in report.sections]
    if report.skipped and os.environ.get("BACKWAVE_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skips are forbidden: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _database_clock(monkeypatch):
    """Importing ``jobs.testing`` changes the clock, and our tests are about production's."""
    monkeypatch.setattr(jobs.db, "follows_python_clock", False)


@pytest.fixture
def configure(settings):
    """``configure(FACET_INDEX=False)`` changes keys of BACKWAVE for one test."""

    def change(**values):
        settings.BACKWAVE = settings.BACKWAVE | values

    return change


@pytest.fixture
def processes(transactional_db, tmp_path):
    """Starts management commands as real processes on this test's database."""
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def make_user(db, django_user_model):
    """``make_user("ann", "view_job")`` has those permissions and the password ``secret``."""

    def make(name, *permissions):
        user = django_user_model.objects.create_user(name, password="secret")
        granted = Permission.objects.filter(
            content_type__app_label="backwave", codename__in=permissions
        )
        assert len(granted) == len(permissions)
        user.user_permissions.set(granted)
        return user

    return make
