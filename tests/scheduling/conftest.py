from datetime import UTC, datetime

import pytest
import time_machine

import jobs.db
from jobs.schedules import declarations
from jobs.schedules.declarations import declared
from tests.handlers import limits
from tests.worker.conftest import notes, start_worker, work  # noqa: F401


@pytest.fixture(autouse=True)
def _clean_slate():
    yield
    for each in (limits.ran, declared, declarations._repeated):
        each.clear()


@pytest.fixture
def clock(monkeypatch, _database_clock):
    """A frozen clock, which PostgreSQL's statements follow too."""
    monkeypatch.setattr(jobs.db, "follows_python_clock", True)
    with time_machine.travel(datetime(2031, 1, 6, 12, 0, 10, tzinfo=UTC), tick=False) as traveller:
        yield traveller
