"""Suspects for slowness, and changes between releases or periods."""

import math
from dataclasses import replace
from datetime import timedelta
from fractions import Fraction

import pytest
from django.utils import timezone

from backwave_dash.sample.releases import LATEST, PREVIOUS, slowdown_for
from jobs import JobQuery, JobState, JobTag, db, monitor
from jobs.index import maintenance
from jobs.models import Attempt, Job, Tag
from jobs.monitor.significance import rank_interval
from jobs.monitor.timings.comparison import Side, compare
from tests.monitor.support import plain_sql
from tests.sample.support import reseed
from tests.timings import model

pytestmark = pytest.mark.django_db

TYPES, TENANTS = ("wire_name", ""), ("tag", "tenant")
BIG, SMALL = JobTag.keyed("tenant", "big"), JobTag.keyed("tenant", "small")
# The demo's size. On a weekday, a third of the last day comes before the slow release, and half as
# many jobs are then too few to tell.
SEEDED_JOBS = 20_000


def add(times, *tags, wire_name="mail", release="v1", failed_in=None):
    now = timezone.now()
    columns = {"queue": "q", "state": "succeeded", "max_attempts": 1, "budget": 1, "wait_ms": 0}
    columns |= dict.fromkeys(("enqueued_at", "due_at", "finished_at"), now)
    jobs = Job.objects.bulk_create(
        Job(**columns, wire_name=wire_name, release=release, run_ms=ms, worker_ms=ms)
        for ms in times
    )
    Tag.objects.bulk_create(Tag(job=job, key=t.key, value=t.value) for job in jobs for t in tags)
    times = dict.fromkeys(("due_at", "started_at", "failed_at"), now)
    Attempt.objects.bulk_create(
        Attempt(job=job, number=number, release=failed_in, fingerprint="0" * 16, **times)
        for job in jobs
        for number in range(5 if failed_in else 0)
    )


def both_ways(read):
    maintenance.catch_up()
    for table in ("backwave_job", "backwave_tag", "backwave_attempt"):
        db.analyze(table)
    found = read()
    with plain_sql():
        assert read() == found
    return found


def changes(group=TYPES, old="v1", new="v2", query=JobQuery()):  # noqa: B008
    sides = (Side.of(replace(query, release=name)) for name in (old, new))
    return compare(group, *sides)


def changed(*arguments):
    return [each.value for each in changes(*arguments) if each.size > 1]


def test_a_suspect_names_its_type_and_where_the_slowest_begin():
    add(range(100, 1000), SMALL), add(range(5000, 5060), BIG), add(range(4000, 4040), SMALL)
    add(range(300), BIG, wire_name="quick"), add(range(300), SMALL, wire_name="quick")

    [suspect] = both_ways(monitor.get_slow_suspects)

    assert (suspect.tag, suspect.wire_name, suspect.min_run_ms) == (BIG, "mail", 1000)
    assert (suspect.count, suspect.share, suspect.baseline) == (60, 0.6, 0)
    assert monitor.get_slow_suspects(limit=0) == []
    assert monitor.get_slow_suspects(JobQuery(wire_name="quick")) == []
    assert monitor.get_slow_suspects(JobQuery(wire_name="none")) == []


def test_a_tenant_that_only_uses_a_slow_type_is_no_suspect():
    add(range(9000, 9200), BIG, wire_name="export"), add(range(9000, 9200, 10), wire_name="export")
    add(range(1000), SMALL)
    assert both_ways(monitor.get_slow_suspects) == []


def test_a_tag_that_is_slow_in_many_small_types_is_found_in_all_together():
    for number in range(12):
        base = 100 * number
        add(range(base, base + 5), wire_name=str(number))
        add(range(base + 50, base + 55), BIG, wire_name=str(number))
    [suspect] = both_ways(monitor.get_slow_suspects)
    assert (suspect.tag, suspect.wire_name, suspect.count) == (BIG, None, 60)


@pytest.mark.parametrize("slow", [30, 150, 300])
def test_equal_run_times_stay_on_one_side(slow):
    add([10] * (1000 - slow), SMALL), add([500] * slow, BIG)
    [suspect] = both_ways(monitor.get_slow_suspects)
    assert (suspect.tag, suspect.count, suspect.share) == (BIG, slow, 1)


