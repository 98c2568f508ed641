from datetime import UTC, datetime, timedelta

import pytest
import time_machine

import jobs.db
from jobs import operations
from jobs.alerts.checking import check_alerts
from tests.alerts import servers
from tests.support.rows import make_job
from tests.worker.conftest import notes  # noqa: F401


def check():
    """One round. Returns each change as a tuple."""
    return [tuple(change) for changes in check_alerts() for change in changes]


def alert(name="a", **rule):
    return operations.save_alert(name, **{"measure": "dead_letters", "above": 2} | rule)


def fail(count, tenant="42", **columns):
    return [make_job("dead_lettered", tags={"tenant": tenant}, **columns) for _ in range(count)]


@pytest.fixture
def later(db, monkeypatch):
    """``later(minutes)`` moves the clock on, and then does a round."""
    monkeypatch.setattr(jobs.db, "follows_python_clock", True)

    def move(minutes=0.01):
        clock.shift(timedelta(minutes=minutes))
        return check()

    with time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False) as clock:
        yield move


@pytest.fixture
def smtp():
    with servers.smtp_server() as server:
        yield server


@pytest.fixture
def hook():
    with servers.http_server() as server:
        yield server
