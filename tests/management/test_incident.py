"""What ``backwave_jobs`` has for an incident."""

from functools import partial

import pytest

from jobs import monitor, operations
from tests.handlers.batches import make_batch
from tests.support.rows import make_job


@pytest.fixture
def jobs(run):
    return partial(run, "backwave_jobs")


def test_failures_come_with_their_suspect(jobs):
    for _ in range(12):
        make_job("dead_lettered", tags={"region": "eu"})
        make_job("succeeded", tags={"region": "us"})
    make_job("dead_lettered", error_type="KeyError")
    first, second = jobs("failures").splitlines()[1:]
    assert (first.split()[0], "eu" in first, "KeyError" in second) == ("12", True, True)
    reply = jobs("failures", "--limit", 1, "--json")
    assert reply["results"][0]["suspects"][0]["tag"] == {"key": "region", "value": "eu"}
    assert reply["has_more"]


def test_queues_and_what_is_paused(jobs):
    make_job(queue="mail")
    operations.pause_key("acme")
    lines = jobs("queues").splitlines()
    assert (lines[1].split()[:2], lines[-1].split()[:3]) == (["mail", "1"], ["fair", "key", "acme"])


def test_error_text_is_printed_only_on_request_as_text_and_is_audited(jobs):
    id = make_job("dead_lettered", error="declined \x1b[2J", kwargs={"card": "4242"})
    assert "declined" not in jobs("show", id)
    assert monitor.list_audit() == []
    text = jobs("show", id, "--errors", "--actor", "ann")
    assert ("declined" in text, "\x1b" in text, "4242" in text) == (True, False, False)
    assert [(e.action, e.actor) for e in monitor.list_audit()] == [("view_errors", "ann")]
    assert jobs("show", id, "--errors", "--json")["errors"][0]["attempt"] == 1


def test_a_search_becomes_a_filter(jobs):
    id, _ = make_job("dead_lettered", error="Bad Gateway"), make_job("dead_lettered")
    found = jobs("search", "gateway", "--within", "error", "--json")
    assert [j["id"] for j in jobs("list", "--search-id", found["id"], "--json")["results"]] == [id]
    assert jobs("search", "nothing") == "0 of 2 jobs match.\n"


def test_a_batch_is_cancelled_and_continued(jobs):
    id = make_batch("run", [{"name": "a"}], on_success={"name": "b"}).enqueue()
    assert (
        jobs("cancel-batch", id, "--dry-run") == "Would cancel the batch run, which is running.\n"
    )
    assert "with 1 unfinished member" in jobs("cancel-batch", id, typed="y\n")
    assert "1 cancelled" in jobs("batches")
    assert monitor.get_job(jobs("continue-batch", id, "-y", "--json")["job_id"]).batch_id == id
