"""Messages split by cause, and not by the data in them."""

import random
import uuid
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from backwave_dash.sample.seeding import seed_jobs
from jobs import JobQuery, monitor, operations
from jobs.monitor.messages import grouping
from jobs.monitor.messages.grouping import OTHERS, group_messages
from jobs.testing import drain
from tests.failures import libraries
from tests.handlers import worker
from tests.handlers.worker import flaky
from tests.support.rows import make_job

NAMES = ["ann", "bob.b", "cy_c", "dee", "e.e", "fay", "gus", "hal", "ida", "jo", "kim", "lu"]


def draw_data(count):
    rng, kept = random.Random(count), []
    for _ in range(count):
        yield SimpleNamespace(
            id=rng.randrange(1, 10 ** rng.randint(3, 7)),
            uuid=uuid.UUID(int=rng.getrandbits(128)),
            time=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.uniform(0, 3e7)),
            ip=".".join(str(rng.randrange(129, 255)) for _ in range(4)),
            email=f"{rng.choice(NAMES)}@{rng.choice(NAMES).replace('_', '')}.example",
            kept=kept,
        )


def partition(messages):
    return sorted(map(list, group_messages(enumerate(messages)).values()))


@pytest.mark.database_independent
@pytest.mark.parametrize("count", [6, 200])
@pytest.mark.parametrize("fail", libraries.ALL)
def test_a_librarys_two_causes_are_two_groups(fail, count):
    messages = []
    for number, data in enumerate(draw_data(count)):
        with pytest.raises(Exception, match=r"\w") as raised:
            fail(data, number % 2)
        messages.append(str(raised.value).strip().partition("\n")[0])
    expected = [list(range(cause, count, 2)) for cause in (0, 1)]
    assert partition(messages) == expected, list(group_messages(enumerate(messages)))


@pytest.mark.database_independent
def test_codes_split_although_nothing_else_differs():
    causes = ["502", "503", "card_declined", "insufficient_funds"]
    messages = [
        f"Order {d.id} of {d.email} was refused: {c}" for d in draw_data(25) for c in causes
    ]
    groups = group_messages(enumerate(messages))
    assert {text: len(ids) for text, ids in groups.items()} == {
        f"Order … of … was refused: {cause}": 25 for cause in causes
    }


@pytest.mark.database_independent
def test_a_flood_of_distinct_messages_is_bounded(monkeypatch):
    monkeypatch.setattr(grouping, "MAX_DISTINCT", 50)
    rng = random.Random(1)
    flood = ["".join(rng.choices("ab ;(/!", k=30)) for _ in range(3000)]
    groups = group_messages(enumerate(flood))
    assert len(groups) <= 101
    assert len(groups[OTHERS]) >= 2900
    assert sorted(id for ids in groups.values() for id in ids) == list(range(3000))


def test_the_samples_failures_split_by_their_faults(db):
    seed_jobs(6000)
    sizes = {}
    for failure in monitor.list_failures(limit=200):
        dead = JobQuery(fingerprint=failure.fingerprint, state="dead_lettered")
        groups = monitor.get_message_groups(dead)
        assert sum(group.jobs for group in groups) == failure.dead_letters
        sizes.setdefault(failure.error_type.rpartition(".")[2], []).append(len(groups))
    assert max(sizes.pop("CardDeclined")) == 3
    assert {size for each in sizes.values() for size in each} == {1}


def test_a_group_selects_the_jobs_that_it_counted_by_their_latest_message(
    db, configure, monkeypatch
):
    monkeypatch.setattr(worker, "note", len)
    gateway = [make_job("dead_lettered", error=f"Order {n}0417: 502\nmore") for n in (1, 2, 3)]
    make_job("dead_lettered", error=""), make_job("succeeded")
    flaky.enqueue("mended", 1), flaky.enqueue("ann", 9)
    drain()
    groups = monitor.get_message_groups()
    assert [(group.text, group.jobs) for group in groups] == [
        *(("Order …: 502", 3), ("(no message)", 1), ("No luck for ann.", 1))
    ]
    assert "502" not in repr(groups)
    make_job("dead_lettered", error="Order 90417: 502")
    found = operations.search(groups[0])
    assert [job.id for job in monitor.list_jobs(JobQuery(search_id=found.id))] == gateway[::-1]
    assert len(monitor.get_message_groups(limit=1)) == 1
    configure(ENCRYPTION_KEYS=[])
    assert [group.text for group in monitor.get_message_groups()] == ["(no key opens the message)"]
