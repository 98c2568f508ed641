"""Failures, their status and their history, through real attempts."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db import transaction

from jobs import (
    FailureStatus,
    JobQuery,
    JobState,
    JobTagPredicate,
    JobTags,
    db,
    monitor,
    operations,
)
from jobs.codec.encoding import error_type_of
from jobs.codec.fingerprints import fingerprint_of
from jobs.core.lifecycle import failed
from jobs.models import Attempt, FailureRecord, Job
from jobs.operations import ActionRefused
from jobs.operations.failures import set_status
from jobs.store import failures as store
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.prune import prune
from jobs.store.results import AttemptResult
from jobs.testing import drain
from tests.handlers import failures as handlers
from tests.handlers.failures import charge, flood
from tests.support.rows import backfill, list_for_backfill, make_job

pytestmark = pytest.mark.django_db

HOUR = timedelta(hours=1)
EU = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("region", "eu")])


@pytest.fixture(params=[True, False], ids=["index", "plain SQL"])
def _both_ways(request, configure):
    configure(FACET_INDEX=request.param)


def fail(missing, region="eu", count=1):
    configured = charge.using(tags=JobTags.EMPTY.with_tag("region", region))
    ids = [configured.enqueue(missing) for _ in range(count)]
    drain()
    return ids


def fingerprint(id):
    return monitor.list_attempts(id)[0].fingerprint


def prune_all():
    list(prune(dict.fromkeys([JobState.DEAD_LETTERED, JobState.SUCCEEDED], timedelta(0))))
    assert monitor.count_jobs() == 0


@pytest.mark.usefixtures("_both_ways")
def test_two_lines_that_raise_one_class_are_two_failures():
    cards, (address,) = fail("card", count=2), fail("address", "us")
    card, other = monitor.list_failures()
    assert (card.dead_letters, other.dead_letters) == (2, 1)
    assert (card.wire_name, card.error_type) == ("failures-charge", "KeyError")
    assert (card.location, card.status) == ("tests.handlers.failures:charge", "open")
    assert card.first_at == monitor.list_attempts(cards[0])[0].finished_at
    assert card.last_at == monitor.get_job(cards[1]).finished_at
    assert monitor.get_failure(card.fingerprint.upper()) == card
    assert [job.id for job in monitor.list_jobs(JobQuery(fingerprint=other.fingerprint))] == [
        address
    ]
    assert monitor.list_failures(EU) == monitor.list_failures(limit=1) == [card]
    assert monitor.list_failures(JobQuery(state="succeeded")) == []
    assert monitor.get_failure("0" * 16) is monitor.get_failure("nonsense") is None


@pytest.mark.usefixtures("_both_ways")
def test_a_requeue_clears_the_jobs_fingerprint_and_leaves_the_history(monkeypatch):
    edges = [db.now() - HOUR, db.now(), db.now() + HOUR]
    cards, (address,) = fail("card", count=2), fail("address", "us")

    def history(query=None):
        periods = monitor.get_failure_history(edges, query)
        return [(each.jobs, each.attempts, each.dead_lettered) for each in periods]

    card = JobQuery(fingerprint=fingerprint(cards[0]))
    before = [history(), history(EU), history(card), history(replace(card, queue="other"))]
    assert [each[1] for each in before] == [(3, 6, 3), (2, 4, 2), (2, 4, 2), (0, 0, 0)]
    assert {each[0] for each in before} == {(0, 0, 0)}

    monkeypatch.setattr(handlers, "BROKEN", set())
    operations.requeue(cards)
    operations.cancel([address])
    drain()
    assert (monitor.get_job(cards[0]).fingerprint, monitor.count_jobs(card)) == (None, 0)
    assert monitor.count_jobs(replace(card, failed_since=edges[1])) == 2
    assert monitor.count_jobs(replace(card, failed_until=edges[1])) == 0
    assert [history(), history(EU), history(card)] == before[:3]
    assert history(JobQuery(failed_until=edges[1])) == [(0, 0, 0)] * 2
    assert monitor.list_failures() == []


@pytest.mark.usefixtures("_both_ways")
def test_with_a_failed_period_every_count_equals_the_filter_that_it_stands_for():
    since = db.now()
    id = make_job(wire_name="report", max_attempts=3, budget=3, tags={"region": "eu"})
    for number, (error, retry_in) in enumerate([("OSError", 0), ("OSError", 0), ("EOF", None)], 1):
        claim_jobs(ClaimRequest("w", (), 1, 30))
        transition = failed(error, retry_in=retry_in)
        finish_attempts([AttemptResult(id, number, transition, wire_name="report")])
    fail("card")
    for scope in (JobQuery(failed_since=since), replace(EU, failed_since=since)):
        facets = {each.value: each.count for each in monitor.get_field_facet("error_type", scope)}
        assert facets == {"OSError": 1, "EOF": 1, "KeyError": 1}
        assert facets == {
            name: monitor.count_jobs(replace(scope, error_type=name)) for name in facets
        }
        died_of = {each.error_type: each.dead_letters for each in monitor.list_failures(scope)}
        assert died_of == {"EOF": 1, "KeyError": 1}
    assert monitor.count_jobs(JobQuery(error_type="OSError")) == 0


def test_resolving_muting_and_reopening_are_audited_and_move_no_job():
    (id,) = fail("card")
    job, name = monitor.get_job(id), fingerprint(id)
    steps = [operations.resolve_failure, operations.mute_failure, operations.reopen_failure]
    for step, status in zip(steps, ["resolved", "muted", "open"], strict=True):
        assert step(name, actor="ann", reason=f"now {status}")
        assert not step(name, actor="bob")
        assert monitor.get_failure(name).status == status
    assert [(e.action, e.actor, e.reason) for e in monitor.list_audit(fingerprint=name)] == [
        ("reopen_failure", "ann", "now open"),
        ("mute_failure", "ann", "now muted"),
        ("resolve_failure", "ann", "now resolved"),
    ]
    assert monitor.get_job(id) == job
    with pytest.raises(ActionRefused, match="No failure has"):
        operations.mute_failure("0" * 16)
    with pytest.raises(ActionRefused, match="it is now open"):
        set_status(name, FailureStatus.RESOLVED, actor="ann", reason="", seen=FailureStatus.MUTED)


def test_only_an_attempt_that_started_after_the_resolution_is_a_regression():
    def start():
        id = make_job(wire_name="report")
        claim_jobs(ClaimRequest("w", (), 1, 30))
        result = AttemptResult(id, 1, failed("OSError", retry_in=None), wire_name="report")
        return lambda: finish_attempts([result])

    name = fingerprint_of("report", "OSError")
    start()()
    still_on_the_old_code = start()
    operations.resolve_failure(name)
    still_on_the_old_code()
    assert monitor.get_failure(name).status == "resolved"
    start()()
    regressed = monitor.get_failure(name)
    assert (regressed.status, regressed.regressed_at) == ("regressed", regressed.last_at)
    assert operations.resolve_failure(name)
    assert monitor.get_failure(name).status == "resolved"
    operations.mute_failure(name)
    start()()
    assert monitor.get_failure(name).status == "muted"


def test_a_failure_outlives_its_jobs_with_its_times_and_its_regression():
    name = fingerprint(fail("card")[0])
    operations.resolve_failure(name)
    fail("card")
    before = monitor.get_failure(name)
    prune_all()
    assert monitor.get_failure(name) == replace(before, dead_letters=0)
    assert before.status == "regressed"
    fail("card")
    after = monitor.get_failure(name)
    assert (after.first_at, after.regressed_at) == (before.first_at, before.regressed_at)
    assert after.last_at > before.last_at


def test_a_flood_of_distinct_fingerprints_is_bounded(monkeypatch):
    monkeypatch.setattr(store, "MAX_NEW_PER_DAY", 3)
    monkeypatch.setattr(store, "MAX_WITHOUT_JOBS", 2)
    for number in [*range(10), 0]:
        flood.enqueue(number)
    drain()
    fail("card")
    found = monitor.list_failures()
    assert [(each.error_type.rpartition(".")[2], each.dead_letters) for each in found[:2]] == [
        ("OtherErrors", 7),
        ("Error0", 2),
    ]
    assert len(found) == FailureRecord.objects.count() == 5
    operations.mute_failure(found[0].fingerprint)
    prune_all()
    kept = FailureRecord.objects.values_list("error_type", flat=True)
    assert {name.rpartition(".")[2] for name in kept} == {"OtherErrors", "Error0", "KeyError"}


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_workers_that_fail_alike_do_not_wait_for_the_failures_row(processes):
    name = fingerprint(fail("card")[0])
    ids = [charge.enqueue("card") for _ in range(20)]
    with transaction.atomic():
        operations.mute_failure(name)
        assert processes.manage("backwave_worker", "--burst", "--skip-checks").wait() == 0
    assert {(job.state, job.fingerprint) for job in monitor.get_jobs(ids)} == {
        (JobState.DEAD_LETTERED, name)
    }


def test_the_backfill_gives_fingerprints_without_decrypting(configure):
    old = make_job("dead_lettered", fingerprint=None)
    never_started = make_job("cancelled", error_type="Expired", fingerprint=None)
    succeeded, failed_again = fail("card", count=2)
    Job.objects.filter(id=succeeded).update(state="succeeded", error_type=None, fingerprint=None)
    Job.objects.filter(id=failed_again).update(error_type="OSError", fingerprint=None, attempts=3)
    times = dict.fromkeys(["due_at", "started_at", "finished_at"], db.now())
    Attempt.objects.create(job_id=failed_again, number=3, error_type="OSError", **times)
    configure(ENCRYPTION_KEYS=[])

    list_for_backfill(old, never_started, succeeded, failed_again)
    backfill()
    assert {job.id: job.fingerprint for job in monitor.list_jobs()} == {
        old: fingerprint_of("report", "TimeoutError"),
        never_started: fingerprint_of("report", "Expired"),
        succeeded: None,
        failed_again: fingerprint_of("failures-charge", error_type_of(OSError)),
    }
    (period,) = monitor.get_failure_history([db.now() - HOUR, db.now() + HOUR])
    assert (period.jobs, period.attempts, period.dead_lettered) == (3, 6, 4)
    assert [each.location for each in monitor.list_failures()] == [None, None]
