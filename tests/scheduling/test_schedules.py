import json
import signal
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from django.core import checks

from jobs import JobQuery, JobTag, JobTags, monitor, operations, schedule, tagged
from jobs.models import Job, Schedule, Tick, Worker
from jobs.schedules import firing
from jobs.schedules.adopting import adopt, retire_removed
from jobs.schedules.declarations import declared
from jobs.schedules.ticks import KEPT_ROWS
from jobs.store import get_store, leases
from jobs.store.rekey import rekey
from jobs.store.results import Heartbeat
from jobs.testing import drain
from tests.handlers.limits import SCHEDULES, tick
from tests.integrations import example_tasks
from tests.support.rows import make_schedule
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db

MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def run_round(worker="one"):
    """What a worker's scheduler does each second, with the code that is declared now."""
    get_store().renew(Heartbeat(worker, [], 1, 10**8, {"schedules": [*declared]}))
    adopt(worker, needs_heartbeat=True)
    retire_removed([])
    firing.fire_due(declared)


def deploy(worker, *definition, **options):
    declared.clear()
    if definition:
        schedule("s", *definition, **options)
    run_round(worker)


def fired():
    return [(job.tick, monitor.get_sensitive_data(job.id).payload["args"]) for job in jobs()]


def jobs():
    return monitor.list_jobs(limit=1000)[::-1]


def history():
    return [(each.outcome, each.count) for each in monitor.list_schedules()[0].ticks]


def test_a_tick_enqueues_one_job_with_its_options_its_tag_and_its_time(clock):
    target = tick.using(queue="bulk", tags=JobTags.EMPTY.with_tag("schedule", "other"))
    with tagged(JobTags.of_labels(["of-the-caller"])):
        deploy("one", "*/5 * * * *", target, kwargs={"text": "hello"})
    [listed] = monitor.list_schedules()
    assert (listed.next_tick, listed.workers, jobs()) == (utc("2031-01-06 12:05"), 1, [])
    assert listed.description.startswith("Every fifth minute")

    clock.shift(5 * MINUTE)
    for worker in ("one", "two", "one"):
        run_round(worker)
    [job] = jobs()
    assert (job.queue, set(job.tags)) == ("bulk", {JobTag("schedule", "s")})
    drain(raise_errors=True)
    assert monitor.get_sensitive_data(job.id).output == ["2031-01-06T12:05:00+00:00", "hello"]
    assert monitor.list_schedules()[0].ticks[0].job_state == "succeeded"


@pytest.mark.parametrize(
    ("cron", "start", "expected"),
    [
        ("*/30 * * * *", "2031-10-25 23:50", ["00:00", "00:30", "01:00", "01:30", "02:00"]),
        ("30 2 * * *", "2031-10-25 23:50", ["00:30"]),
        ("30 2 * * *", "2031-10-26 01:10", []),
        ("30 2 * * *", "2031-03-29 23:50", ["01:00"]),
        ("@DAILY", "2031-01-06 22:00", ["23:00"]),
    ],
    ids=["both-hours", "once-when-repeated", "added-in-the-repeat", "after-the-gap", "nickname"],
)
@pytest.mark.parametrize("seconds", ["", "0 "], ids=["five-fields", "six-fields"])
def test_ticks_as_the_clocks_change(clock, cron, start, expected, seconds):
    cron = cron if cron.startswith("@") else seconds + cron
    clock.move_to(utc(start))
    deploy("one", cron, tick, time_zone="Europe/Berlin", overlap=True)
    for _ in range(14):
        clock.shift(10 * MINUTE)
        run_round()
    assert [f"{job.tick.astimezone(UTC):%H:%M}" for job in jobs()] == expected


@pytest.mark.parametrize(
    ("cron", "downtime", "missed"),
    [("* * * * *", HOUR, 59), ("0 * * * * *", 2 * MINUTE, 1), ("* * * * * *", 2400 * HOUR, None)],
)
def test_after_downtime_only_the_latest_tick_runs_and_the_gap_shows(clock, cron, downtime, missed):
    clock.move_to(utc("2031-01-06 12:00"))
    deploy("one", cron, tick)
    clock.shift(downtime)
    run_round()
    assert [job.tick for job in jobs()] == [utc("2031-01-06 12:00") + downtime]
    assert history() == [("enqueued", 1), ("missed", missed)]


