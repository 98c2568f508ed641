from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from asgiref.sync import async_to_sync

from backwave_dash.sample.seeding import seed_jobs
from jobs import JobQuery, JobState, JobTag, JobTagPredicate, monitor, operations
from jobs.index.reader import current_reader
from tests.monitor.support import all_top_tags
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


def names(failures):
    return [(each.wire_name, each.error_type, each.dead_letters) for each in failures]


def top_tags(query=None, limit=3):
    [tags] = all_top_tags(query, limit).values()
    return [(found.tag.key, found.tag.value, found.count) for found in tags]


@pytest.fixture
def three_failures():
    for hours in (0, 1, 2.5):
        die(hours=hours, tags={"tenant": "42"})
    die(error_type="KeyError", hours=1)
    die("video", hours=4, tags={"tenant": "42"})
    make_job("succeeded", wire_name="mail")
    make_job("scheduled", wire_name="mail", error_type="TimeoutError", retrying=True)


def test_failures_are_largest_first_then_by_fingerprint(three_failures):
    largest, *tied = found = monitor.list_failures()

    assert names([largest]) == [("mail", "TimeoutError", 3)]
    assert sorted(names(tied)) == [("mail", "KeyError", 1), ("video", "TimeoutError", 1)]
    assert tied[0].fingerprint < tied[1].fingerprint
    assert monitor.list_failures(limit=2) == found[:2]
    assert async_to_sync(monitor.alist_failures)() == found


def test_a_history_counts_half_open_periods(three_failures):
    query = JobQuery(wire_name="mail", error_type="TimeoutError")

    found = monitor.get_failure_history([at(0), at(1), at(3), at(4)], query)

    assert [period.dead_lettered for period in found] == [1, 2, 0]


def test_failures_follow_the_filter(three_failures):
    tenant = JobTagPredicate.has_key_value("tenant", "42")
    query = JobQuery(tag_predicates=[tenant], finished_since=at(1), finished_until=at(4))

    assert names(monitor.list_failures(query)) == [("mail", "TimeoutError", 2)]


def test_a_filter_on_another_state_has_no_failures(three_failures):
    assert monitor.list_failures(JobQuery(state=JobState.SCHEDULED)) == []


def test_top_tags_give_each_key_a_place_and_leave_out_what_tells_nothing():
    for n in range(8):
        tags = {"region": "eu" if n < 5 else "us", "tenant": str(max(n, 1)), "order": f"A-{n}"}
        die(labels=["billing", *["priority"] * (n < 4)], tags=tags)
    eu = JobQuery(tag_predicates=[JobTagPredicate.has_key_value("region", "eu")])

    assert top_tags(limit=2) == [("region", "eu", 5), ("tenant", "1", 2)]
    assert top_tags(limit=9) == [
        ("region", "eu", 5),
        (None, "priority", 4),
        ("region", "us", 3),
        ("tenant", "1", 2),
    ]
    assert top_tags(eu) == [(None, "priority", 4), ("tenant", "1", 2)]
    assert top_tags(limit=0) == []


def test_a_lone_dead_letter_shows_its_tenant():
    die(labels=["billing"], tags={"tenant": "42"})

    assert top_tags() == [("tenant", "42", 1)]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: monitor.list_failures(limit=-1), "limit must be"),
        (lambda: monitor.get_failure_history([at(1), at(0)]), "edges must rise"),
        (lambda: monitor.get_failure_history([NOON.replace(tzinfo=None)]), "no time zone"),
    ],
)
def test_bad_arguments_are_named(read, message):
    with pytest.raises(ValueError, match=message):
        read()


def test_every_number_is_the_count_of_the_jobs_that_it_stands_for(transactional_db):
    incident = seed_jobs(2000)

    found, tags = monitor.list_failures(limit=100), all_top_tags()

    dead = JobQuery(state=JobState.DEAD_LETTERED)
    assert monitor.count_jobs(dead) == sum(failure.dead_letters for failure in found)
    assert names(found)[0] == (incident.wire_name, incident.error_type, len(incident.job_ids))
    assert tags[found[0].fingerprint][0].tag == incident.tag == JobTag.keyed("region", "eu")
    for failure in found:
        query = replace(dead, fingerprint=failure.fingerprint)
        jobs = monitor.list_jobs(query, limit=1000)
        times = [job.finished_at for job in jobs]
        assert failure.dead_letters == len(jobs)
        assert monitor.get_time_span("finished", query) == (min(times), max(times))
        for top in tags[failure.fingerprint]:
            assert top.count == sum(top.tag in job.tags for job in jobs)


def test_the_index_changes_no_answer(transactional_db, configure):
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
                    monitor.list_failures(query, limit=100),
                    monitor.get_failure_history(edges, query),
                    monitor.get_time_span("finished", query),
                    all_top_tags(query),
                    all_top_tags(query, limit=12),
                    monitor.get_suspects(query),
                )
                for query in queries
            ]

    from_index = answers(indexed=True)

    assert from_index == answers(indexed=False)
    assert from_index[1][-1][0].tag == incident.tag
