import pytest

from tests.monitor.support import index_answers, shrink_index


@pytest.fixture(params=["index", "plain SQL"])
def either_way(request, db, configure, monkeypatch):
    shrink_index(monkeypatch)
    configure(FACET_INDEX=request.param == "index")
    assert index_answers() == (request.param == "index")
