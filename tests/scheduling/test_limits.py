"""Limits within one process. ``test_limits_with_workers`` has real workers."""

import re
from dataclasses import replace
from datetime import timedelta
from random import Random

import pytest
from django.core.exceptions import ImproperlyConfigured
from hypothesis import given
from hypothesis import strategies as st

from jobs import (
    JobPhase,
    JobQuery,
    JobTags,
    Limit,
    enqueue_many,
    job,
    monitor,
    operations,
    schedule,
)
from jobs.client import registry
from jobs.core.limit import Rate
from jobs.index import maintenance
from jobs.limits import freeing, statements
from jobs.limits.reads import get_hold
from jobs.models import Job, LimitKey, Tag, Worker
from jobs.store.statements import Statement
from jobs.testing import drain
from tests.dashboard.test_console import make_worker
from tests.handlers.limits import hourly, one_at_a_time, ran, serial
from tests.support.examples import examples

pytestmark = pytest.mark.django_db

HELD = JobQuery(phase=JobPhase.HELD)


def held_ids():
    return sorted(each.id for each in monitor.list_jobs(HELD, limit=1000))


@pytest.fixture
def redeclare(monkeypatch):
    """A deploy that changes the limit of ``hourly``."""

    def change(**limit):
        new = Limit(**{"name": "l.hourly"} | limit) if limit else None
        monkeypatch.setitem(registry._handlers, "l.hourly", replace(hourly.handler, limit=new))

    return change


def test_a_rate_holds_each_key_apart_in_order_and_at_no_cost(clock):
    ids = [hourly.enqueue(n, "a") for n in range(5)]
    hourly.enqueue(account="b")
    assert drain() == 3
    assert held_ids() == ids[2:]
    job = monitor.get_job(ids[2])
    assert (job.held, job.attempts, job.budget, job.due_at) == (True, 0, 5, job.enqueued_at)
    [queue] = monitor.list_queues()
    assert (queue.held, queue.due, queue.later) == (3, 0, 0)
    assert (queue.unserved, queue.oldest_due_at) == (False, None)

    clock.shift(timedelta(minutes=59))
    assert drain() == 0
    clock.shift(timedelta(minutes=1))
    assert drain() == 2
    assert drain(include_later=True) == 1
    assert [note for account, note in ran if account == "a"] == [0, 1, 2, 3, 4]
    assert monitor.get_job(ids[2]).wait_ms == 3_600_000


def test_an_argument_is_one_key_however_it_is_passed():
    enqueue_many([hourly.prepare(0, 7), hourly.prepare(account="7"), hourly.prepare(account=7)])
    enqueue_many([hourly.prepare(), hourly.prepare(0, "nobody"), hourly.prepare(1)])
    assert (drain(), len(held_ids())) == (4, 2)
    assert "nobody" not in repr([*Job.objects.values("limit_key"), *LimitKey.objects.values()])


def test_only_jobs_that_must_wait_are_held_as_they_are_enqueued():
    later = one_at_a_time.using(run_after=timedelta(hours=1)).enqueue("later")
    first, second = enqueue_many(one_at_a_time.prepare(name) for name in "ab")
    third = one_at_a_time.enqueue("c", fails=True)
    one_at_a_time.enqueue("d")
    assert held_ids() == [second, third, third + 1]
    assert monitor.list_queues()[0].unserved
    assert (get_hold(third).next_up, get_hold(third).held_ahead) == ([first], 1)
    assert get_hold(later) is None
    drain()
    assert ran == ["a", "b", "c", "d", "c"]


@pytest.mark.django_db(transaction=True)
def test_the_index_and_plain_sql_agree_on_the_phases(configure):
    enqueue_many(hourly.prepare() for _ in range(5))
    Job.objects.update(retrying=True)
    maintenance.catch_up()
    expected = [("held", 3), ("retrying", 2)]
    for uses_index in (True, False):
        configure(FACET_INDEX=uses_index)
        assert [(f.value, f.count) for f in monitor.get_field_facet("phase")] == expected


