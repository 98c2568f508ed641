"""The overview, triage, queues and audit pages, and panels that run out of time."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from backwave_dash.sample.seeding import seed_jobs
from jobs import monitor, operations
from jobs.dashboard.views import audit, job_list
from jobs.models import Job
from tests.dashboard.pages import HTMX
from tests.monitor.test_reading import ENDLESS
from tests.support import rows
from tests.support.rows import make_job


def make_worker(queues, expires_in=60):
    return rows.make_worker(queues=queues, expires_in=timedelta(seconds=expires_in))


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("", "enqueue a job"),
        ("jobs/", "@job"),
        ("dead-letters/", "No dead letters"),
        ("queues/", "backwave_worker"),
        ("audit/", "Nothing is on record"),
    ],
)
def test_an_empty_page_says_what_to_do(operator, path, advice):
    assert advice in " ".join(operator.get(f"/ops/{path}").texts(".empty"))


def test_the_overview_splits_scheduled_jobs_and_breaks_outcomes_down(viewer):
    make_job()
    make_job(due_at=timezone.now() + timedelta(hours=1))
    storm = [make_job(retrying=True) for _ in range(3)]
    for state in ("succeeded", "succeeded", "succeeded", "dead_lettered"):
        make_job(state, tags={"tenant": "42", "region": "eu"})
    page = viewer.get("/ops/")
    assert page.texts(".tiles a")[:3] == ["due 1", "later 1", "retrying 3"]
    assert page.follow(".tiles a", "retrying 3").ids == storm[::-1]
    assert page.texts("#breakdown tbody tr") == ["tenant 42 4 1 (25%)"]
    by_region = page.follow("#breakdown .choices a", "region").follow(".tabs a", "7 d")
    assert by_region.texts("#breakdown tbody tr") == ["region eu 4 1 (25%)"]


def test_triage_names_the_suspect_in_plain_words(transactional_db, viewer):
    incident = seed_jobs(2000)
    group = viewer.get("/ops/dead-letters/").follow("a.group")
    sentence = f"{incident.tag.key} {incident.tag.value} is on 100% of these and"
    assert sentence in group.text(".suspect")
    assert set(viewer.all_ids(group.find(".suspect .button")["href"])) == set(incident.job_ids)


def test_triage_says_so_when_nothing_stands_out(viewer):
    for state in ("succeeded", "dead_lettered") * 5:
        make_job(state, tags={"region": "eu"})
    assert "No tag stands out" in viewer.get("/ops/dead-letters/").text("#suspects")
    assert viewer.get("/ops/dead-letters/?state=running").status == 400


def test_missing_workers_are_warned_of(viewer):
    make_job(queue="mail")
    running = make_job("running", queue="video")
    dead = make_worker([], expires_in=-1)
    assert "No worker is running" in viewer.get("/ops/jobs/").text("#banners")
    dead.delete()
    make_worker(["video"])
    page = viewer.get("/ops/queues/")
    assert page.text("#banners") == ""
    assert page.texts("#unserved strong") == ["Queue mail has due jobs and no worker."]
    assert f"host:1 video 1/4 #{running}" in page.text("#workers")


def test_an_incident_leads_the_overview_over_later_stray_failures(viewer):
    for name, hours in [("old", 100), ("old", 0), ("small", 1), ("incident", 3), ("incident", 2)]:
        make_job(
            "dead_lettered", wire_name=name, finished_at=timezone.now() - timedelta(hours=hours)
        )
    names = viewer.get("/ops/").texts("#failures .group-place")
    assert (names[0], sorted(names[1:])) == ("incident", ["old", "small"])


def test_a_queue_is_paused_and_resumed(operator):
    make_job(queue="a/b &c")
    paused = operator.get("/ops/queues/").press("Pause a/b &c")
    assert "paused" in paused.text("#queues tbody")
    assert "paused" not in paused.press("Resume a/b &c").text("#queues tbody")
    assert [entry.queue for entry in monitor.list_audit()] == ["a/b &c"] * 2


def test_the_audit_page_filters_pages_and_outlives_jobs_and_users(operator, make_user, monkeypatch):
    monkeypatch.setattr(audit, "PAGE_SIZE", 2)
    gone = make_user("gone")
    ids = [make_job("dead_lettered") for _ in range(4)]
    for id in ids:
        operations.cancel([id], actor=gone if id != ids[1] else "cron")
    gone.delete()
    Job.objects.all().delete()
    first = operator.get("/ops/audit/").follow("tbody a", "gone")
    assert first.texts(".small-chips") == [f"#{ids[3]}", f"#{ids[2]}"]
    assert first.follow("[rel=next]").texts(".small-chips") == [f"#{ids[0]}"]
    assert operator.get(f"/ops/audit/?actor=&action=&job=+%23{ids[1]}").texts("tbody th") == [
        "cron"
    ]
    for query in ("user=gone", "action=x", "job=x", "actor=%00"):
        assert operator.get(f"/ops/audit/?{query}").status == 400


def endless(*args, **kwargs):
    with connection.cursor() as cursor:
        cursor.execute(ENDLESS)


@pytest.mark.parametrize(
    ("read", "total", "chart"),
    [
        ("get_sidebar", "Jobs", "1 dead-lettered"),
        ("get_histogram", "1 job", "The histogram took too long"),
    ],
)
def test_the_lists_counts_and_chart_do_not_fail_together(
    viewer, configure, monkeypatch, read, total, chart
):
    make_job("dead_lettered")
    configure(QUERY_TIME_LIMIT=0.6)
    monkeypatch.setattr(monitor, read, endless)
    loaded = viewer.get(viewer.get("/ops/jobs/").find("#sidebar")["hx-get"], HTMX)
    assert loaded.text("#total") == total
    assert chart in loaded.text("#histogram")


@pytest.mark.parametrize(
    ("read", "path", "stopped", "working"),
    [
        ("get_sidebar", "jobs/facets/", "Counting took", "Backwave"),
        ("list_page", "jobs/", "Listing these jobs took", "More filters"),
        ("get_histogram", "jobs/histogram/", "The histogram took", "Back to the list"),
        ("get_histogram", "", "The chart took", "dead-lettered 1"),
        ("get_breakdown_page", "jobs/breakdown/", "Counting these values took", "More filters"),
        ("get_breakdown_page", "", "The breakdown took", "TimeoutError"),
        ("get_suspects", "dead-letters/", "Looking for suspects took", "TimeoutError"),
        ("count_jobs", "dead-letters/", "Grouping the dead letters took", "stands out"),
        ("get_timings", "timings/", "Finding the percentiles took", "Timings by"),
        ("list_workers", "queues/", "Reading the workers took", "Oldest wait"),
    ],
)
def test_a_slow_panel_says_so_and_the_rest_works(
    viewer, configure, monkeypatch, read, path, stopped, working
):
    make_job("dead_lettered", tags={"tenant": "42"})
    configure(QUERY_TIME_LIMIT=0.6)
    monkeypatch.setattr(job_list if read == "list_page" else monitor, read, endless)
    page = viewer.get(f"/ops/{path}")
    assert f"{stopped} too long" in page.text()
    assert working in page.text()
    assert page.find("[data-retry]")["href"] == page.url
    if read == "get_sidebar":
        assert viewer.get(page.url, HTMX).text("#total") == "Jobs"
