"""The Queues page and the overview's table, with many queues."""

from datetime import timedelta

from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from jobs import operations
from jobs.models import Job
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job


def make_idle_queues(count):
    long_ago = timezone.now() - timedelta(days=1)
    times = dict.fromkeys(("enqueued_at", "due_at", "finished_at"), long_ago)
    job = {"wire_name": "report", "state": "succeeded", "max_attempts": 1, "budget": 1, **times}
    Job.objects.bulk_create(Job(queue=f"idle-{n:04}", **job) for n in range(count))


def test_with_2000_queues_pages_stay_small_and_lead_with_trouble(operator):
    make_idle_queues(1995)
    for name, minutes in {"v-busy": 0, "w-slow": 5, "x-slower": 9, "y-paused": 0}.items():
        make_job(queue=name, due_at=timezone.now() - timedelta(minutes=minutes))
    make_job(queue="z-no-worker")
    make_worker(["v-busy", "w-slow", "x-slower", *(f"idle-{n:04}" for n in range(1995))])
    operations.pause_queue("y-paused")
    first = ["z-no-worker", "y-paused", "x-slower", "w-slow", "v-busy", "idle-0000"]
    overview = operator.get("/ops/")
    queues = overview.follow("#queues footer a", "1,990 more queues")
    for page in (overview, queues):
        assert page.texts("#queues tbody th")[:6] == first
        assert len(page.html) < 80_000
    second = queues.follow("[rel=next]")
    assert second.texts("#queues tbody th") == [f"idle-{n:04}" for n in range(45, 95)]
    assert "51 to 100 of 2,000" in second.text("#queues footer")
    last = operator.get("/ops/queues/?page=99").follow("[rel=prev]")
    assert last.texts("#queues tbody th")[-1] == "idle-1994"
    found = queues.press("Search", search=" IDLE-1234 ")
    assert found.texts("#queues tbody th") == ["idle-1234"]
    assert found.press("Pause idle-1234").url == found.url


def test_queues_without_a_worker_share_one_warning(viewer):
    for name in "abc":
        make_job(queue=name)
    make_worker(["a"])
    warnings = viewer.get("/ops/queues/").texts("#unserved strong")
    assert warnings == ["2 queues have due jobs and no worker."]


def test_the_number_of_queries_does_not_grow_with_the_queues(operator):
    def count_queries():
        with CaptureQueriesContext(connection) as queries:
            assert operator.get("/ops/queues/").status == 200
        return len(queries)

    make_job()
    count_queries()
    make_idle_queues(1)
    few = count_queries()
    make_idle_queues(30)
    assert count_queries() == few


def test_bad_parameters_are_refused(viewer):
    for query in ("page=0", "page=x", f"page={'9' * 5000}", "queue=mail"):
        assert viewer.get(f"/ops/queues/?{query}").status == 400
    assert "No queue has" in viewer.get("/ops/queues/?search=%00").text("#queues")
