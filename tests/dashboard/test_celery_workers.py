"""Celery's workers on the Queues page. ``tests.celery_fleet`` has real ones."""

from datetime import timedelta

from django.utils import timezone

from jobs import monitor
from jobs.integrations.celery.store.reports import Heartbeat
from jobs.integrations.celery.store.workers import write_heartbeat
from jobs.models import CeleryWorker
from jobs.store.leases import forget_dead_workers
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job


def statuses(page):
    return dict(
        zip(
            page.texts("#queues tbody th"),
            page.texts("#queues tbody td:first-of-type"),
            strict=True,
        )
    )


def test_each_engine_counts_only_its_own_workers(viewer):
    make_worker([])
    for queue in ("mixed", "ours"):
        make_job(queue=queue)
    for queue in ("mixed", "theirs"):
        make_job(queue=queue, engine="celery")
    write_heartbeat(Heartbeat("<b>@a:1", ["idle", "mixed", "theirs"], 4, False))
    write_heartbeat(Heartbeat("celery@b:2", ["theirs"], 4, True))

    page = viewer.get("/ops/queues/")

    assert {name: text.replace(" ", "") for name, text in statuses(page).items()} == {
        "mixed": "1worker1Celeryworker",
        "ours": "1worker",
        "theirs": "1Celeryworker",
        "idle": "1Celeryworker",
    }
    assert page.texts("#celery-workers tbody th") == ["<b>@a:1", "celery@b:2 Stopping"]
    assert page.texts("#unserved strong") == []
    assert len(monitor.list_workers()) == 1


def test_a_warning_when_no_celery_worker_is_left(viewer):
    make_worker([])
    make_job(queue="theirs", engine="celery")
    write_heartbeat(Heartbeat("celery@a:1", ["theirs"], 4, False))
    CeleryWorker.objects.update(expires_at=timezone.now() - timedelta(hours=1))

    page = viewer.get("/ops/queues/")

    assert statuses(page) == {"theirs": "no Celery worker"}
    assert (
        page.text("#unserved strong") == "Queue theirs has due Celery tasks and no Celery worker."
    )
    assert "No Celery worker is reporting" in page.text("#celery-workers")
    forget_dead_workers()
    assert not CeleryWorker.objects.exists()


def test_a_celery_worker_does_no_maintenance_and_runs_none_of_our_jobs(db):
    make_job(queue="mixed")
    write_heartbeat(Heartbeat("celery@a:1", ["mixed"], 4, False))

    [queue] = monitor.list_queues()

    assert (queue.workers, queue.unserved, monitor.has_live_worker()) == (0, True, False)
