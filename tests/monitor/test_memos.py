"""Counts are kept between reads, and only for as long as their jobs are unchanged."""

from datetime import timedelta

import pytest
from pyroaring import BitMap64

from jobs import JobQuery, JobState, JobTagPredicate, monitor
from jobs.index import memos, settled
from jobs.models import Job, Tag
from jobs.monitor.selection.bitmap_groups import BitmapFailureCounts
from tests.monitor.model import NOON
from tests.monitor.support import fold, plain_sql, shrink_index
from tests.support.rows import make_job

EDGES = [NOON + timedelta(hours=hours) for hours in range(3)]
DEAD = JobQuery(state=JobState.DEAD_LETTERED)
TENANT = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("tenant", "42")])


@pytest.fixture
def ids(transactional_db):
    made = [
        make_job(state, wire_name=name, finished_at=NOON, tags={"tenant": tenant, "region": "eu"})
        for state, tenant in (("dead_lettered", "42"), ("succeeded", "7"))
        for name in ("report", "mail")
        for _ in range(8)
    ]
    fold()
    return made


def answers():
    return [
        monitor.get_failure_groups(edges=EDGES),
        monitor.get_suspects(),
        monitor.get_sidebar(DEAD),
        monitor.get_time_span("finished", DEAD),
    ]


def assert_exact(read=answers):
    with plain_sql():
        right = read()
    assert read() == right
    return right


CHANGES = {
    "a tag": lambda ids: Tag.objects.filter(job_id=ids[1], key="tenant").update(value="7"),
    "a tag removed": lambda ids: Tag.objects.filter(job_id=ids[1], key="region").delete(),
    "a time": lambda ids: Job.objects.filter(id=ids[1]).update(finished_at=EDGES[1]),
    "an error": lambda ids: Job.objects.filter(id=ids[1]).update(error_type="KeyError"),
    "a comparable job": lambda ids: Tag.objects.filter(job_id=ids[20], value="7").update(
        value="42"
    ),
    "one more": lambda ids: make_job("dead_lettered", tags={"tenant": "42"}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("read_while_logged", [False, True])
def test_any_change_of_a_counted_job_shows(ids, change, read_while_logged):
    before = assert_exact()
    CHANGES[change](ids)
    if read_while_logged:
        assert assert_exact() != before
    fold()
    make_job()
    fold()
    assert assert_exact() != before


def test_other_arguments_about_the_same_jobs_get_their_own_answer(ids):
    for query, edges, top_tags in [(None, EDGES, 3), (TENANT, EDGES, 3), (None, EDGES[1:], 1)]:
        assert_exact(lambda: monitor.get_failure_groups(query, edges=edges, top_tags=top_tags))  # noqa: B023


def test_a_caller_may_change_what_it_got(ids):
    group = monitor.get_failure_groups(edges=EDGES).groups[0]
    group.trend.clear()
    group.top_tags.clear()
    assert_exact()


def test_only_a_group_that_changed_is_counted_again(ids, monkeypatch):
    def record(self, group, *arguments):
        counted.add(group[0])
        return top_values(self, group, *arguments)

    answers()
    counted, top_values = set(), BitmapFailureCounts.top_values
    monkeypatch.setattr(BitmapFailureCounts, "top_values", record)
    make_job("succeeded", tags={"tenant": "42"})
    make_job("dead_lettered", wire_name="mail", tags={"tenant": "42"})
    fold()
    assert_exact()
    assert counted == {"mail"}


def test_sets_of_one_size_and_range_do_not_share_a_memo():
    kept = memos.Memos()
    assert kept.of(BitMap64([1, 2, 9])) is not kept.of(BitMap64([1, 3, 9]))


@pytest.mark.parametrize("limit", ["MAX_SETS", "MAX_IDS"])
def test_the_set_that_was_used_longest_ago_is_dropped(monkeypatch, limit):
    monkeypatch.setattr(memos, limit, 2)
    kept = memos.Memos()
    first, second, _, _ = (kept.of(BitMap64([id])) for id in (1, 2, 1, 3))
    assert kept.of(BitMap64([1])) is first
    assert kept.of(BitMap64([2])) is not second


def test_older_jobs_are_ranked_again_only_after_one_of_them_changes(monkeypatch, transactional_db):
    shrink_index(monkeypatch)
    for id in range(1, 31):
        make_job("succeeded", id=id, run_ms=id, wait_ms=5, worker_ms=id)
    fold()
    counted, count = [], settled.SettledDurations._count_below
    monkeypatch.setattr(
        settled.SettledDurations, "_count_below", lambda *given: counted.append(1) or count(*given)
    )
    assert assert_exact(monitor.get_timings).run.p50 == 15
    assert counted
    counted.clear()
    Job.objects.filter(id=29).update(run_ms=28)
    fold()
    assert assert_exact(monitor.get_timings).run.p50 == 15
    assert not counted
    Job.objects.filter(id=2).update(run_ms=100, worker_ms=100)
    fold()
    timings = assert_exact(monitor.get_timings)
    assert (timings.run.p50, timings.run.max, timings.worker_ms) == (16, 100, 563)
