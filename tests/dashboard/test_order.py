"""What the pages say of who runs next, and their pause buttons."""

from contextlib import closing
from datetime import timedelta

import pytest
from django.db import connection

from jobs import monitor, operations
from jobs.models import Job
from jobs.monitor import vacuum
from jobs.store.attempts import claim_jobs
from jobs.store.claim import ClaimRequest
from jobs.testing import drain
from tests.dashboard.test_console import make_worker
from tests.handlers.order import urgent
from tests.handlers.worker import echo
from tests.support.rows import make_job


def says(reader, id):
    return reader.get(f"/ops/jobs/{id}/").text("#stall")


def paused():
    return {(pause.field, pause.value) for pause in monitor.list_pauses()}


def test_every_waiting_job_says_what_it_waits_for(viewer):
    first = echo.using(debounce="k").enqueue()
    claim_jobs(ClaimRequest("w", [], 1, 60))
    second, due = echo.using(debounce="k").enqueue(), echo.using(fair_key="acme").enqueue()
    later = echo.using(run_after=timedelta(hours=2)).enqueue()
    assert f"earlier job with its debounce key: #{first}" in says(viewer, second)
    assert "It waits for its time" in says(viewer, later)
    assert "none that is live serves default" in says(viewer, due)
    make_worker([])
    assert "its turn at a free slot" in says(viewer, due)
    operations.pause_key("acme")
    operations.pause_type(echo.wire_name)
    assert set(viewer.get(f"/ops/jobs/{due}/").texts("#stall strong")) == {
        "Its fair key is paused.",
        "Its job type is paused.",
    }
    assert "It waits for its time" in says(viewer, later)
    assert "Its job type is paused" in says(viewer, later)


def test_a_job_shows_its_order_only_if_it_has_one(viewer):
    plain, special = echo.enqueue(), urgent.using(fair_key=7).enqueue()
    names = {"Priority", "Fair key", "Deadline"}
    assert not names & {*viewer.get(f"/ops/jobs/{plain}/").texts("dt")}
    assert names <= {*viewer.get(f"/ops/jobs/{special}/").texts("dt")}
    Job.objects.filter(id=special).update(deadline=monitor.now())
    drain()
    assert "It reached its deadline" in says(viewer, special)


def test_a_type_and_a_key_are_paused_where_they_are_seen(operator, viewer):
    id = echo.using(fair_key="a&b").enqueue()
    assert not viewer.get(f"/ops/jobs/{id}/").texts("#switches")
    page = operator.get(f"/ops/jobs/{id}/").press("Pause this fair key")
    page.press("Pause this job type")
    assert paused() == {("fair_key", "a&b"), ("wire_name", echo.wire_name)}
    queues = operator.get("/ops/queues/")
    assert set(queues.texts("#pauses tbody th")) == {"a&b", echo.wire_name}
    queues.press(f"Resume the job type {echo.wire_name}").press("Resume the key a&b")
    assert paused() == set()
    dead = monitor.get_job(make_job("dead_lettered", wire_name="report", error_type="E"))
    operator.get(f"/ops/failures/{dead.fingerprint}/").press("Pause this job type")
    assert paused() == {("wire_name", "report")}


def test_the_keys_with_the_largest_backlogs_lead(viewer):
    assert not viewer.get("/ops/queues/").texts("#fair-keys")
    for key in range(12):
        for _ in range(1 + 3 * (key == 5)):
            echo.using(fair_key=key).enqueue()
    page = viewer.get("/ops/queues/")
    assert page.texts("#fair-keys tbody tr")[0].split() == ["5", "4", "4", "0"]
    assert page.follow("#fair-keys footer a", "2 more keys").status == 200


@pytest.mark.postgres
def test_an_old_transaction_is_named(transactional_db, viewer, monkeypatch):
    with closing(connection.copy()) as other, other.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        cursor.execute("SELECT pg_backend_pid()")
        [pid] = cursor.fetchone()
        echo.enqueue()
        assert not viewer.get("/ops/queues/").texts("#vacuum")
        monkeypatch.setattr(vacuum, "LONG", timedelta(0))
        assert f"process {pid}" in viewer.get("/ops/queues/").text("#vacuum")
