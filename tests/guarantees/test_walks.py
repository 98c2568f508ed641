import pytest

from jobs import monitor, operations
from jobs.schedules.declarations import declared
from tests.guarantees.handlers import TYPES
from tests.guarantees.walk import ENDINGS, Walk
from tests.scheduling.conftest import clock  # noqa: F401

pytestmark = pytest.mark.django_db


@pytest.fixture
def walk(clock):  # noqa: F811
    def go(seed, steps=300):
        (made := Walk(seed, clock)).go(steps)
        return made.seen

    yield go
    declared.clear()


def test_a_long_walk_keeps_every_promise_and_meets_every_case(walk):
    seen = walk(0, steps=700)
    cases = {*ENDINGS, "lost", "duplicate", "held", "requeued", "refused", "edited", "tick"}
    cases |= {"joined", "expired as cancelled", "expired as dead_lettered"}
    cases |= {"inner batch", "on_success", "on_finish", "erased", "batch cancelled"}
    assert cases - seen.keys() == set()


@pytest.mark.release
@pytest.mark.parametrize("seed", range(1, 21))
def test_other_walks_keep_every_promise(walk, seed):
    assert walk(seed)


@pytest.mark.database_independent
def test_it_finds_a_schedule_that_overlaps(walk, monkeypatch):
    monkeypatch.setattr("jobs.schedules.firing._unique_of", lambda schedule: None)
    with pytest.raises(AssertionError, match="The schedule overlaps"):
        walk(0, steps=2000)


@pytest.mark.database_independent
def test_it_finds_an_edited_copy_that_runs_twice(walk, monkeypatch):
    def make_a_copy(id, args, kwargs):
        operations.cancel([id])
        return TYPES[monitor.get_job(id).wire_name.removeprefix("g.")].enqueue(*args)

    monkeypatch.setattr(operations, "requeue_edited", make_a_copy)
    with pytest.raises(AssertionError, match=r"would run twice|schedule overlaps"):
        walk(0, steps=2000)