def test_ticks_are_skipped_while_the_last_job_is_unfinished(clock):
    deploy("one", "* * * * *", tick)
    for minute in range(5):
        if minute == 4:
            drain()
        clock.shift(MINUTE)
        run_round()
    assert history() == [("enqueued", 1), ("skipped", 3), ("enqueued", 1)]
    assert monitor.list_schedules()[0].ticks[1].job_id == jobs()[0].id


def test_a_target_with_a_unique_key_yields_to_any_job_with_it():
    target = tick.using(unique="only")
    schedule("s", "@daily", target, overlap=True)
    by_hand = target.enqueue()
    assert operations.run_schedule("s") is None
    assert monitor.list_schedules()[0].ticks[0].job_id == by_hand


def test_a_failure_between_the_job_and_the_record_leaves_neither(clock, monkeypatch):
    deploy("one", "* * * * *", tick)
    clock.shift(MINUTE)
    with monkeypatch.context() as patch:
        patch.setattr(firing, "record_tick", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run_round()
    assert jobs() == []
    run_round()
    assert history() == [("enqueued", 1)]


def test_the_newest_workers_declaration_counts_and_fires_nothing_past(clock):
    old, new = ("0 * * * *", tick), ("10 * * * *", tick)
    deploy("old", *old, args=["old"], overlap=True)
    clock.shift(20 * MINUTE)
    for _ in range(7):
        deploy("new", *new, args=["new"], overlap=True)
        clock.shift(10 * MINUTE)
        deploy("old", *old, args=["old"], overlap=True)
    assert fired() == [(utc("2031-01-06 13:10"), ["new"])]

    leases.sign_off("new")  # A rollback.
    deploy("old", *old, args=["old"], overlap=True)
    clock.shift(30 * MINUTE)
    run_round("old")
    assert fired()[1:] == [(utc("2031-01-06 14:00"), ["old"])]


def test_a_tick_during_a_restart_runs_with_the_new_arguments(clock):
    deploy("old", "@hourly", tick, args=["old"])
    leases.sign_off("old")
    clock.shift(HOUR)
    deploy("new", "@hourly", tick, args=["new"])
    assert fired() == [(utc("2031-01-06 13:00"), ["new"])]


def test_a_removed_schedule_stops_with_its_last_worker_and_returns_without_its_past(clock):
    deploy("old", "@hourly", tick)
    deploy("new")
    assert not monitor.list_schedules()[0].removed_at
    leases.sign_off("old")
    deploy("new")
    with pytest.raises(operations.ActionRefused, match="no longer in the workers' code"):
        operations.run_schedule("s")
    clock.shift(5 * HOUR)
    deploy("newer", "@hourly", tick)
    [listed] = monitor.list_schedules()
    assert (jobs(), listed.ticks, listed.removed_at) == ([], [], None)


@pytest.mark.parametrize("queues", [None, ["of-another-service"]])
def test_a_worker_that_would_not_run_its_jobs_does_not_take_it_for_removed(queues):
    make_schedule("theirs")
    retire_removed(queues)
    assert monitor.list_schedules()[0].next_tick


def test_ticks_during_a_pause_never_run(clock):
    deploy("one", "* * * * *", tick)
    assert [operations.pause_schedule("s", actor="ann") for _ in "12"] == [True, False]
    clock.shift(HOUR)
    run_round("restarted")
    assert [operations.resume_schedule("s") for _ in "12"] == [True, False]
    run_round("restarted")
    assert (jobs(), history()) == ([], [])
    assert monitor.list_schedules()[0].next_tick == utc("2031-01-06 13:01")
    assert [each.action for each in monitor.list_audit()] == ["resume_schedule", "pause_schedule"]


def test_a_test_fires_a_tick_without_any_worker(clock):
    schedule("s", "@daily", tick, args=["x"])
    assert [(each.name, each.next_tick) for each in monitor.list_schedules()] == [("s", None)]
    id = operations.run_schedule("s")
    assert operations.run_schedule("s") is None
    assert drain() == 1
    assert monitor.get_sensitive_data(id).output == ["2031-01-06T12:00:10+00:00", "x"]
    with pytest.raises(operations.ActionRefused, match="No schedule is named “t”"):
        operations.run_schedule("t")


def test_a_task_can_be_the_target():
    schedule("s", "@daily", example_tasks.add, args=[2, 3])
    id = operations.run_schedule("s")
    drain(raise_errors=True)
    assert monitor.get_sensitive_data(id).output == 5


def test_the_history_is_bounded(clock):
    schedule("s", "@daily", tick, overlap=True)
    for _ in range(KEPT_ROWS + 3):
        last = operations.run_schedule("s")
    assert (Tick.objects.count(), monitor.list_schedules()[0].ticks[0].job_id) == (KEPT_ROWS, last)


def test_its_arguments_are_encrypted_and_follow_a_new_key(settings, configure):
    schedule("s", "@daily", tick, args=["secret"])
    run_round()
    declared.clear()
    assert "secret" not in repr([*Schedule.objects.values()])
    new = "bmV3LWtleS1uZXcta2V5LW5ldy1rZXktbmV3LWtleS0="
    configure(ENCRYPTION_KEYS=[new, *settings.BACKWAVE["ENCRYPTION_KEYS"]])
    assert sum(batch.rewritten for batch in rekey()) == 2  # And the keys' secret.
    configure(ENCRYPTION_KEYS=[new])
    assert monitor.get_sensitive_data(operations.run_schedule("s")).payload["args"] == ["secret"]


@pytest.mark.database_independent
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cron": "61 * * * *"}, "Bad minute"),
        ({"cron": "* * *"}, "takes five fields"),
        ({"cron": "@reboot"}, "@hourly"),
        ({"cron": "0 0 30 2 *"}, "cannot be used"),
        ({"cron": "*/90 * * * *"}, "is above 60"),
        ({"cron": "0 0 */36 * * *"}, "is above 24"),
        ({"cron": "* * * * * * *"}, "takes five fields"),
        ({"cron": 60}, "must be a string"),
        ({"time_zone": "Europe/Berlim"}, "'Europe/Berlim' is not a time zone"),
        ({"time_zone": "Europe"}, "is not a time zone"),
        ({"args": [1, 2]}, "too many positional arguments"),
        ({"args": "text"}, "list or a tuple"),
        ({"kwargs": {"text": object()}}, "text"),
        ({"target": print}, "must be a job type"),
        ({"target": example_tasks.add}, "missing a required argument"),
        ({"target": tick.using(run_after=utc("2031-01-01"))}, "only be a timedelta"),
        ({"name": ""}, "The name"),
    ],
)
def test_a_bad_declaration_is_a_system_check_error(changes, message):
    schedule(**{"name": "s", "cron": "@daily", "target": tick} | changes)
    [error] = checks.run_checks(tags=["backwave"])
    assert error.id == "backwave.E010"
    assert message in error.msg
    assert f"{__name__}, line" in error.msg


