from uuid import uuid4

from jobs import JobQuery, monitor, operations
from jobs.integrations.celery import flush
from tests.celery_fleet import tasks
from tests.celery_fleet.fleet import job_of, start_worker
from tests.support.rows import dump
from tests.support.waiting import wait_for

PLAIN = {"ENCRYPTION_KEYS": [], "CAPTURE_LOGS": "all"}


def test_erased_tasks_leave_nothing_and_no_report_brings_them_back(broker, processes, configure):
    configure(**PLAIN)
    marker, queue, idle = (uuid4().hex for _ in range(3))
    options = {"queue": queue, "tags": {"user": marker}}
    start_worker(processes, queue, settings=PLAIN)
    job_of(tasks.fragile.apply_async([marker], **options), "dead_lettered")
    running = tasks.narrate.apply_async([marker], **options)
    waiting = tasks.count.apply_async([marker], **options | {"queue": idle})
    job_of(running, "running"), job_of(waiting, "scheduled")
    assert marker in dump()

    assert operations.erase(JobQuery(), everything=True).moved == 3
    assert marker not in dump()

    start_worker(processes, idle, concurrency=1, settings=PLAIN)
    last = job_of(tasks.add.apply_async([1, 2], queue=idle), "succeeded")
    wait_for(lambda: monitor.count_jobs() == 1, "the stopped task to go")
    assert flush(60)
    assert [job.id for job in monitor.list_jobs()] == [last.id]
    assert not tasks.board().exists(f"runs:{marker}")
    assert marker not in dump()
