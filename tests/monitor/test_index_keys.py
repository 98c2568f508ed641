"""Keys that become and stop being identifiers, and keys by the thousand."""

import pytest
from django.db import connection, transaction

from jobs import JobTags, TagFacet, db, enqueue_many, monitor
from jobs.db import sql
from jobs.index import folding, maintenance
from jobs.index.status import read_status
from jobs.models import Job, Tag
from jobs.monitor.selection.verify import find_differences
from tests.handlers.monitor import traffic
from tests.monitor.support import Reader, fold, plain_sql, shrink_index
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db(transaction=True)


def add_jobs(pairs):
    enqueue_many([traffic.using(tags=JobTags.EMPTY.with_tag(*pair)).prepare() for pair in pairs])
    fold()


@pytest.mark.parametrize("key", ["order", ""])
@pytest.mark.parametrize("later", [[], ["A-0"], ["B-0"]])
def test_a_reader_that_never_saw_a_key_as_an_identifier_forgets_its_values(monkeypatch, key, later):
    def add(*values):
        for value in values:
            make_job(tags=[(key or None, value)])
        fold()

    shrink_index(monkeypatch)
    add("A-0", "A-1")
    assert len(monitor.get_tag_facet(key)) == 2
    add(*(f"A-{number}" for number in range(2, 12)))
    assert read_status().identifiers == {key}
    Job.objects.all().delete()
    fold()
    assert read_status().identifiers == set()
    add(*later)
    assert monitor.get_tag_facet(key) == [TagFacet(value, 1) for value in later]
    assert find_differences() == []


def test_a_key_that_is_deleted_during_the_fold_that_makes_it_an_identifier(monkeypatch):
    def delete_then_look(key):
        Tag.objects.filter(key="order").delete()
        return is_in_use(key)

    monkeypatch.setattr(folding, "MANY_VALUES", 4)
    make_job(tags=[("order", "A"), ("region", "eu"), *(("user", value) for value in "ABCDE")])
    fold()
    assert monitor.get_tag_facet("order") == [TagFacet("A", 1)]
    make_job(tags=[("order", value) for value in "BCDEF"])
    Tag.objects.filter(key="region").delete()
    is_in_use = folding._is_in_use
    monkeypatch.setattr(folding, "_is_in_use", delete_then_look)
    maintenance.advance()
    fold()
    assert monitor.get_tag_facet("order") == []


def test_a_reader_does_not_keep_keys_that_are_gone():
    reader = Reader()
    with reader.reading():
        for number in range(3):
            Job.objects.all().delete()
            add_jobs([(f"key-{number}", "1")])
            assert monitor.get_sidebar().total == 1
    assert [key for _, key in reader.cache.latest.groups if key] == ["key-2"]


def work_of_a_fold():
    """The bitmap rows that PostgreSQL reads, or the hundreds of instructions that SQLite runs."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            read = """SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                WHERE relname = 'backwave_index_bitmap'"""
            ((before,),) = sql.fetch(read)
            fold()
            return sql.fetch(read)[0][0] - before
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 100)
        fold()
        connection.connection.set_progress_handler(None, 0)
        return len(steps)


@pytest.mark.parametrize(
    "change",
    [
        lambda: make_job(tags={"new": "1", "key-7": "2"}),
        lambda: Job.objects.order_by("id").first().delete(),
        lambda: Tag.objects.filter(key="key-7").update(key="key-8", value="2"),
    ],
    ids=["added", "pruned", "edited"],
)
def test_a_fold_of_one_job_does_not_read_the_other_jobs_keys(change):
    add_jobs((f"key-{number}", "1") for number in range(2000))
    # Otherwise the plans depend on what earlier tests left in the statistics.
    db.analyze("backwave_index_bitmap")
    change()
    assert 0 < work_of_a_fold() < 400
    assert monitor.get_tag_facet("key-7") == [
        TagFacet(tag.value, 1) for tag in Tag.objects.filter(key="key-7").order_by("value")
    ]


# With ids past the first block, a key would be loaded in two steps.
@pytest.mark.django_db(transaction=True, reset_sequences=True)
def test_the_sidebar_and_suggestions_take_the_first_of_many_keys(django_assert_max_num_queries):
    def answers():
        return monitor.get_sidebar(), monitor.suggest_keys("KEY-29", limit=3)

    add_jobs([("key-299", "2"), *((f"key-{number}", "1") for number in range(300))])
    # Each of the 20 keys that the sidebar shows is loaded once.
    with django_assert_max_num_queries(45):
        sidebar, keys = answers()
    assert [group.key for group in sidebar.groups if group.key][:2] == ["key-299", "key-0"]
    assert sidebar.more_keys == 280
    assert keys == [TagFacet("key-29", 1), TagFacet("key-299", 2), TagFacet("key-290", 1)]
    with plain_sql():
        assert answers() == (sidebar, keys)


@pytest.mark.django_db(transaction=True)
def test_a_process_loads_only_what_it_reads_and_the_rest_as_of_its_snapshot():
    make_job(tags={"tenant": "42"})
    fold()
    with (reader := Reader()).reading():
        assert monitor.count_jobs() == 1
        assert monitor.get_tag_facet("nobody's") == []
        assert set(reader.cache.latest.groups) == {("state", "")}
        make_job(tags={"tenant": "42"})
        fold()
        assert [facet.count for facet in monitor.get_tag_facet("tenant")] == [2]
