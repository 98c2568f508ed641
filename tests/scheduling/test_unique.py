import enum
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from random import Random
from uuid import UUID

import pytest
from django.db import connection, connections, transaction

from jobs import JobQuery, JobState, JobTags, enqueue_many, monitor, operations
from jobs.models import Job, UniqueKey
from jobs.operations.rules import KEY_TAKEN
from jobs.store.prune import prune
from jobs.testing import capture, drain
from tests.handlers.worker import echo, mark, permanent
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db

DAY = timedelta(days=1)
KEY = UUID(int=7)


class Seven(enum.IntEnum):
    SEVEN = 7


def prune_all():
    list(prune({JobState.SUCCEEDED: timedelta(0)}))


def dead_letter(key):
    id = permanent.using(unique=key).enqueue()
    drain()
    return id


def test_a_duplicate_stores_nothing_until_the_first_job_has_finished():
    first = echo.using(unique="a").enqueue(1)
    again = echo.using(unique="a", queue="other", tags=JobTags.of_labels(["second"]))
    assert again.enqueue(2) == first
    assert [(job.id, len(job.tags)) for job in monitor.list_jobs()] == [(first, 1)]
    drain()
    assert monitor.get_sensitive_data(first).output == 1
    assert again.enqueue(2) > first


def test_keys_are_compared_as_text_within_one_type():
    same = [(7, "7"), (Seven.SEVEN, 7), (KEY, str(KEY)), ("\0\ud800", "\0\ud800")]
    for one, other in same:
        assert echo.using(unique=one).enqueue() == echo.using(unique=other).enqueue()
    others = [echo.using(unique=key).enqueue() for key in ("07", "a", "A", 0)]
    assert len({*others, mark.using(unique="a").enqueue("")}) == 5


def test_a_list_gets_an_id_for_each_job_and_stores_each_key_once():
    known = echo.using(unique="old").enqueue()
    keys = ["b", "old", None, "a", "b", None]
    ids = enqueue_many(echo.using(unique=key).prepare(n) for n, key in enumerate(keys))
    assert (ids[1], ids[4]) == (known, ids[0])
    assert known < ids[0] < ids[2] < ids[3] < ids[5]
    assert monitor.count_jobs() == 5
    assert monitor.get_sensitive_data(ids[0]).payload["args"] == [0]


def test_the_window_outlasts_the_job_and_its_pruning(clock):
    once = echo.using(unique="a", unique_for=DAY)
    first = once.enqueue()
    drain()
    clock.shift(DAY / 2)
    prune_all()
    assert (once.enqueue(), monitor.count_jobs()) == (first, 0)
    clock.shift(DAY / 2)
    assert once.enqueue() > first
    drain()
    clock.shift(2 * DAY)
    prune_all()
    assert not UniqueKey.objects.exists()


def test_the_window_of_either_call_counts(clock):
    plain, daily = (echo.using(unique="a", unique_for=window) for window in (None, DAY))
    first = plain.enqueue()
    drain()
    assert daily.enqueue() == first
    clock.shift(DAY)
    second = daily.enqueue()
    drain()
    assert plain.enqueue() == second != first


def test_a_rollback_frees_the_key():
    with transaction.atomic():
        echo.using(unique="a", unique_for=DAY).enqueue()
        transaction.set_rollback(True)
    assert monitor.get_job(echo.using(unique="a").enqueue())


def test_a_bulk_requeue_skips_the_jobs_whose_key_is_taken():
    older, newer, replaced, free = map(dead_letter, "aabc")
    permanent.using(unique="b").enqueue()
    result = operations.requeue(JobQuery(state=JobState.DEAD_LETTERED))
    assert (result.moved, result.problems) == (2, {KEY_TAKEN: 2})
    assert [job.id for job in monitor.list_jobs(JobQuery(state="dead_lettered"))] == [
        replaced,
        newer,
    ]
    assert [permanent.using(unique=key).enqueue() for key in "ac"] == [older, free]


def test_an_edited_job_takes_its_key_back():
    first, second = dead_letter("a"), dead_letter("a")
    operations.requeue_edited(first, args=["Again."], kwargs={})
    assert permanent.using(unique="a").enqueue() == first
    with pytest.raises(operations.ActionRefused, match=KEY_TAKEN):
        operations.requeue_edited(second, args=[], kwargs={})


def test_the_key_is_stored_nowhere_in_the_clear():
    echo.using(unique="ann@example.com").enqueue()
    assert "example.com" not in repr([*Job.objects.values(), *UniqueKey.objects.values()])


def test_capture_leaves_out_duplicates():
    with capture() as enqueued:
        assert [echo.using(unique=key).enqueue(key) for key in "aba"] == [1, 2, 1]
    assert [each.args for each in enqueued] == [("a",), ("b",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unique": ""}, "cannot be empty"),
        ({"unique": True}, "not bool"),
        ({"unique": 1.0}, "not float"),
        ({"unique_for": DAY}, "needs a key"),
        ({"unique": "a", "unique_for": 60}, "must be a timedelta"),
        ({"unique": "a", "unique_for": -DAY}, "above zero"),
    ],
)
def test_a_bad_key_or_window_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        echo.using(**options)


def on_own_connection(work):
    def call(*arguments):
        try:
            return work(*arguments)
        finally:
            connections.close_all()

    return call


@pytest.mark.django_db(transaction=True)
def test_transactions_that_race_with_lists_in_any_order_agree_on_every_id():
    together = threading.Barrier(4)

    @on_own_connection
    def enqueue(seed):
        found = {}
        for round in range(5):
            keys = Random(seed).sample([f"{round}-{n}" for n in range(30)], 30)
            together.wait()
            with transaction.atomic():
                ids = enqueue_many(echo.using(unique=key).prepare() for key in keys)
                echo.enqueue()
            found |= dict(zip(keys, ids, strict=True))
        return found

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(enqueue, range(4))
    assert others == [first] * 3
    assert monitor.count_jobs() == 5 * (30 + 4)


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("was_used", [False, True])
@pytest.mark.parametrize("commits", [False, True])
def test_a_rival_waits_for_the_first_transaction_and_follows_its_end(was_used, commits):
    enqueue = echo.using(unique="a").enqueue
    if was_used:
        enqueue()
        drain()
    with ThreadPoolExecutor() as pool, transaction.atomic(), connection.cursor() as cursor:
        first, rival = enqueue(), pool.submit(on_own_connection(enqueue))
        waits = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
        wait_for(lambda: cursor.execute(waits).fetchall())
        transaction.set_rollback(not commits)
    assert (rival.result() == first) is commits
    assert [job.id for job in monitor.list_jobs(JobQuery(state="scheduled"))] == [rival.result()]
