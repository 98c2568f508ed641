"""A request's bitmaps are freed as it ends, without waiting for the garbage collector."""

import gc
import weakref

import pytest

from jobs.index.reader import IndexReader
from tests.dashboard.crawl import crawl, populate, route_of


@pytest.fixture
def readers(monkeypatch):
    """A weak reference to each reader of the index that is made, while the collector is off."""
    made, initialize = [], IndexReader.__init__

    def noted(reader, *arguments):
        initialize(reader, *arguments)
        made.append(weakref.ref(reader))

    monkeypatch.setattr(IndexReader, "__init__", noted)
    gc.disable()
    yield made
    gc.enable()


def test_no_page_leaves_its_reader_in_a_reference_cycle(db, admin, readers):
    starts, indexed = populate(), set()
    for page in crawl(admin, starts, lambda url: [route_of(url)]):
        if readers:
            indexed.add(route_of(page.url))
        assert not any(reader() for reader in readers), page.url
        readers.clear()
    assert {"overview", "counts", "dead-letters", "failure", "timings"} <= indexed