def test_actions_on_a_held_job():
    first, second, third = enqueue_many(one_at_a_time.prepare(name) for name in "abc")
    assert operations.run_now([second]).problems == {
        "The job is already due, and waits for a limit or an earlier job.": 1
    }
    assert operations.run_now(HELD).moved == 0
    prepared = operations.prepare_action("cancel", JobQuery(state="scheduled"), actor="ann")
    operations.cancel([first])
    operations.pause_queue("default")
    drain()  # They now wait for the pause, which must not count as a change.
    assert held_ids() == []
    operations.confirm_action(prepared.id, actor="ann")
    assert operations.advance_action(prepared.id, 60).moved == 2
    assert all(job.due_at == job.enqueued_at for job in Job.objects.all())

    operations.resume_queue("default")
    operations.requeue([first, second, third])
    assert (drain(), ran) == (3, ["a", "b", "c"])


def test_a_requeued_backlog_is_held():
    ids = enqueue_many(hourly.prepare() for _ in range(300))
    operations.cancel(ids)
    operations.requeue(ids)
    assert drain() == 2
    assert held_ids() == ids[2:]


def test_a_job_in_a_paused_queue_keeps_none_of_its_key_waiting():
    one_at_a_time.using(queue="paused").enqueue("stuck")
    one_at_a_time.enqueue("behind")
    operations.pause_queue("paused")
    assert (drain(), ran) == (1, ["behind"])


def test_a_job_that_only_lacks_a_worker_is_not_shown_as_held():
    one_at_a_time.enqueue("first")
    one_at_a_time.using(queue="forgotten").enqueue("second")
    assert drain(["default"]) == 1
    assert [queue.name for queue in monitor.list_queues() if queue.unserved] == ["forgotten"]


def test_a_new_limit_applies_to_the_jobs_that_already_wait():
    enqueue_many(replace(hourly.prepare(n), limited=None) for n in range(5))
    assert (drain(), len(held_ids())) == (2, 3)


@pytest.mark.parametrize(
    ("limit", "runs"),
    [({}, 6), ({"rate": "3/h", "per_argument": "account"}, 3), ({"rate": "4/h"}, 4)],
)
def test_held_jobs_follow_a_changed_or_removed_limit(redeclare, limit, runs):
    enqueue_many(hourly.prepare(n) for n in range(6))
    redeclare(**limit)
    assert drain() == runs
    assert [note for _, note in ran] == [*range(runs)]


def test_a_removed_limit_frees_jobs_behind_one_that_has_no_worker(redeclare):
    for n, queue in enumerate(["default", "default", "other", "default"]):
        hourly.using(queue=queue).enqueue(n)
    redeclare()
    assert (drain(["default"]), held_ids()) == (3, [])


def test_a_type_that_leaves_a_shared_limit_is_freed_alone(redeclare, monkeypatch):
    shared = {"rate": "1/h", "name": "api"}
    redeclare(**shared)
    stays = replace(one_at_a_time.handler, limit=Limit(**shared))
    monkeypatch.setitem(registry._handlers, "l.one", stays)
    for job_type, handler in ((one_at_a_time, stays), (hourly, registry.declared("l.hourly"))):
        monkeypatch.setattr(job_type, "handler", handler)
    _, second, *_ = enqueue_many(each.prepare("x") for each in [one_at_a_time] * 2 + [hourly] * 2)
    assert drain() == 1
    redeclare()
    assert (drain(), held_ids()) == (2, [second])


def test_a_limit_that_another_live_worker_declares_keeps_its_jobs(redeclare):
    enqueue_many(hourly.prepare(n) for n in range(6))
    make_worker([], expires_in=60)
    Worker.objects.update(status={"limited_types": ["l.hourly"]})
    redeclare()
    assert (drain(), len(held_ids())) == (2, 4)