@pytest.mark.database_independent
def test_a_name_may_be_declared_again_only_by_the_same_call():
    def declare(target):
        schedule("s", "@daily", target)
        return [error.msg[:27] for error in checks.run_checks(tags=["backwave"])]

    assert declare(tick) == declare(tick.using()) == []
    assert declare(tick.using(queue="other")) == ["Two schedules are named 's'"]


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_three_real_workers_and_a_kill_give_one_job_a_tick(start_worker, notes):
    code = {SCHEDULES: json.dumps({"s": ["* * * * * *", "x"]})}
    workers = [start_worker("--lease=1", **code) for _ in range(3)]
    wait_for(lambda: Worker.objects.count() == 3 and Job.objects.count() >= 2)
    owner = Schedule.objects.get().declared_by
    next(each for each in workers if f":{each.pid}:" in owner).send_signal(signal.SIGKILL)
    before = Job.objects.count()
    wait_for(lambda: monitor.count_jobs(JobQuery(state="succeeded")) >= before + 3)
    operations.pause_schedule("s")

    ticks = [job.tick for job in jobs()]
    missed = sum(Tick.objects.filter(outcome="missed").values_list("count", flat=True))
    assert all(earlier < later for earlier, later in pairwise(ticks))
    assert (ticks[-1] - ticks[0]).seconds + 1 <= len(ticks) + missed
    assert f"tick {ticks[0].timestamp():.0f} x" in notes.read()
