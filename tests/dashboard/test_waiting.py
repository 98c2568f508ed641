"""Waiting is as easy to see as running, and each figure leads to what explains it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs.dashboard.views import job_list
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db


def ago(**length):
    return timezone.now() - timedelta(**length)


@pytest.mark.smoke
@pytest.mark.parametrize("size", [1, 2, 50])
def test_the_longest_wait_first_over_pages(viewer, monkeypatch, size):
    monkeypatch.setattr(job_list, "PAGE_SIZE", size)
    tied, held = ago(minutes=3), {"waits_for": "limit", "limit_key": "partner:"}
    makers = [
        {"due_at": ago(minutes=9), "engine": "celery"},
        {"due_at": ago(minutes=5), "retrying": True, "run_ms": 1, "wait_ms": 70},
        {"due_at": tied},
        {"due_at": ago(hours=2), **held},
        {"due_at": ago(hours=1), **held},
        {"state": "succeeded", "run_ms": 1, "wait_ms": 90},
        {"state": "succeeded", "run_ms": 9, "wait_ms": 20},
        {"due_at": ago(days=-1)},
    ]
    order = [make_job(labels=["a"], **columns) for columns in reversed(makers)][::-1]
    order.insert(3, make_job(labels=["a"], due_at=tied))
    page = viewer.get("/ops/jobs/").follow("#order a", "Longest wait")
    assert viewer.all_ids(page.url) == viewer.all_ids(f"{page.url}&label=a") == order
    assert viewer.all_ids(f"{page.url}&phase=held") == order[4:6]
    assert viewer.all_ids(f"{page.url}&state=succeeded") == order[6:8]
    assert page.texts(".row .wait")[0] == "Has waited 9 min so far"


@pytest.mark.parametrize("before", ["5", "due:99999999999999999999:1", "due:-99999999999999999:1"])
def test_a_cursor_of_another_order_or_out_of_range_is_refused(viewer, before):
    assert viewer.get(f"/ops/jobs/?first=longest_wait&before={before}").status == 400


def test_every_figure_of_waiting_opens_the_longest_wait_first(viewer):
    ids = [make_job("succeeded", run_ms=1000 - ms, wait_ms=ms) for ms in (59, *range(19), 58)]
    page = viewer.get("/ops/timings/?measure=wait")
    assert page.follow("#percentiles a", "wait p95 58 ms").ids == [ids[0], ids[-1]]
    assert page.follow("#values td a", "58 ms").ids == [ids[0], ids[-1]]
    assert all("first=longest_wait" in cell["href"] for cell in page.soup.select("#heatmap svg a"))
    oldest, _ = make_job(due_at=ago(minutes=7)), make_job()
    assert viewer.get("/ops/queues/").follow("#queues td a", "7 min").ids[0] == oldest


def test_a_list_leads_to_the_parent_or_the_failure_that_it_is_about(viewer):
    parent = make_job("succeeded", wire_name="fan-out")
    make_job("dead_lettered", parent_id=parent)
    children = viewer.get(f"/ops/jobs/{parent}/").follow("#children a", "1 job")
    assert children.follow("#parent").url == f"/ops/jobs/{parent}/"
    assert not viewer.get(f"/ops/jobs/?parent_id={parent + 9}").texts("#parent")
    failure = viewer.get("/ops/dead-letters/").follow(".group")
    assert failure.follow("#affected h2 a").follow("#their-failure").url == failure.url
