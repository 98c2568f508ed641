"""Times and numbers at the ends of what Python and the databases can hold."""

import io
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from django.core.management import call_command
from django.db import connection

from jobs import InvalidPayload, JobQuery, job, monitor, operations, testing
from jobs.integrations.tasks.framework import InvalidTask
from tests.dashboard.pages import ADMIN, Reader
from tests.integrations.example_tasks import add

pytestmark = pytest.mark.django_db

CHICAGO, TOKYO = ZoneInfo("America/Chicago"), ZoneInfo("Asia/Tokyo")


@job("extreme-echo")
def echo(*args, **kwargs):
    return args


@pytest.mark.parametrize(
    "moment", [datetime.max.replace(tzinfo=CHICAGO), datetime.min.replace(tzinfo=TOKYO)]
)
def test_a_time_that_utc_cannot_express_is_refused(moment):
    with pytest.raises(ValueError, match="run_after must be from"):
        echo.using(run_after=moment)
    with pytest.raises(InvalidTask, match="run_after must be from"):
        add.using(run_after=moment)


def test_any_offset_keeps_its_instant():
    moment = datetime(2040, 1, 1, tzinfo=timezone(timedelta(hours=23, microseconds=7)))
    assert monitor.get_job(echo.using(run_after=moment).enqueue()).due_at == moment


def store_extreme_jobs():
    """Those that can be enqueued, and those that release 0.1.0 or plain SQL could store."""
    ends = [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]
    ids = [echo.using(run_after=moment).enqueue() for moment in ends]
    beyond = ["0001-01-01 00:00+09", "9999-12-31 23:59:59-06", "-infinity", "infinity"]
    for text in beyond if connection.vendor == "postgresql" else []:
        ids.append(echo.enqueue())
        with connection.cursor() as cursor:
            cursor.execute("UPDATE backwave_job SET due_at = %s WHERE id = %s", [text, ids[-1]])
    return ids


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("zone", [CHICAGO, TOKYO])
def test_a_stored_extreme_time_shows_everywhere_and_can_be_cancelled(
    client, make_user, settings, zone
):
    settings.TIME_ZONE = zone.key
    client.force_login(make_user("ann", *ADMIN))
    reader, ids = Reader(client), store_extreme_jobs()
    past, future = ids[::2], ids[1::2]

    def look():
        paths = ["", "jobs/facets/", "jobs/histogram/", "queues/", "dead-letters/", "metrics"]
        paths += ["api/jobs/", *(f"{api}jobs/{id}/" for id in ids for api in ("", "api/"))]
        assert {path: reader.get(f"/ops/{path}").status for path in paths} == dict.fromkeys(
            paths, 200
        )
        assert reader.get("/ops/jobs/").ids == ids[::-1]
        assert client.get("/ops/jobs/export.csv").getvalue().count(b"extreme-echo") == len(ids)
        for arguments in [["list"], *(["show", str(id)] for id in ids)]:
            for options in ([], ["--json"]):
                call_command("backwave_jobs", *arguments, *options, stdout=(out := io.StringIO()))
                assert "extreme-echo" in out.getvalue()

    look()
    call_command("backwave_index", "--rebuild", stdout=io.StringIO())
    assert monitor.count_jobs(JobQuery(phase="later")) == len(future)
    testing.drain()
    confirmation = reader.get("/ops/jobs/?phase=later").press("Cancel all matching")
    reader.get(f"/ops/jobs/{future[-1]}/").press("Cancel job")
    confirmation.press(None, "#confirmation button")
    assert {monitor.get_job(id).state for id in past} == {"succeeded"}
    assert {monitor.get_job(id).state for id in future} == {"cancelled"}
    look()
    assert operations.requeue(future).moved == len(future)


def test_the_longest_integer_arrives_whole():
    id = echo.enqueue(10**4300 - 1)
    testing.drain()
    assert monitor.get_sensitive_data(id).output == [10**4300 - 1]


def test_arguments_and_their_names_share_the_limit():
    with pytest.raises(InvalidPayload, match="MAX_PAYLOAD_BYTES"):
        echo.prepare(*["x" * 10**6] * 30_000)
    with pytest.raises(InvalidPayload, match="MAX_PAYLOAD_BYTES") as caught:
        echo.prepare(**{"k" * 10**7: 1})
    assert len(str(caught.value)) < 300


def doubled(times):
    return [doubled(times - 1)] * 2 if times else []


@pytest.mark.parametrize(
    "build",
    [
        lambda: [{"k" * 10**6: 1}] * 3000,
        lambda: 10**5000,
        lambda: range(10**12),
        lambda: doubled(60),
    ],
)
def test_a_task_is_refused_before_the_framework_expands_its_arguments(build, configure):
    configure(MAX_PAYLOAD_BYTES=10_000)
    with pytest.raises(InvalidPayload):
        add.enqueue(build())
