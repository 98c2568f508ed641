import math
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from asgiref.sync import async_to_sync
from hypothesis import given
from hypothesis import strategies as st

from jobs import JobQuery, JobState, JobTag, JobTagPredicate, monitor
from jobs.models import Job, Tag
from jobs.monitor.significance import Stratum, strength
from tests.sample.support import reseed

pytestmark = pytest.mark.django_db

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
EU, US = JobTag.keyed("region", "eu"), JobTag.keyed("region", "us")
TENANT = JobTag.keyed("tenant", "42")
SEEDED_JOBS = 2000


def add(count, state, *tags, wire_name="mail", days=0):
    time = NOON + timedelta(days=days)
    columns = {
        "wire_name": wire_name,
        "queue": "default",
        "state": state,
        "error_type": "TimeoutError" if state == "dead_lettered" else None,
        "max_attempts": 1,
        "budget": 0,
        "_payload": "",
    } | dict.fromkeys(("enqueued_at", "due_at", "finished_at"), time)
    jobs = Job.objects.bulk_create(Job(**columns) for _ in range(count))
    Tag.objects.bulk_create(Tag(job=job, key=t.key, value=t.value) for job in jobs for t in tags)


def dead(count, *tags, **options):
    add(count, "dead_lettered", *tags, **options)


def succeeded(count, *tags, **options):
    add(count, "succeeded", *tags, **options)


def named(query=None):
    return [suspect.tag for suspect in monitor.get_suspects(query)]


def test_a_suspect_says_how_common_it_is_on_each_side():
    dead(47, EU), dead(3, US), succeeded(21, EU), succeeded(79, US)

    [suspect] = monitor.get_suspects()

    assert (suspect.tag, suspect.count, suspect.only_on_failures) == (EU, 47, False)
    assert (suspect.share, suspect.baseline) == pytest.approx((0.94, 0.21))
    assert async_to_sync(monitor.aget_suspects)() == [suspect]
    assert monitor.get_suspects(limit=0) == []
    assert named(JobQuery(state=JobState.SUCCEEDED)) == []


def test_neither_a_tag_on_two_jobs_nor_one_on_nearly_every_job_is_named():
    common = JobTag.label("billing")
    dead(2, TENANT, common), dead(98, common), succeeded(950, common), succeeded(50)

    assert named() == []


def test_a_few_dead_letters_are_enough_when_they_all_share_a_rare_tag():
    dead(5, TENANT), succeeded(1, TENANT), succeeded(200)

    assert named() == [TENANT]


def test_an_excess_that_chance_explains_is_not_named():
    dead(6, EU), dead(4, US), succeeded(30, EU), succeeded(70, US)

    assert named() == []


def test_a_tag_that_is_only_common_on_a_fragile_type_is_not_named():
    dead(90, EU, wire_name="video"), dead(10, US, wire_name="video")
    succeeded(90, EU, wire_name="video"), succeeded(10, US, wire_name="video")
    dead(1, EU), dead(9, US), succeeded(100, EU), succeeded(900, US)

    assert named() == []


def test_a_cause_is_found_although_a_sturdy_type_has_it_everywhere():
    dead(45, EU, wire_name="video"), dead(5, US, wire_name="video")
    succeeded(20, EU, wire_name="video"), succeeded(80, US, wire_name="video")
    dead(1, EU), succeeded(1500, EU)

    assert named() == [EU]


def test_a_tag_that_every_job_of_the_period_has_is_not_named():
    succeeded(600, US, days=-20), succeeded(600, EU), dead(40, EU)

    assert named() == []


def test_a_burst_with_no_jobs_beside_it_is_compared_with_a_longer_period():
    succeeded(20, EU, days=-3), succeeded(80, US, days=-3), dead(40, EU)

    assert named(JobQuery(finished_since=NOON)) == [EU]


def test_the_narrower_of_two_related_tags_leads_and_the_filter_is_never_named():
    dead(40, EU, TENANT), succeeded(5, EU, TENANT), succeeded(60, EU), succeeded(200, US)

    def within(predicate):
        return named(JobQuery(tag_predicates=[predicate]))

    assert named() == within(JobTagPredicate.has_key("region")) == [TENANT, EU]
    assert within(JobTagPredicate.has_tag(EU)) == [TENANT]
    assert within(JobTagPredicate.has_tag(TENANT)) == []


def test_tags_that_only_record_an_outcome_do_not_lead():
    failed, step = JobTag.label("rolled-back"), JobTag.keyed("failed-step", "charge")
    dead(30, failed, step, TENANT), dead(10, failed, step)
    succeeded(200, JobTag.label("processed"), JobTag.keyed("tenant", "7"))

    found = [(suspect.tag, suspect.only_on_failures) for suspect in monitor.get_suspects()]

    assert found == [(TENANT, False), (failed, True), (step, True)]


def test_nothing_is_named_without_jobs_to_compare():
    assert named() == []
    dead(40, EU)
    assert named() == []
    succeeded(100, US, wire_name="video")
    assert named() == []


def exact_p_value(strata):
    """The chance of at least this many tagged dead letters, with every table's margins fixed."""
    chances = {0: Fraction(1)}
    for s in strata:
        combined = {}
        for tagged in range(min(s.cases, s.tagged) + 1):
            ways = math.comb(s.tagged, tagged) * math.comb(s.jobs - s.tagged, s.cases - tagged)
            for before, chance in chances.items():
                step = chance * Fraction(ways, math.comb(s.jobs, s.cases))
                combined[before + tagged] = combined.get(before + tagged, 0) + step
        chances = combined
    seen = sum(s.cases_tagged for s in strata)
    return sum(chance for tagged, chance in chances.items() if tagged >= seen)


@st.composite
def tables(draw):
    dead, succeeded = draw(st.integers(1, 15)), draw(st.integers(1, 300))
    return Stratum(dead, succeeded, draw(st.integers(0, dead)), draw(st.integers(0, succeeded)))


@pytest.mark.database_independent
@given(st.lists(tables(), min_size=1, max_size=3))
def test_the_evidence_never_claims_more_than_the_exact_test(strata):
    assert math.exp(-strength(strata)) >= exact_p_value(strata) * (1 - 1e-9)


def test_the_planted_tag_is_the_only_suspect_of_its_failure_group(transactional_db):
    incident = reseed(SEEDED_JOBS, 0)

    assert named(JobQuery(error_type=incident.error_type)) == named() == [incident.tag]


@pytest.mark.release
def test_the_planted_tag_ranks_first_over_twenty_seeds(transactional_db):
    planted, overall, within_group = set(), 0, 0
    for seed in range(20):
        incident = reseed(SEEDED_JOBS, seed)
        group = JobQuery(wire_name=incident.wire_name, error_type=incident.error_type)
        planted.add(incident.tag)
        overall += named()[:1] == [incident.tag]
        within_group += named(group)[:1] == [incident.tag]

    assert len(planted) == 20
    assert overall >= 19
    assert within_group >= 19


@pytest.mark.release
def test_twenty_seeds_without_an_incident_name_at_most_one_suspect(transactional_db):
    alarms = 0
    for seed in range(20):
        reseed(SEEDED_JOBS, seed, incident=False)
        assert monitor.count_jobs(JobQuery(state=JobState.DEAD_LETTERED)) > 10
        alarms += bool(named())

    assert alarms <= 1
