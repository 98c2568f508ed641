"""A page's count, table and buttons are about the same jobs, and it hides no trouble."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import monitor, operations
from jobs.index import maintenance
from jobs.models import Attempt, FailureRecord, Job
from jobs.monitor import breakdown
from tests.dashboard.pages import HTMX
from tests.support.rows import make_job, make_schedule

pytestmark = pytest.mark.django_db


def ago(**length):
    return timezone.now() - timedelta(**length)


def add(count, state, **columns):
    return [make_job(state, **columns) for _ in range(count)]


def test_a_failures_page_leaves_out_the_jobs_that_have_since_died_of_another(operator):
    ids = add(3, "dead_lettered", error_type="A")
    [first] = monitor.list_failures()
    add(1, "dead_lettered", error_type="B")
    second = Job.objects.get(error_type="B").fingerprint
    Job.objects.filter(id__in=ids).update(error_type="B", fingerprint=second)

    page = operator.get(f"/ops/failures/{first.fingerprint}/?failed_since=-1h")
    assert (page.text("#affected h2"), page.texts("#affected button")) == (
        "No dead letters now",
        [],
    )
    table = operator.get("/ops/dead-letters/?failed_since=-1h")
    assert (table.text("h1"), table.texts("#groups .total")) == ("4 dead letters", ["4", "0"])


def test_the_buttons_take_the_muted_that_the_page_shows(operator):
    add(2, "dead_lettered", error_type="Muted")
    operations.mute_failure(monitor.list_failures()[0].fingerprint)
    add(5, "dead_lettered")
    muted = operator.get("/ops/dead-letters/?show=muted").press("Cancel all 2")
    assert muted.text("h1") == "Cancel 2 jobs?"
    assert operator.get("/ops/dead-letters/").text("#includes-muted") == "including 2 muted"


def test_a_saved_view_has_its_pages_count_and_period(viewer):
    for days in (1, 8, 9, 20):
        make_job("succeeded", run_ms=5, finished_at=ago(days=days))
    operations.save_view("a", "period=7d", page="timings")
    operations.save_view("b", "period=7d", page="comparison")
    timings, compared = viewer.get("/ops/views/").texts("#views > ol > li")
    assert timings.endswith("period 7 d 1 job")
    assert compared.endswith("7 d, and the one before 2 jobs → 1 job")


def test_the_overview_names_the_worst_that_its_tables_have_no_room_for(viewer):
    everyone = [("tenant", f"t{number}") for number in range(9)]
    add(20, "succeeded", tags=everyone), add(19, "dead_lettered", tags={"tenant": "doomed"})
    for error_type in "ABCDE":
        add(2, "dead_lettered", tags=everyone, error_type=error_type)
    add(1, "dead_lettered", error_type="Back")
    FailureRecord.objects.update(saved_first_at=ago(days=9))
    FailureRecord.objects.filter(error_type="Back").update(
        status="resolved", resolved_at=ago(hours=1)
    )
    page = viewer.get("/ops/")
    assert "tenant doomed 19 dead (100%)" in page.text("#left-out")
    assert "Back in report regressed" in page.text("#also-changed")


def test_a_comparison_says_where_it_is_unsure_and_leads_to_the_tenants(viewer):
    for hours, count, slow in ((30, 70, 0), (1, 120, 9)):
        for number in range(count):
            tenant, ms = ("slow", 1000) if number < slow else ("usual", 441)
            make_job("succeeded", run_ms=ms, finished_at=ago(hours=hours), tags={"tenant": tenant})
    make_job("succeeded", run_ms=1, wire_name="rare", finished_at=ago(hours=1))
    page = viewer.get("/ops/timings/compare/")
    assert list(filter(None, page.texts("td.change"))) == ["unsure", "too few jobs"]
    assert "tenant slow" in page.follow("td a", "unsure").text("#values")


def test_a_failures_page_that_stays_open_is_one_entry_for_error_text(admin):
    ids = add(1, "dead_lettered", error="first")
    url = f"/ops/failures/{monitor.list_failures()[0].fingerprint}/"
    admin.get(url)
    for _ in range(3):
        ids += add(1, "dead_lettered", error="next")
        admin.get(url, HTMX)
    [entry] = monitor.list_audit()
    assert entry.action == "view_errors"
    assert all(monitor.list_audit(job_id=id) == [entry] for id in ids)
    assert "viewed error text" in admin.get("/ops/audit/").text("tbody")


def test_each_queue_says_where_its_backlog_is_heading(viewer):
    old = {"enqueued_at": ago(hours=1), "due_at": ago(hours=1)}
    add(30, "scheduled", queue="a", **old), add(3, "succeeded", queue="a", **old)
    add(1, "scheduled", queue="b", **old)
    add(2, "scheduled", queue="b", enqueued_at=ago(hours=1), due_at=ago(seconds=5))
    add(1, "scheduled", queue="b", due_at=ago(seconds=5), waits_for="limit")
    add(1, "scheduled", queue="c", **old), add(2, "succeeded", queue="c", due_at=ago(seconds=5))
    add(1, "scheduled", queue="c", retrying=True, enqueued_at=ago(hours=1), due_at=ago(seconds=5))
    add(1, "scheduled", queue="d", due_at=ago(hours=-1))
    assert viewer.get("/ops/queues/").texts("td.trend") == [
        *("▼ shrinking empty in 10 min", "▲ growing 3/min", "steady", "none")
    ]


def test_a_table_of_too_many_identifiers_asks_for_a_search(viewer, monkeypatch):
    monkeypatch.setattr("jobs.index.folding.MANY_VALUES", 2)
    monkeypatch.setattr(breakdown, "MAX_RANKED", 4)
    for number in range(6):
        make_job(queue=f"q{number % 2}", tags={"order": f"o{number}"})
    maintenance.catch_up()
    url = "/ops/jobs/breakdown/?by=tag.order"
    assert "6 jobs have order" in viewer.get(url).text("#too-many")
    assert [
        len(viewer.get(url + more).texts("tbody tr")) for more in ("&queue=q1", "&search=o1")
    ] == [3, 1]


def test_a_schedule_says_that_nobody_serves_its_queue_and_which_job_is_in_its_way(operator):
    make_schedule("nightly")
    id = operations.run_schedule("nightly")
    page = operator.get("/ops/schedules/")
    assert "no worker serves it" in page.text(".facts")
    assert page.press("Run now nightly").find(".notices a")["href"] == f"/ops/jobs/{id}/"
    assert not Attempt.objects.exists()