def test_a_key_is_forgotten_once_it_says_nothing(clock):
    enqueue_many([hourly.prepare(), one_at_a_time.prepare("a")])
    drain()
    for hours, left in ((0, 1), (2, 0)):
        clock.shift(timedelta(hours=hours))
        freeing.forget_unused_keys()
        assert LimitKey.objects.count() == left


@pytest.mark.database_independent
@examples(100)
@given(st.integers(1, 30), st.lists(st.tuples(st.floats(0, 0.4), st.integers(1, 9)), max_size=80))
def test_no_span_of_a_rates_period_holds_too_many_starts(most, steps):
    rate, stored, started, now = Rate(most, "second"), [], [], 1_900_000_000.0
    for pause, wanted in steps:
        now += pause
        count = min(wanted, rate.room(stored, now))
        assert count >= min(wanted, most - sum(at + 1.011 > now for at in started))
        stored = rate.with_more(stored, now, count) if count else stored
        started += [now] * count
        assert sum(at + 1 > now for at in started) <= most
        assert len(stored) <= 101


def test_tags_change_nothing_about_what_runs(clock):
    """Each run has the same jobs. One has no tags, and the others have them shuffled meanwhile."""

    def run(random):
        def retag():
            for id in Job.objects.values_list("id", flat=True) if random else ():
                Tag.objects.filter(job=id).delete()
                for key in random.sample(["schedule", "account", "tenant", None], 2):
                    Tag.objects.create(job_id=id, key=key, value=random.choice(["nightly", "a"]))

        ran.clear()
        start = monitor.count_jobs()
        for n in range(8):
            tags = JobTags.EMPTY.with_tag("account", random.choice("ab")) if random else None
            hourly.using(tags=tags, unique=n % 6).enqueue(n, "ab"[n % 2])
            retag()
            operations.run_schedule("nightly")
            if n % 3 == 2:
                drain()
        for _ in range(3):
            retag()
            clock.shift(timedelta(hours=1))
            drain()
        clock.shift(timedelta(hours=1))
        return list(ran), monitor.count_jobs() - start

    schedule("nightly", "@daily", one_at_a_time, args=["tick"])
    untagged = run(None)
    assert untagged[0].count("tick") == 3
    assert [run(Random(seed)) for seed in range(2)] == [untagged] * 2


@pytest.mark.database_independent
def test_no_statement_of_the_limits_reads_a_tag():
    texts = [text for each in vars(statements).values() if type(each) is Statement for text in each]
    tables = re.findall(r"(?:FROM|JOIN|INTO|UPDATE) backwave_(\w+)", " ".join(texts))
    assert set(tables) == {"job", "limitkey", "pause", "queue"}


@pytest.mark.database_independent
class TestDeclaring:
    def test_a_rate_as_people_write_it(self):
        written = ("100/m", " 100 / M ", "100/min", "100/minute")
        assert {Limit(rate=text).description for text in written} == {"100 starts a minute"}
        assert serial.handler.limit.description == "1 at once, for each account"

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({}, "needs running, rate or both"),
            ({"running": 0}, "whole number from 1"),
            ({"running": True}, "whole number from 1"),
            *(({"rate": bad}, '"10/s"') for bad in (10, "10", "0/s", "0.5/s", "1/d", "1/ms")),
            ({"running": 1, "name": ""}, "name"),
        ],
    )
    def test_a_bad_limit_is_named(self, options, message):
        with pytest.raises(ValueError, match=message):
            Limit(**options)

    def test_the_argument_must_be_a_parameter(self):
        with pytest.raises(TypeError, match=r"no parameter of that name\. It has: account_id"):
            job("l.bad", limit=Limit(running=1, per_argument="account"))(lambda account_id: 0)

    def test_types_that_share_a_limit_must_agree(self):
        with pytest.raises(ImproperlyConfigured, match=r"shared-a' and 'l\.bad' share a limit"):
            job("l.bad", limit=Limit(running=2, name="partner"))(lambda: 0)
