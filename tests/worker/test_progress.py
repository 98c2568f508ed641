import pytest
from django.db import connection

from jobs import JobContext, monitor, operations
from jobs.store import get_store
from jobs.store.results import AttemptUpdate
from jobs.testing import drain
from jobs.worker.channel import ExecutorEnd
from jobs.worker.messages import Progressed
from tests.handlers import evidence
from tests.support.waiting import wait_for
from tests.worker.history import reaches


def test_it_shows_while_the_job_runs_and_a_loop_sends_few_reports(work, notes, monkeypatch):
    sent, send = [], ExecutorEnd.send
    monkeypatch.setattr(ExecutorEnd, "send", lambda end, it: (sent.append(it), send(end, it)))
    # On SQLite, the handler's open transaction would hold the only write lock.
    id = evidence.import_rows.enqueue(100_000, atomic=connection.vendor == "postgresql")
    assert monitor.get_job(id).progress is None
    work()
    wait_for(lambda: monitor.get_job(id).progress == (50_000, 100_000), "the progress")
    notes.open("half")
    assert reaches(id, "succeeded").progress == (100_000, 100_000)
    assert 3 <= len([each for each in sent if isinstance(each, Progressed)]) < 1000


def test_a_dead_letter_keeps_it_until_it_is_requeued(db):
    evidence.STEPS[:] = [lambda context: context.progress(7)]
    id = evidence.call.enqueue()
    drain()
    get_store().update_running([AttemptUpdate(id, 1, 8, 9, None)])
    assert monitor.get_job(id).progress == (7, None)
    operations.requeue([id])
    assert monitor.get_job(id).progress is None
    drain()
    assert monitor.get_job(id).progress is None


@pytest.mark.parametrize("given", [(-1,), (1.5,), ("1",), (None,), (1, -1), (2**63,), (1, 2**63)])
def test_a_bad_report_is_a_warning_and_changes_nothing(given):
    context = JobContext(1, 1)
    context.progress(1, 2)
    context.progress(*given)
    assert context._progress == (1, 2)
    assert "takes whole numbers" in context.warnings[0]
