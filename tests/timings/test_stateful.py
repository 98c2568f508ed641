"""Whatever happens to jobs, every figure equals what their attempts say: indexed or not."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from django.conf import settings
from django.test import override_settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import jobs.db
from jobs import JobQuery, JobState, JobTag, JobTagPredicate, JobTags, operations
from jobs.core import lifecycle
from jobs.index import maintenance
from jobs.models import Job
from jobs.monitor.selection.verify import find_differences
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.prune import prune
from jobs.store.results import AttemptResult
from tests.handlers.monitor import scripted
from tests.monitor.support import plain_sql, shrink_index
from tests.monitor.test_index_stateful import picked, picks
from tests.support.examples import examples
from tests.support.rows import backfill, list_for_backfill
from tests.timings import model

START = datetime(2030, 1, 1, tzinfo=UTC)
EDGES = [START, START + timedelta(seconds=1.5), START + timedelta(days=4), START.replace(2040)]
TRANSITIONS = [
    lifecycle.SUCCEEDED,
    lifecycle.CANCELLED,
    lifecycle.failed("KeyError", retry_in=0.001),
    lifecycle.failed("KeyError", retry_in=None),
    lifecycle.failed("TimeoutError", retry_in=0, timed_out=True),
    lifecycle.released(),
    lifecycle.lost_with_executor(5, was_alone=False),
]

microseconds = st.sampled_from([0, 999, 1000, 250_000, 1_999_999, 3 * 86_400 * 10**6])
releases = st.sampled_from([None, "v1", "v2"])
tags = st.lists(st.builds(JobTag, st.sampled_from([None, "tenant"]), st.sampled_from("abcd")))
bounds = st.sampled_from([0, 1, 250, 1999, 2**63 - 1])
queries = st.lists(
    st.one_of(
        *(
            st.tuples(st.just(f"{end}_{name}"), bounds)
            for end in ("min", "max")
            for name in ("run_ms", "wait_ms")
        ),
        st.tuples(st.just("release"), releases),
        st.tuples(st.just("state"), st.sampled_from(JobState)),
        st.just(("excluded_tags", [JobTagPredicate("tenant", "a")])),
    ),
    max_size=2,
).map(lambda given: JobQuery(**dict(given)))


class Machine(RuleBasedStateMachine):
    clock = None

    @initialize(first=st.lists(tags, min_size=6, max_size=10))
    def start(self, first):
        Job.objects.all().delete()
        maintenance.rebuild()
        self.clock.move_to(START)
        self.enqueue(first)

    def teardown(self):
        self.look(JobQuery())

    @rule(new=st.lists(tags, max_size=3))
    def enqueue(self, new):
        for each in new:
            scripted.using(tags=JobTags(each)).enqueue()

    @rule(
        release=releases,
        wait=microseconds,
        ends=st.lists(
            st.tuples(microseconds, st.sampled_from(TRANSITIONS)), min_size=2, max_size=6
        ),
        untimed=st.sampled_from([False, False, True]),
    )
    def run(self, release, wait, ends, untimed):
        """One of the jobs may be left running."""
        self.clock.shift(timedelta(microseconds=wait))
        copied = ("run_ms", "wait_ms", "worker_ms", "release")
        before = {row.pop("id"): row for row in Job.objects.values("id", *copied)}
        with override_settings(BACKWAVE=settings.BACKWAVE | {"RELEASE": release}):
            claims = claim_jobs(ClaimRequest("test", [], len(ends) + 1, 10**9)).claims
        for claim, (run, transition) in zip(claims, ends, strict=False):
            self.clock.shift(timedelta(microseconds=run))
            assert finish_attempts([AttemptResult(*claim.ref, transition, wire_name="scripted")])
            if untimed:
                Job.objects.filter(id=claim.job_id).update(**before[claim.job_id])
        if untimed:
            list_for_backfill(*before)
            backfill()

    @rule(action=st.sampled_from(["requeue", "cancel"]), numbers=picks)
    def operate(self, action, numbers):
        getattr(operations, action)(picked(numbers))

    @rule(state=st.sampled_from([JobState.SUCCEEDED, JobState.DEAD_LETTERED]))
    def prune(self, state):
        list(prune({state: timedelta(seconds=1)}))

    @rule()
    def fold(self):
        maintenance.catch_up()

    @rule(query=queries)
    def look(self, query):
        assert find_differences() == []
        stored = model.stored_jobs()
        model.check_timings(stored, query, EDGES)
        with plain_sql():
            model.check_timings(stored, query, EDGES)


@pytest.mark.django_db(transaction=True)
def test_every_figure_equals_what_the_attempts_say(monkeypatch):
    shrink_index(monkeypatch)
    monkeypatch.setattr("jobs.index.folding.MANY_VALUES", 100)
    monkeypatch.setattr(jobs.db, "follows_python_clock", True)
    with time_machine.travel(START, tick=False) as clock:
        monkeypatch.setattr(Machine, "clock", clock)
        run_state_machine_as_test(
            Machine, settings=examples(24, phases=["generate"], stateful_step_count=20)
        )
