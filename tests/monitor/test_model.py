"""For generated jobs and queries, every way of reading equals the plain Python model."""

import pytest
from django.db import transaction
from hypothesis import given
from hypothesis import strategies as st

from jobs.index import maintenance
from tests.monitor import model
from tests.monitor.support import index_answers, log_rows, plain_sql, shrink_index
from tests.support.examples import examples
from tests.support.rows import make_job

jobs = st.fixed_dictionaries(
    model.columns
    | {
        "enqueued_at": model.times,
        "due_at": model.times,
        "finished_at": st.none() | model.times,
        "retrying": st.booleans(),
        "tags": st.lists(model.tags.map(lambda tag: (tag.key, tag.value)), max_size=6),
    }
)


@pytest.mark.django_db
@examples(25)
@given(
    folded=st.lists(jobs, min_size=4, max_size=12),
    logged=st.lists(jobs, max_size=4),
    queries=st.lists(model.queries, min_size=4, max_size=4),
    edges=model.edge_lists,
)
def test_lists_counts_and_facets_equal_the_model(monkeypatch, folded, logged, queries, edges):
    shrink_index(monkeypatch)
    # Each example is rolled back, so the process's cache must also notice versions that vanish.
    with transaction.atomic():
        for job in folded:
            make_job(**job)
        maintenance.catch_up()
        assert not log_rows()
        for job in logged:
            make_job(**job)
        stored = model.stored_jobs()
        assert index_answers()
        for query in queries:
            model.check_monitor(stored, query, edges)
            with plain_sql():
                model.check_monitor(stored, query, edges)
        transaction.set_rollback(True)
