"""Whatever happens to jobs, and whenever the index is folded, its answers equal plain SQL's."""

from datetime import timedelta
from itertools import count

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from jobs import JobQuery, JobTag, JobTags, enqueue_many, monitor, operations
from jobs.core import lifecycle
from jobs.index import maintenance
from jobs.index.status import read_status
from jobs.models import Job, Tag
from jobs.monitor.selection.verify import find_differences
from jobs.store.attempts import claim_jobs, finish_attempts
from jobs.store.claim import ClaimRequest
from jobs.store.results import AttemptResult
from jobs.testing import drain
from tests.handlers.monitor import scripted
from tests.monitor import model
from tests.monitor.support import Reader, all_top_tags, plain_sql, shrink_index
from tests.support.examples import examples

tag_lists = st.lists(model.tags, max_size=4)
new_jobs = st.lists(
    st.builds(
        lambda tags, runtime_tags, queue, hours, fail: scripted.using(
            tags=JobTags(tags), queue=queue, run_after=timedelta(hours=hours)
        ).prepare([[tag.key, tag.value] for tag in runtime_tags], fail),
        tag_lists,
        tag_lists,
        st.sampled_from(model.QUEUES),
        st.sampled_from([0, 0, 0, 1]),
        st.booleans(),
    ),
    min_size=1,
    max_size=6,
)

any_key = st.sampled_from([None, *model.KEYS])
picks = st.lists(st.integers(0, 30), min_size=1, max_size=4)


def picked(numbers):
    ids = list(Job.objects.order_by("id").values_list("id", flat=True))
    return sorted({ids[number % len(ids)] for number in numbers}) if ids else []


def answers(query):
    with monitor.snapshot():
        return (
            monitor.get_sidebar(query, top=100),
            [job.id for job in monitor.list_jobs(query)],
            monitor.get_time_span("finished", query),
            monitor.list_failures(query),
            monitor.list_failures(),
            monitor.get_breakdown_page("tag", query, key="order", order="failure_rate", min_jobs=1),
        )


class Machine(RuleBasedStateMachine):
    @initialize(jobs=new_jobs, query=model.queries)
    def start(self, jobs, query):
        Job.objects.all().delete()
        maintenance.rebuild()
        enqueue_many(jobs)
        maintenance.catch_up()
        self.query, self.claims, self.is_ready = query, [], True
        self.readers, self.numbers = [Reader(), Reader()], count()
        for reader in self.readers:
            self.assert_exact_for(reader)

    def teardown(self):
        for reader in getattr(self, "readers", ()):
            self.assert_exact_for(reader)

    def assert_exact_for(self, reader):
        with reader.reading():
            self.equals_plain_sql()
            found = all_top_tags()
        # Top tags leave out identifiers, which plain SQL judges from a sample and so differently.
        with Reader().reading():
            assert found == all_top_tags()

    @rule(which=st.integers(0, 1))
    def read_in_a_long_lived_process(self, which):
        """Unlike the invariant's, its cache has missed every fold since its last read."""
        self.assert_exact_for(self.readers[which])

    @rule(key=any_key, folded=st.booleans())
    def make_an_identifier(self, key, folded):
        tags = JobTags(JobTag(key, f"A-{next(self.numbers)}") for _ in range(12))
        enqueue_many([scripted.using(tags=tags).prepare([], False)])
        if folded:
            self.fold()

    @rule(folded=st.booleans())
    def prune_the_identifiers(self, folded):
        for key in read_status().identifiers:
            Job.objects.filter(id__in=Tag.objects.filter(key=key or None).values("job_id")).delete()
        if folded:
            self.fold()

    @rule(query=model.queries)
    def look_elsewhere(self, query):
        self.query = query

    @rule(jobs=new_jobs)
    def enqueue(self, jobs):
        enqueue_many(jobs)

    @rule(queue=st.sampled_from(model.QUEUES))
    def run_handlers(self, queue):
        """They add runtime tags, and succeed or fail until they are dead letters."""
        drain([queue])

    @rule()
    def claim(self):
        self.claims += claim_jobs(ClaimRequest("test", [], 2, 3600)).claims

    @rule(tags=tag_lists)
    def fail_for_now(self, tags):
        retry = lifecycle.failed("KeyError", retry_in=3600)
        finish_attempts(
            [AttemptResult(c.job_id, c.attempt, retry, tags=set(tags)) for c in self.claims]
        )
        self.claims = []

    @rule(action=st.sampled_from(["requeue", "cancel", "run_now"]), numbers=picks)
    def operate(self, action, numbers):
        getattr(operations, action)(picked(numbers))

    @rule(numbers=picks)
    def delete(self, numbers):
        Job.objects.filter(id__in=picked(numbers)).delete()

    @rule(key=any_key, numbers=picks)
    def remove_tags(self, key, numbers):
        Tag.objects.filter(key=key, job_id__in=picked(numbers)).delete()

    @rule()
    def fold_one_step(self):
        self.is_ready |= maintenance.advance()

    @rule()
    def fold(self):
        maintenance.catch_up()
        self.is_ready = True

    @rule()
    def begin_a_rebuild(self):
        """Later steps change jobs on both sides of the block that it has reached."""
        maintenance.switch_off()
        maintenance.advance()
        self.is_ready = maintenance.advance()

    @rule()
    def rebuild(self):
        maintenance.rebuild()
        self.is_ready = True

    @invariant()
    def equals_plain_sql(self):
        assert find_differences() in ([[]] if self.is_ready else [[], None])
        found = answers(self.query)
        with plain_sql():
            assert found == answers(self.query)
        assert monitor.count_jobs(JobQuery()) == Job.objects.count()


@pytest.mark.django_db(transaction=True)
def test_the_index_equals_plain_sql_after_every_step(monkeypatch):
    shrink_index(monkeypatch)
    run_state_machine_as_test(
        Machine, settings=examples(12, phases=["generate"], stateful_step_count=25)
    )