def test_jobs_that_all_take_as_long_have_no_suspect():
    add([0] * 200, SMALL), add([0] * 200, BIG)
    assert both_ways(monitor.get_slow_suspects) == []


def test_the_largest_real_change_comes_first():
    usual = range(100, 200)
    for name, factor in {"same": 1, "twice": 2, "halved": 0.25, "barely": 1.15}.items():
        add(usual, wire_name=name)
        add([int(ms * factor) for ms in usual], wire_name=name, release="v2")
    add([1] * 5, wire_name="few"), add([9000] * 5, wire_name="few", release="v2")
    add([1] * 99, wire_name="tiny"), add([3] * 99, wire_name="tiny", release="v2")
    add(usual, wire_name="gone")

    found = both_ways(changes)

    assert [each.value for each in found[:2]] == changed() == ["halved", "twice"]
    assert (found[1].before.p95, found[1].after.p95, found[1].size) == (194, 388, 2)
    assert len(found) == 7


def test_a_few_stragglers_are_no_change():
    add(range(100, 140)), add([*range(100, 137), 9000, 9000, 9000], release="v2")
    assert changed() == []


def test_a_failure_counts_once_and_in_the_release_of_its_attempt():
    add([5] * 100), add([5] * 100, release="v2"), add([5] * 3, release="v3", failed_in="v2")
    assert changed() == []
    add([5] * 30, release="v3", failed_in="v2")
    [change] = both_ways(changes)
    assert (change.rate_changed, change.p95_changed) == (True, False)
    assert (change.before.failure_rate, change.after.failure_rate) == (0, 33 / 133)


@pytest.mark.database_independent
@pytest.mark.parametrize("percent", [50, 95])
@pytest.mark.parametrize("jobs", [1, 20, 200])
def test_a_rank_interval_never_claims_more_than_the_binomial_distribution(jobs, percent):
    share = Fraction(percent, 100)
    chances = [math.comb(jobs, n) * share**n * (1 - share) ** (jobs - n) for n in range(jobs + 1)]
    low, high = rank_interval(jobs, percent, 0.001)
    assert sum(chances[:low]) <= 0.001 >= sum(chances[high:])
    assert jobs < 200 or sum(chances[: low + 8]) > 0.001 < sum(chances[high - 8 :])


def findings(seed):
    """The first suspect of the last day, and the first changed tenant of the planted type."""
    day = JobQuery(finished_since=timezone.now() - timedelta(days=1))
    of_type = JobQuery(wire_name=slowdown_for(seed).kind.job_type.wire_name)
    suspects = [suspect.tag.value for suspect in monitor.get_slow_suspects(day)]
    return suspects[:1], changed(TENANTS, PREVIOUS, LATEST, of_type)[:1]


@pytest.mark.smoke
def test_the_workload_stores_what_its_attempts_say(transactional_db):
    reseed(500, 0)
    dead = JobQuery(state=JobState.DEAD_LETTERED)
    model.check_timings(model.stored_jobs(), dead, monitor.get_time_span("finished"))


@pytest.mark.release
@pytest.mark.timeout(900)
def test_the_planted_tenant_is_named_first_over_twenty_seeds(transactional_db):
    as_suspect = as_change = 0
    for seed in range(20):
        reseed(SEEDED_JOBS, seed)
        suspect, change = findings(seed)
        as_suspect += suspect == [slowdown_for(seed).tenant]
        as_change += change == [slowdown_for(seed).tenant]
    print(as_suspect, as_change)
    assert min(as_suspect, as_change) >= 19


@pytest.mark.release
@pytest.mark.timeout(900)
def test_twenty_seeds_with_nothing_planted_raise_at_most_one_finding(transactional_db):
    alarms = 0
    for seed in range(20):
        reseed(SEEDED_JOBS, seed, incident=False)
        assert monitor.get_timings().jobs > SEEDED_JOBS * 0.9
        others = (changed(group, "v40", PREVIOUS) for group in (TYPES, TENANTS))
        alarms += any([*findings(seed), monitor.get_slow_suspects(), *others])
    print(alarms)
    assert alarms <= 1
