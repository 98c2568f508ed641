from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync

from backwave_dash.sample.seeding import seed_jobs
from jobs import JobQuery, JobState, JobTag, JobTagPredicate, monitor, operations
from jobs.index.reader import current_reader
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def at(hours):
    return NOON + timedelta(hours=hours)


def die(wire_name="mail", error_type="TimeoutError", hours=0, **options):
    make_job(
        "dead_lettered",
        wire_name=wire_name,
        error_type=error_type,
        finished_at=at(hours),
        **options,
    )


def names(found):
    return [(group.wire_name, group.error_type, group.count) for group in found.groups]


def top_tags(query=None, **options):
    [group] = monitor.get_failure_groups(query, **options).groups
    return [(found.tag.key, found.tag.value, found.count) for found in group.top_tags]


@pytest.fixture
def three_groups():
    for hours in (0, 1, 2.5):
        die(hours=hours, tags={"tenant": "42"})
    die(error_type="KeyError", hours=1)
    die("video", hours=4, tags={"tenant": "42"})
    make_job("succeeded", wire_name="mail")
    make_job("scheduled", wire_name="mail", error_type="TimeoutError", retrying=True)


def test_groups_are_largest_first_then_by_name(three_groups):
    found = monitor.get_failure_groups()

    assert names(found) == [
        ("mail", "TimeoutError", 3),
        ("mail", "KeyError", 1),
        ("video", "TimeoutError", 1),
    ]
    assert (found.total, found.more) == (5, 0)
    assert (found.groups[0].first_at, found.groups[0].last_at) == (at(0), at(2.5))
    assert async_to_sync(monitor.aget_failure_groups)() == found


def test_the_newest_group_leads_however_small(three_groups):
    found = monitor.get_failure_groups(newest=True, limit=2)

    assert names(found) == [("video", "TimeoutError", 1), ("mail", "TimeoutError", 3)]
    assert (found.total, found.more) == (5, 1)


def test_a_trend_counts_half_open_periods(three_groups):
    found = monitor.get_failure_groups(edges=[at(0), at(1), at(3), at(4)])

    assert [group.trend for group in found.groups] == [[1, 2, 0], [0, 1, 0], [0, 0, 0]]


def test_groups_follow_the_filter(three_groups):
    tenant = JobTagPredicate.has_key_value("tenant", "42")
    query = JobQuery(tag_predicates=[tenant], finished_since=at(1), finished_until=at(4))

    assert names(monitor.get_failure_groups(query)) == [("mail", "TimeoutError", 2)]


def test_a_filter_on_another_state_has_no_groups(three_groups):
    found = monitor.get_failure_groups(JobQuery(state=JobState.SCHEDULED))

    assert (found.total, found.groups, found.more) == (0, [], 0)


def test_top_tags_give_each_key_a_place_and_leave_out_what_tells_nothing():
    for n in range(8):
        tags = {"region": "eu" if n < 5 else "us", "tenant": str(max(n, 1)), "order": f"A-{n}"}
        die(labels=["billing", *["priority"] * (n < 4)], tags=tags)
    eu = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("region", "eu")])

    assert top_tags(top_tags=2) == [("region", "eu", 5), ("tenant", "1", 2)]
    assert top_tags(top_tags=9) == [
        ("region", "eu", 5),
        (None, "priority", 4),
        ("region", "us", 3),
        ("tenant", "1", 2),
    ]
    assert top_tags(eu) == [(None, "priority", 4), ("tenant", "1", 2)]
    assert top_tags(top_tags=0) == []


def test_a_lone_dead_letter_shows_its_tenant():
    die(labels=["billing"], tags={"tenant": "42"})

    assert top_tags() == [("tenant", "42", 1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": -1}, "limit must be"),
        ({"top_tags": "3"}, "top_tags must be"),
        ({"edges": [at(1), at(0)]}, "edges must rise"),
        ({"edges": [NOON.replace(tzinfo=None)]}, "no time zone"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        monitor.get_failure_groups(**options)


def test_every_number_is_the_count_of_the_jobs_that_it_stands_for(transactional_db):
    incident = seed_jobs(2000)

    found = monitor.get_failure_groups(limit=100)

    assert found.total == sum(group.count for group in found.groups)
    assert names(found)[0] == (incident.wire_name, incident.error_type, len(incident.job_ids))
    assert found.groups[0].top_tags[0].tag == incident.tag == JobTag.keyed("region", "eu")
    for group in found.groups:
        query = JobQuery(
            state=JobState.DEAD_LETTERED, wire_name=group.wire_name, error_type=group.error_type
        )
        jobs = monitor.list_jobs(query, limit=1000)
        times = [job.finished_at for job in jobs]
        assert (group.count, group.first_at, group.last_at) == (len(jobs), min(times), max(times))
        for top in group.top_tags:
            assert top.count == sum(top.tag in job.tags for job in jobs)


def test_the_index_changes_no_answer(transactional_db, configure, monkeypatch):
    monkeypatch.setattr("jobs.monitor.selection.bitmap_groups.VALUES_PER_SKIP", 2)
    incident = seed_jobs(5000)
    # Changes that are still in the index's log.
    operations.requeue(incident.job_ids[:5], actor="test")
    for microsecond in (7, 3, 9, 1, 8, 2, 5, 6):
        die(hours=microsecond / 3.6e9, tags=[("tenant", "42"), ("tenant", str(microsecond % 3))])
    now = monitor.now()
    edges = [now - timedelta(days=days) for days in (40, 20, 3, 0.1, 0)]
    queries = [
        JobQuery(),
        JobQuery(error_type=incident.error_type),
        JobQuery(queue="default", finished_since=edges[1]),
        JobQuery(tag_predicates=[JobTagPredicate.has_key_value("region", "eu")]),
        JobQuery(tag_predicates=[JobTagPredicate.has_key("order")]),
    ]

    def answers(indexed):
        configure(FACET_INDEX=indexed)
        with monitor.snapshot():
            assert bool(current_reader()) == indexed
            return [
                (
                    monitor.get_failure_groups(query, edges=edges, limit=100),
                    monitor.get_failure_groups(query, limit=3, top_tags=12, newest=True),
                    monitor.get_suspects(query),
                )
                for query in queries
            ]

    from_index = answers(indexed=True)

    assert from_index == answers(indexed=False)
    assert from_index[1][2][0].tag == incident.tag
