"""The index beside real concurrent transactions."""

import random
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connections, transaction

from jobs import JobState, JobTags, TagFacet, monitor, operations
from jobs.index import cache, maintenance
from jobs.models import Job
from jobs.monitor.selection.verify import find_differences
from jobs.store.prune import prune
from jobs.testing import drain
from tests.handlers.monitor import scripted
from tests.monitor.support import Reader, fold, index_answers, log_rows, shrink_index
from tests.support.waiting import wait_for

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    shrink_index(monkeypatch)


def enqueue(tenant, **arguments):
    return scripted.using(tags=JobTags.EMPTY.with_tag("tenant", tenant)).enqueue(**arguments)


@contextmanager
def background(function, *arguments):
    """Runs on a connection of its own. The block's end waits for it, and raises what it raised."""

    def run():
        try:
            return function(*arguments)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        yield future
        future.result()


def elsewhere(function):
    with background(function) as future:
        return future.result()


@contextmanager
def open_transaction(write):
    """Another connection writes before the block, and commits after it."""
    written, commit = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            write()
            written.set()
            commit.wait(120)

    with background(hold):
        try:
            assert written.wait(60)
            yield
        finally:
            commit.set()


def test_concurrent_writes_folds_and_a_killed_fold_end_equal(processes):
    stop = threading.Event()

    def write(seed):
        rng = random.Random(seed)
        for _ in range(15):
            id = enqueue(str(rng.randrange(3)), tags=[[None, "ran"]], fail=rng.random() < 0.3)
            rng.choice([drain, lambda id=id: operations.cancel([id])])()
            if rng.random() < 0.3:
                operations.requeue([id])
            if rng.random() < 0.2:
                list(prune({JobState.SUCCEEDED: timedelta(0)}))

    def fold():
        while not stop.wait(0.02):
            maintenance.advance(wait=False)

    for tenant in "012012":
        enqueue(tenant)
    doomed = processes.start([sys.executable, "-m", "tests.monitor.stalled_fold"])
    wait_for(lambda: "halfway" in doomed.output, "the fold to stop")
    assert find_differences() == []
    with background(fold), background(fold):
        try:
            with background(write, 1) as one, background(write, 2) as other:
                doomed.kill_group()
                while not (one.done() and other.done()):
                    assert find_differences() == []
        finally:
            stop.set()
    maintenance.catch_up()
    assert not log_rows()
    assert find_differences() == []


@pytest.mark.postgres
def test_a_transaction_that_commits_after_later_ones_were_folded():
    def write():
        enqueue("late")
        Job.objects.filter(id=first).update(queue="moved")

    first = enqueue("early")
    with open_transaction(write):
        enqueue("early")
        maintenance.catch_up()
        assert not log_rows()
        assert monitor.get_tag_facet("tenant") == [TagFacet("early", 2)]
    for _ in ("from the log", "from the bitmaps"):
        assert monitor.get_tag_facet("tenant") == [TagFacet("early", 2), TagFacet("late", 1)]
        assert find_differences() == []
        maintenance.catch_up()


@pytest.mark.postgres
def test_a_transaction_that_stays_open_through_a_whole_rebuild():
    with open_transaction(lambda: enqueue("late")):
        enqueue("early")
        maintenance.rebuild()
    assert monitor.get_tag_facet("tenant") == [TagFacet("early", 1), TagFacet("late", 1)]
    assert find_differences() == []


@pytest.mark.postgres
def test_a_second_fold_passes_and_writers_do_not_wait_for_the_first():
    first = enqueue("42")
    with open_transaction(maintenance.advance):
        operations.cancel([first])
        waiting = log_rows()
        assert maintenance.advance(wait=False)
        assert log_rows() == waiting
    assert find_differences() == []


def test_a_snapshot_keeps_its_answer_while_others_fold_and_read():
    def move_on():
        enqueue("7")
        maintenance.catch_up()
        return monitor.count_jobs()

    enqueue("42")
    maintenance.catch_up()
    with monitor.snapshot():
        assert Job.objects.count() == 1
        assert [elsewhere(move_on) for _ in range(3)] == [2, 3, 4]
        assert index_answers()
        assert monitor.get_tag_facet("tenant") == [TagFacet("42", 1)]
    assert monitor.count_jobs() == 4


@pytest.mark.postgres
def test_without_a_snapshot_a_fold_in_the_middle_of_a_read_sends_it_to_sql(monkeypatch):
    def fold_first(*arguments):
        monkeypatch.setattr(cache, "_updated", updated)
        elsewhere(lambda: (enqueue("7"), maintenance.catch_up()))
        return updated(*arguments)

    enqueue("42")
    maintenance.catch_up()
    updated = cache._updated
    monkeypatch.setattr(cache, "_updated", fold_first)
    with transaction.atomic():
        assert not index_answers()
        assert index_answers()
        assert monitor.count_jobs() == 2


def test_a_replaced_version_stays_only_for_a_snapshot_that_began_before(monkeypatch):
    def add_and_count():
        enqueue("a")
        fold()
        return monitor.count_jobs()

    with (reader := Reader()).reading():
        assert add_and_count() == 1
        replaced = weakref.ref(reader.cache.latest.groups["state", ""])
        monkeypatch.setattr(cache, "load_group", None)  # Nothing may be loaded afresh.
        with monitor.snapshot():
            assert Job.objects.count() == 1
            assert [elsewhere(add_and_count), elsewhere(add_and_count)] == [2, 3]
            latest = reader.cache.latest
            assert monitor.count_jobs() == 1
            assert reader.cache.latest is latest
        assert replaced() is None
        assert monitor.count_jobs() == 3
