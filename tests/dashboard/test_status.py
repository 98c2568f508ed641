"""What a row and a job's page say about a job that is not getting on."""

from datetime import timedelta

import pytest
from django.utils import timezone

from jobs import operations
from jobs.models import Attempt
from tests.dashboard.test_console import make_worker
from tests.support.rows import make_job


def status(reader, id):
    on_its_page = reader.get(f"/ops/jobs/{id}/").text(".heading .state")
    assert reader.get("/ops/jobs/").text(f"#job-{id} .state") == on_its_page
    return on_its_page


def test_a_due_job_in_a_paused_queue_says_so(viewer):
    due, retry = make_job(), make_job(retrying=True)
    later = make_job(due_at=timezone.now() + timedelta(hours=1))
    others = [make_job(queue="mail"), make_job(engine="celery")]
    operations.pause_queue("default")
    shown = [status(viewer, id) for id in (due, retry, later, *others)]
    assert shown == ["paused", "paused", "later", "due", "due"]
    assert "paused" in viewer.get(f"/ops/jobs/{due}/").follow("#stall a").text("#queues tbody")
    operations.resume_queue("default")
    assert status(viewer, due) == "due"


@pytest.mark.parametrize(
    ("worker_life", "lease", "expected"),
    [
        (60, 60, "running"),
        # A live worker cannot renew the lease of a job whose row is locked.
        (60, -1, "running"),
        (-1, 60, "unresponsive"),
        (None, 60, "running"),
        (None, -1, "unresponsive"),
    ],
)
def test_a_job_whose_worker_is_silent_does_not_pass_for_running(
    viewer, worker_life, lease, expected
):
    id = make_job("running", lease_expires_at=timezone.now() + timedelta(seconds=lease))
    if worker_life:
        make_worker([], expires_in=worker_life)
    assert status(viewer, id) == expected
    assert ("running" in viewer.get(f"/ops/jobs/{id}/").text("#attempts")) == (
        expected == "running"
    )


@pytest.mark.parametrize("outcome", ["lost", "released"])
def test_an_earlier_attempt_is_not_counted_as_waiting(viewer, outcome):
    due = timezone.now() - timedelta(hours=1)
    id = make_job("succeeded", due_at=due, attempts=2)
    first, lost, second = (due + timedelta(seconds=n) for n in (2, 42, 45))
    Attempt.objects.update(started_at=second)
    Attempt.objects.create(
        job_id=id, number=1, due_at=due, started_at=first, finished_at=lost, outcome=outcome
    )
    page = viewer.get(f"/ops/jobs/{id}/")
    assert "Waited 2 s" in page.text("#attempt-1")
    assert "Waited 3 s" in page.text("#attempt-2")
