"""Jobs written straight into the tables, for tests of what reads them."""

from datetime import timedelta

from django.utils import timezone

from jobs import JobState, JobTag
from jobs.encoding import encode_error, encode_output, encode_payload
from jobs.models import Attempt, Job, Tag
from jobs.query import FINISHED_STATES


def make_job(
    state="scheduled", *, labels=(), tags=(), kwargs=None, output=None, error="It broke.", **columns
):
    """Store a job and return its id. ``tags`` is a dict, or pairs of key and value."""
    now = timezone.now()
    dead = state == JobState.DEAD_LETTERED
    ran = dead or state in (JobState.SUCCEEDED, JobState.RUNNING)
    defaults = {
        "wire_name": "report",
        "queue": "default",
        "enqueued_at": now - timedelta(seconds=2),
        "due_at": now - timedelta(seconds=2),
        "finished_at": now if state in FINISHED_STATES else None,
        "lease_expires_at": now + timedelta(hours=1) if state == JobState.RUNNING else None,
        "error_type": "TimeoutError" if dead else None,
        "attempts": int(ran),
        "max_attempts": 1,
        "budget": int(not dead),
        "_payload": encode_payload([], kwargs or {}),
        "_output": encode_output(output),
    }
    job = Job.objects.create(state=str(state), **defaults | columns)
    pairs = tags.items() if isinstance(tags, dict) else tags
    every = {*map(JobTag.label, labels), *(JobTag(*pair) for pair in pairs)}
    Tag.objects.bulk_create(Tag(job=job, key=tag.key, value=tag.value) for tag in every)
    if ran:
        Attempt.objects.create(
            job=job,
            number=job.attempts,
            worker="host:1",
            due_at=job.due_at,
            started_at=now - timedelta(seconds=1),
            finished_at=job.finished_at,
            outcome=job.finished_at and ("failed" if dead else "succeeded"),
            error_type=job.error_type,
            _error=encode_error(error, f"Traceback\n{error}") if dead else None,
        )
    return job.id
