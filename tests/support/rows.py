"""Jobs written straight into the tables, for tests of what reads them."""

from datetime import timedelta

from django.db import connection
from django.utils import timezone

from jobs import JobState, JobTag
from jobs.codec.encoding import encode_error, encode_output, encode_payload
from jobs.core.lifecycle import Origin
from jobs.core.states import FINISHED_STATES
from jobs.models import Attempt, Backfill, Job, Schedule, Tag, Worker
from jobs.store.backfill import Backfiller
from jobs.store.failures import Cause, register


def make_job(
    state="scheduled",
    *,
    labels=(),
    tags=(),
    kwargs=None,
    output=None,
    error="It broke.",
    location=None,
    **columns,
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
    columns = defaults | columns
    if columns.get("run_ms") is not None:
        columns = {"wait_ms": 0, "worker_ms": columns["run_ms"]} | columns
    if columns["error_type"] and "fingerprint" not in columns:
        origin = location and Origin(location, location)
        cause = Cause(columns["wire_name"], columns["error_type"], origin)
        columns["fingerprint"] = register([cause])[cause]
    job = Job.objects.create(state=str(state), **columns)
    pairs = tags.items() if isinstance(tags, dict) else tags
    every = {*map(JobTag.label, labels), *(JobTag(*pair) for pair in pairs)}
    Tag.objects.bulk_create(Tag(job=job, key=tag.key, value=tag.value) for tag in every)
    if ran:
        Attempt.objects.create(
            job=job,
            number=job.attempts,
            worker="host:1",
            release=job.release,
            due_at=job.due_at,
            started_at=now - timedelta(seconds=1),
            finished_at=job.finished_at,
            outcome=job.finished_at and ("failed" if dead else "succeeded"),
            error_type=job.error_type if dead else None,
            fingerprint=job.fingerprint if dead else None,
            failed_at=job.finished_at if dead and job.fingerprint else None,
            dead_lettered=True if dead and job.fingerprint else None,
            _error=encode_error(error, f"Traceback\n{error}") if dead else None,
        )
    return job.id


def make_worker(name="host:1", queues=(), concurrency=4, expires_in=timedelta(hours=1), **columns):
    """The row of an idle worker."""
    now = timezone.now()
    return Worker.objects.create(
        name=name,
        queues=list(queues),
        concurrency=concurrency,
        status={"executors": [], "memory": 2**20, "stopping": False, "schedules": []},
        started_at=now,
        seen_at=now,
        expires_at=now + expires_in,
        **columns,
    )


def make_schedule(name, **columns):
    """A nightly schedule as a worker has left it, whose code this process lacks."""
    defaults = {
        "cron": "0 2 * * *",
        "time_zone": "Europe/Berlin",
        "overlap": False,
        "wire_name": "report",
        "queue": "default",
        "delay": timedelta(0),
        "max_attempts": 1,
        "tags": [["schedule", name]],
        "_payload": encode_payload([], {}),
        "declared_by": "host:1",
        "next_tick": timezone.now() + timedelta(hours=3),
    }
    Schedule.objects.create(name=name, **defaults | columns)


def list_for_backfill(*ids):
    """As the migration does with the jobs that lack fingerprints or timings."""
    Backfill.objects.bulk_create(Backfill(job_id=id) for id in ids)


def backfill():
    backfiller = Backfiller()
    while backfiller.step():
        pass


def dump():
    """Every row of every table, as text. A bitmap of the index holds only ids."""
    text = ""
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            rows = [[bytes(v) if isinstance(v, memoryview) else v for v in row] for row in cursor]
            text += f"{table} {rows!r}\n"
    return text
