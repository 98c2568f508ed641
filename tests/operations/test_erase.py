"""With no encryption, so that a dump would show whatever is left."""

from collections import Counter
from datetime import timedelta

import pytest

from jobs import JobQuery, JobTagPredicate, enqueue_many, monitor, operations
from jobs.index import maintenance
from jobs.models import Job, KeySecret, Tag
from jobs.testing import drain
from tests.handlers.dashboard import leaky, leaky_at_gate
from tests.handlers.limits import one_at_a_time
from tests.handlers.worker import NOTES, echo
from tests.support.rows import dump, make_job
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db

MARKER = "s3cret-marker"
THEIRS = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("tenant", "42")])
TAGS = {"tenant": "42", "user": MARKER}
PLAIN = {"ENCRYPTION_KEYS": [], "CAPTURE_LOGS": "all"}


@pytest.fixture(autouse=True)
def _plain(db, configure):
    configure(**PLAIN)
    KeySecret.objects.update(_value="plain:secret")


def assert_counts_equal_sql():
    states = {facet.value: facet.count for facet in monitor.get_field_facet("state")}
    assert states == Counter(Job.objects.values_list("state", flat=True))
    tenants = {facet.value: facet.count for facet in monitor.get_tag_facet("tenant")}
    assert tenants == Counter(Tag.objects.filter(key="tenant").values_list("value", flat=True))


def test_jobs_in_every_state_go_with_all_that_is_stored_of_them():
    theirs = leaky.using(tags=TAGS)
    _, _, edited, cancelled = (theirs.enqueue(MARKER, fail) for fail in (False, True, True, True))
    kept = leaky.using(tags={"tenant": "7"}).enqueue("kept", True)
    drain()
    operations.requeue_edited(edited, args=[f"{MARKER} again"], kwargs={})
    operations.cancel([cancelled])
    maintenance.catch_up()
    assert MARKER in dump()

    result = operations.erase(THEIRS, actor="ann", reason="They asked.")

    assert (result.moved, result.skipped) == (4, 0)
    assert MARKER not in dump()
    assert [job.id for job in monitor.list_jobs()] == [kept]
    assert_counts_equal_sql()
    entry = monitor.list_audit()[0]
    assert (entry.action, entry.query, entry.moved, entry.job_ids) == ("erase", THEIRS, 4, [])


def test_a_job_that_changed_since_it_was_selected_goes_too():
    id = echo.using(tags=TAGS).enqueue(MARKER)
    bulk = operations.prepare_action("erase", THEIRS, actor="ann")
    drain()
    later = echo.using(tags={"tenant": "42"}).enqueue()
    operations.confirm_action(bulk.id, actor="ann")
    assert operations.advance_action(bulk.id, 60).moved == 1
    assert [job.id for job in monitor.list_jobs()] == [later]
    assert operations.erase([id]).problems == {"The job does not exist.": 1}


def test_everything_must_be_meant():
    make_job()
    with pytest.raises(operations.ActionRefused, match="everything"):
        operations.erase(JobQuery())
    assert operations.erase(JobQuery(), everything=True).moved == 1


def test_only_a_key_with_a_period_stays_taken():
    timed, plain = echo.using(unique="a", unique_for=timedelta(hours=1)), echo.using(unique="b")
    ids = [timed.enqueue(), plain.enqueue()]
    operations.erase(ids)
    assert timed.enqueue() == ids[0]
    assert plain.enqueue() not in ids


def test_the_line_of_a_limit_moves_on():
    first, *rest = enqueue_many(one_at_a_time.prepare(name) for name in "abc")
    operations.erase([first])
    drain()
    assert {job.id: job.state for job in monitor.list_jobs()} == dict.fromkeys(rest, "succeeded")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["return", "raise", "enqueue", "killed"])
def test_a_running_job_is_blank_at_once_and_goes_when_it_has_stopped(processes, tmp_path, ending):
    def start():
        arguments = "backwave_worker", "--skip-checks", "--lease", 2
        return processes.manage(*arguments, settings=PLAIN, **{NOTES: str(tmp_path)})

    id = leaky_at_gate.using(tags=TAGS).enqueue(MARKER, ending)
    behind = leaky_at_gate.enqueue("next", "return")
    worker = start()
    wait_for(lambda: monitor.get_sensitive_data(id).logs, "its log")

    assert operations.erase([id]).moved == 1
    assert MARKER not in dump()
    job = monitor.get_job(id)
    assert (job.state, job.cancel_requested, len(job.tags)) == ("running", True, 0)
    wait_for(lambda: monitor.get_job(behind).held, "the limit to hold the next")
    if ending == "killed":
        worker.kill_group()
        start()
    (tmp_path / "everything").touch()

    wait_for(lambda: [job.state for job in monitor.list_jobs()] == ["succeeded"])
    assert MARKER not in dump()
    assert_counts_equal_sql()
