"""Old blocks store their tags by segment, and are loaded only when needed. No count shows it."""

import pytest

from jobs import JobQuery, JobTagPredicate, monitor
from jobs.db import sql
from jobs.index import maintenance, terms
from jobs.models import Job, Tag
from jobs.monitor.selection.verify import find_differences
from tests.monitor.support import Reader, fold, index_answers, shrink_index
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db(transaction=True)

FAR = 10**12


@pytest.fixture(autouse=True)
def blocks_of_four_and_segments_of_two(monkeypatch, transactional_db):
    shrink_index(monkeypatch)


def add(*ids, tenant="a"):
    for id in ids:
        make_job(id=id, queue=f"block-{id // terms.BLOCK_SIZE}", tags={"tenant": tenant})
    fold()


def blocks(dimension):
    statement = "SELECT DISTINCT block FROM backwave_index_bitmap WHERE dimension = %s"
    return sorted(block for (block,) in sql.fetch(statement, [dimension]))


def tenants(reader):
    with reader.reading():
        assert index_answers()
        query = JobQuery(tag_predicates=[JobTagPredicate.has_key("tenant")])
        return {each.value: each.count for each in monitor.get_tag_facet("tenant", query)}


def all_tenants(reader):
    with reader.reading():
        return {each.value: each.count for each in monitor.get_tag_facet("tenant")}


def tenants_in_queue(reader, queue):
    with reader.reading():
        found = monitor.get_tag_facet("tenant", JobQuery(queue=queue))
    return {each.value: each.count for each in found}


def oldest_loaded_tenant(reader):
    bitmaps = reader.cache.latest.groups["tag", "tenant"].decoded().bitmaps
    return min(ids.min() for ids in bitmaps.values())


def test_a_segment_is_merged_once_a_whole_block_follows_it():
    add(1, 5, 9)
    assert blocks("tag") == [0, 1, 2]
    add(13)
    assert blocks("tag") == blocks("key") == [0, 2, 3]
    assert blocks("state") == [0, 1, 2, 3]
    assert find_differences() == []


def test_a_build_merges_as_it_goes_and_skips_gaps():
    add(*range(1, 20, 2), FAR, FAR + 4, FAR + 12)
    maintenance.rebuild()
    assert blocks("tag") == [0, 2, 4, FAR // 4, FAR // 4 + 3]
    assert find_differences() == []


def test_old_jobs_still_change():
    add(1, 2, 5, 6, 13)
    reader = Reader()
    assert tenants(reader) == {"a": 5}
    Tag.objects.filter(job=5).update(value="b")
    Job.objects.filter(id=2).delete()
    add(7, tenant="c")
    assert blocks("tag") == [0, 3]
    assert tenants(reader) == tenants(Reader()) == {"a": 3, "b": 1, "c": 1}
    assert find_differences() == []


@pytest.mark.parametrize("reads_between", [False, True])
def test_a_cache_sees_what_was_removed_just_before_a_merge(reads_between):
    add(1, 5)
    add(6, tenant="gone")
    reader = Reader()
    assert tenants(reader) == {"a": 2, "gone": 1}
    Job.objects.filter(id__in=[5, 6]).delete()
    add(7)
    if reads_between:
        # This fetches the changed rows of tags, and leaves them undecoded.
        with reader.reading():
            assert index_answers()
    Job.objects.filter(id=7).delete()
    add(13)
    assert blocks("tag") == [0, 3]
    assert tenants(reader) == {"a": 2}


def test_a_read_loads_no_further_back_than_it_needs():
    add(*range(1, 40, 2))
    reader = Reader()
    assert all_tenants(reader) == {"a": 20}
    assert tenants_in_queue(reader, "block-9") == {"a": 2}
    assert oldest_loaded_tenant(reader) == 37
    assert tenants_in_queue(reader, "block-5") == {"a": 2}
    assert all_tenants(reader) == {"a": 20}
    assert oldest_loaded_tenant(reader) == 21
    assert tenants_in_queue(reader, "block-3") == {"a": 2}
    assert oldest_loaded_tenant(reader) == 1


@pytest.mark.parametrize("is_folded", [False, True])
def test_totals_follow_a_change_to_jobs_that_are_not_loaded(is_folded):
    add(1, 2, 21)
    reader = Reader()
    assert all_tenants(reader) == {"a": 3}
    assert oldest_loaded_tenant(reader) == 21
    Tag.objects.filter(job=1).update(value="b")
    if is_folded:
        fold()
    assert all_tenants(reader) == {"a": 2, "b": 1}


def test_totals_hold_when_the_first_loaded_block_is_merged():
    add(1, 5)
    reader = Reader()
    assert all_tenants(reader) == {"a": 2}
    assert oldest_loaded_tenant(reader) == 5
    add(13)
    assert blocks("tag") == [0, 3]
    assert all_tenants(reader) == {"a": 3}


def test_a_key_that_only_old_jobs_have_is_counted():
    add(1)
    make_job(id=21)
    fold()
    assert all_tenants(Reader()) == {"a": 1}
