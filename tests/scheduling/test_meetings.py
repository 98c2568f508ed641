"""Where schedules, keys and limits meet requeues, locks, a wrong clock and a dump."""

import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import islice
from threading import Event, Thread

import pytest
from cryptography.fernet import Fernet
from django.core import serializers
from django.db import connection, transaction

from jobs import UndecryptableData, enqueue_many, monitor, operations, schedule
from jobs.core import lifecycle
from jobs.models import Attempt, Job, KeySecret, LimitKey, Schedule, UniqueKey
from jobs.operations.rules import KEY_TAKEN
from jobs.schedules.cron import Cron
from jobs.store import get_store
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.clock import undo_future_times
from jobs.store.recover import find_lost
from jobs.store.rekey import rekey
from jobs.store.results import AttemptResult, Heartbeat
from jobs.testing import drain
from tests.handlers.limits import hourly, ran, tick
from tests.handlers.worker import echo, permanent, slow_retry
from tests.scheduling.test_schedules import MINUTE, deploy, history, jobs, run_round
from tests.support.rows import make_job
from tests.support.waiting import wait_for
from tests.worker.history import outcomes, reaches

pytestmark = pytest.mark.django_db

DAY = timedelta(days=1)


def test_a_requeue_never_gives_a_schedule_two_unfinished_jobs(clock):
    deploy("one", "* * * * *", permanent)
    for _ in range(3):
        clock.shift(MINUTE)
        run_round()
        drain()
    oldest, *others = (job.id for job in jobs())
    assert operations.requeue([oldest]).moved == 1
    clock.shift(MINUTE)
    run_round()
    assert (history()[0], monitor.list_schedules()[0].ticks[0].job_id) == (("skipped", 1), oldest)
    assert operations.requeue(others).problems == {KEY_TAKEN: 2}


def test_ticks_that_passed_before_a_pause_are_missed(clock):
    deploy("one", "* * * * *", tick)
    clock.shift(9 * MINUTE)
    operations.pause_schedule("s")
    clock.shift(5 * MINUTE)
    operations.resume_schedule("s")
    run_round()
    assert (history(), jobs()) == ([("missed", 9)], [])


def test_schedules_go_on_after_the_clock_was_a_day_ahead(clock, caplog):
    deploy("one", "* * * * *", tick)
    clock.shift(DAY)
    run_round()
    clock.shift(-DAY + timedelta(seconds=8))
    run_round()
    undo_future_times()
    assert drain() == 1
    clock.shift(MINUTE)
    run_round()
    assert history() == [("enqueued", 1), ("enqueued", 1)]
    assert "The clock was ahead, so the schedule 's' goes back." in caplog.messages


def test_a_small_step_back_fires_no_tick_twice(clock):
    deploy("one", "* * * * * *", tick, overlap=True)
    for seconds in (1, -30, 30):
        clock.shift(timedelta(seconds=seconds))
        run_round()
    assert len(jobs()) == 1


def test_rates_retries_and_leases_go_on_after_the_clock_was_a_day_ahead(clock):
    clock.shift(DAY)
    hourly.enqueue(), hourly.enqueue(), (retried := slow_retry.enqueue())
    drain()
    lost = echo.enqueue()
    get_store().renew(Heartbeat("dead", [], 1, 30, {}))
    claim_jobs(ClaimRequest("dead", [], 1, 30))
    later = echo.using(run_after=datetime(2040, 1, 1, tzinfo=UTC)).enqueue()
    clock.shift(-DAY)
    undo_future_times()
    hourly.enqueue()
    drain()
    assert (len(ran), outcomes(retried), outcomes(later)) == (3, ["failed", "failed"], [])
    clock.shift(2 * MINUTE)
    assert [result.job_id for result in find_lost()] == [lost]


@contextmanager
def held_open(write):
    """Another connection has done ``write`` in a transaction, which it rolls back at the end."""
    has_written, may_end = Event(), Event()

    def hold():
        with closing(connection), transaction.atomic():
            write()
            has_written.set()
            may_end.wait(60)
            transaction.set_rollback(True)

    (thread := Thread(target=hold)).start()
    try:
        assert has_written.wait(30)
        yield
    finally:
        may_end.set()
        thread.join()


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_key_in_an_open_transaction_holds_up_only_its_own_tick(clock, caplog):
    schedule("a", "* * * * *", blocked := tick.using(unique="k"))
    schedule("b", "* * * * *", echo)
    run_round()
    clock.shift(MINUTE)
    with held_open(blocked.enqueue):
        run_round(), run_round()
        assert [job.wire_name for job in jobs()] == [echo.wire_name]
    run_round()
    assert [job.wire_name for job in jobs()] == [echo.wire_name, tick.wire_name]
    assert caplog.messages == ["The schedule 'a' waits: an open transaction holds its unique key."]


