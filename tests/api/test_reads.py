from dataclasses import fields
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import AttemptSnapshot, JobSnapshot
from tests.support.rows import make_job

JOBS = "/ops/api/jobs/"
FACETS = "/ops/api/facets/"


def ids(reply):
    return [job["id"] for job in reply.json()["results"]]


def pages(client, url):
    while url:
        page = client.get(url).json()
        yield page["results"]
        url = page["next"]


def test_a_job_has_the_snapshots_fields_and_structured_tags(viewer, settings):
    settings.TIME_ZONE = "Asia/Kolkata"
    moment = datetime(2026, 3, 4, 9, 30, tzinfo=UTC)
    make_job(labels=["env=prod"], tags={"env": "prod"}, enqueued_at=moment)
    page = viewer.get(JOBS).json()
    assert page.keys() == {"results", "next"}
    [job] = page["results"]
    assert job.keys() == {field.name for field in fields(JobSnapshot)}
    assert job["tags"] == [{"key": "env", "value": "prod"}, {"key": None, "value": "env=prod"}]
    assert (job["state"], job["enqueued_at"]) == ("scheduled", "2026-03-04T09:30:00Z")


def test_the_detail_adds_the_history(viewer):
    id = make_job("dead_lettered")
    job = viewer.get(f"{JOBS}{id}/").json()
    [attempt] = job["history"]
    assert attempt.keys() == {field.name for field in fields(AttemptSnapshot)}
    assert (job["id"], attempt["outcome"], attempt["error_type"]) == (id, "failed", "TimeoutError")


@pytest.mark.parametrize("id", [0, 12345, 2**63, 10**40])
@pytest.mark.smoke
def test_a_missing_job_is_a_404(viewer, id):
    reply = viewer.get(f"{JOBS}{id}/")
    assert (reply.status_code, reply.json()) == (404, {"detail": "There is no such job."})


@pytest.mark.smoke
def test_filters_are_anded_and_tag_text_is_exact(viewer):
    wanted = make_job("dead_lettered", labels=["red,blue"], tags={"a&b": " r&d #1+"})
    make_job("dead_lettered", labels=["red", "blue"], tags={"a&b": " r&d #1+"})
    make_job("dead_lettered", labels=["red,blue"], tags={"a&b": "r&d #1+"})
    make_job("succeeded", labels=["red,blue"], tags={"a&b": " r&d #1+"})
    query = {"state": "dead_lettered", "label": "red,blue", "tag.a&b": " r&d #1+"}
    assert ids(viewer.get(JOBS, query)) == [wanted]


def test_next_keeps_the_filter_and_new_jobs_do_not_shift_pages(viewer):
    made = [make_job(tags={"tenant": "4+2" if n % 2 else "7"}) for n in range(8)]
    seen = []
    for page in pages(viewer, f"{JOBS}?tag.tenant=4%2B2&limit=2"):
        seen.append([job["id"] for job in page])
        make_job(tags={"tenant": "4+2"})
    assert seen == [[made[7], made[5]], [made[3], made[1]]]


def test_a_page_takes_as_many_queries_for_50_jobs_as_for_5(viewer):
    for _ in range(51):
        make_job(labels=["billing"])
    counts = []
    for limit in (5, 50):
        with CaptureQueriesContext(connection) as queries:
            assert len(ids(viewer.get(JOBS, {"limit": limit}))) == limit
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_facets_follow_the_filter_and_page(viewer):
    for tenant in ["42", "42", "7", "9"]:
        make_job("dead_lettered", labels=["billing"], tags={"tenant": tenant})
    make_job(tags={"tenant": "9"})
    assert list(pages(viewer, f"{FACETS}?key=tenant&state=dead_lettered&limit=2")) == [
        [{"value": "42", "count": 2}, {"value": "7", "count": 1}],
        [{"value": "9", "count": 1}],
    ]
    assert list(pages(viewer, f"{FACETS}?key=&before=1")) == [[{"value": "billing", "count": 4}]]


@pytest.mark.parametrize(
    ("url", "parameter", "advice"),
    [
        (f"{JOBS}?tenant=42", "tenant", "tag.tenant=42"),
        (f"{JOBS}?state=dead", "state", "dead_lettered"),
        (f"{JOBS}?format=json", "format", "no such parameter"),
        (f"{JOBS}?label=%00", "label", "NUL"),
        (f"{JOBS}?limit=0", "limit", "from 1 to 1000"),
        (f"{JOBS}?limit=1001", "limit", "from 1 to 1000"),
        (f"{JOBS}?limit=%C2%B2", "limit", "whole number"),
        (f"{JOBS}?limit=1&limit=2", "limit", "more than once"),
        (f"{JOBS}1/?state=running", "state", "no parameters"),
        (FACETS, "key", "key=tenant"),
        (f"{FACETS}?key={'k' * 101}", "key", "the limit is 100"),
        (f"{FACETS}?key=a&offset=-1", "offset", "whole number"),
    ],
)
def test_a_bad_parameter_is_a_400_that_names_it(viewer, url, parameter, advice):
    reply = viewer.get(url)
    assert reply.status_code == 400
    assert advice in reply.json()["parameters"][parameter]


def test_a_query_past_the_time_limit_is_a_503(viewer, configure, monkeypatch):
    def list_slowly(*args, **kwargs):
        with connection.cursor() as cursor:
            cursor.execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"
            )

    configure(QUERY_TIME_LIMIT=timedelta(milliseconds=50))
    monkeypatch.setattr("jobs.endpoints.job_reads.list_page", list_slowly)
    reply = viewer.get(JOBS)
    assert reply.status_code == 503
    assert "longer than 0.05 s" in reply.json()["detail"]


def test_timings_in_all_and_per_value_and_the_slowest_jobs(viewer):
    ids = [make_job("succeeded", run_ms=ms, tags={"tenant": str(ms)}) for ms in (30, 10, 20)]
    reply = viewer.get("/ops/api/timings/?by=tag.tenant&limit=1&max_run_ms=0.02s").json()
    assert reply["total"]["run"] == {"p50": 10, "p95": 20, "p99": 20, "max": 20}
    rows = reply["results"] + viewer.get(reply["next"]).json()["results"]
    assert [(row["value"], row["worker_ms"]) for row in rows] == [("20", 20), ("10", 10)]
    assert viewer.get("/ops/api/timings/?queue=none").json()["total"]["wait"]["p50"] is None
    for name in ("by", "sort"):
        assert [*viewer.get(f"/ops/api/timings/?{name}=x").json()["parameters"]] == [name]
    reply = viewer.get("/ops/api/jobs/?first=slowest&limit=2").json()
    rows = reply["results"] + viewer.get(reply["next"]).json()["results"]
    assert [(row["id"], row["run_ms"]) for row in rows] == [
        (ids[0], 30),
        (ids[2], 20),
        (ids[1], 10),
    ]