@pytest.mark.postgres
@pytest.mark.slow
def test_locks_in_an_open_transaction_hold_up_neither_other_jobs_nor_recovery(
    work, configure, caplog
):
    blocked, free = (permanent.using(unique=key).enqueue() for key in "ab")
    drain()
    old = make_job("cancelled", error_type="Old", finished_at=datetime(2020, 1, 1, tzinfo=UTC))
    Attempt.objects.filter(job=free).update(job=old, number=9)
    configure(RETENTION={"cancelled": DAY})
    bulk = operations.prepare_action("requeue", [blocked, free], actor="ann")
    operations.confirm_action(bulk.id, actor="ann")
    lost = make_job(
        "running", wire_name=echo.wire_name, budget=2, lease_expires_at=datetime.now(UTC)
    )

    def lock_a_key_and_a_failure():
        permanent.using(unique="a").enqueue()
        operations.mute_failure(monitor.get_job(blocked).fingerprint)

    with held_open(lock_a_key_and_a_failure):
        work()
        reaches(lost, "succeeded")
        assert [job.attempts for job in monitor.get_jobs([blocked, free])] == [2, 1]
        assert f"The requeue of job {blocked} waits" in caplog.text
    wait_for(lambda: monitor.get_job(blocked).attempts == 2)


@pytest.mark.database_independent
@pytest.mark.parametrize(
    ("cron", "first", "words"),
    [
        ("0 6 * * SAT-SUN", ["Sat 06", "Sun 06", "Sat 06"], "At 06:00 on Saturday and Sunday"),
        ("0 6 * * fri-mon/3", ["Fri 06", "Mon 06", "Fri 06"], "At 06:00 on Friday and Monday"),
        ("0 23-1 * * *", ["Fri 01", "Fri 23", "Sat 00"], "00:00, 01:00, and 23:00"),
        ("0 6 1-31 * MON", ["Fri 06", "Sat 06", "Sun 06"], "At 06:00 every day"),
        ("0 */13 * * *", ["Fri 13", "Sat 00", "Sat 13"], "At 00:00 and 13:00 every day"),
    ],
)
def test_cron_as_people_write_it_does_what_its_words_say(cron, first, words):
    parsed = Cron.parse(cron, "UTC")
    ticks = islice(parsed.ticks_after(datetime(2027, 1, 1, tzinfo=UTC)), 3)
    assert [f"{each:%a %H}" for each in ticks] == first
    assert words in parsed.explain()


@pytest.mark.database_independent
@pytest.mark.parametrize("cron", ["0 6 */45 * *", "0 6 * */13 *", "0 6 * * */8", "0 6 * * 1-5/10"])
def test_a_step_longer_than_its_field_is_refused(cron):
    with pytest.raises(ValueError, match="A step starts again with each"):
        Cron.parse(cron, "UTC")


def test_a_run_time_leaves_out_the_wait_for_the_database(clock):
    id = echo.enqueue()
    claim_jobs(ClaimRequest("w", [], 1, 1000))
    clock.shift(timedelta(seconds=83))
    finish_attempts([AttemptResult(id, 1, lifecycle.SUCCEEDED, ended_at=time.monotonic() - 63)])
    assert round(monitor.get_job(id).run_ms, -4) == 20_000


def dump():
    rows = [
        row for model in (Job, UniqueKey, LimitKey, Schedule) for row in model.objects.defer(None)
    ]
    return serializers.serialize("json", rows)


def test_a_dump_confirms_no_guess_and_keys_stay_taken_through_the_switch(configure, settings):
    KeySecret.objects.all().delete()  # As in an upgraded database.
    once, email = echo.using(unique="ann@example.com", queue="unserved"), "bob@example.com"
    guesses = [once.prepare().unique.digest, hourly.prepare(account=email).limited.key]
    deploy("one", "@daily", once)
    first = once.enqueue()
    hourly.enqueue(account=email), hourly.enqueue(account=email)
    drain(["default"])
    held = hourly.enqueue(account=email)
    assert [guess in dump() for guess in guesses] == [True, True]

    for _ in range(2):
        new = Fernet.generate_key().decode()
        configure(ENCRYPTION_KEYS=[new, *settings.BACKWAVE["ENCRYPTION_KEYS"]])
        assert not any(batch.unreadable for batch in list(rekey()))
        configure(ENCRYPTION_KEYS=[new])
        assert (once.enqueue(), operations.run_schedule("s")) == (first, None)
        drain(["default"])
        assert (len(ran), monitor.get_job(held).held) == (2, True)
        assert [guess in dump() for guess in guesses] == [False, False]


def test_a_new_database_protects_its_keys_from_the_start(configure):
    prepared = hourly.using(unique="ann@example.com").prepare(account="bob@example.com")
    enqueue_many([prepared])
    assert prepared.unique.digest not in dump()
    assert prepared.limited.key not in dump()
    assert KeySecret.objects.values_list("_value", flat=True).get().startswith("fernet:")


def test_a_process_that_cannot_read_the_secret_says_so_and_calls_no_handler():
    id = hourly.enqueue()
    KeySecret.objects.update(_value="fernet:of-another-key")
    with pytest.raises(UndecryptableData, match="secret for unique keys and limits"):
        echo.using(unique="a").enqueue()
    drain()
    job = monitor.get_job(id)
    assert (ran, job.error_type, job.budget) == ([], "jobs.UndecryptableData", job.max_attempts)
