import asyncio

import pytest
from asgiref.sync import async_to_sync

from jobs import JobContext, JobTags, current_job, monitor, tagged
from jobs.client.current import running
from tests.handlers.client import with_context
from tests.support.rows import make_job

pytestmark = pytest.mark.django_db


def tenant(value):
    return JobTags.EMPTY.with_tag("tenant", value)


def enqueued(tags=()):
    return monitor.get_job(with_context.using(tags=tags).enqueue("x")).tags


def test_labels_add_up_and_the_innermost_key_wins():
    with tagged(tenant("1").with_label("web").with_tag("region", "eu")):
        with tagged(tenant("2").with_label("import")):
            rest = JobTags.of_labels(["web", "import"]).with_tag("region", "eu")
            assert enqueued() == rest | tenant("2")
            assert enqueued(tenant("3")) == rest | tenant("3")
        assert enqueued() == tenant("1").with_label("web").with_tag("region", "eu")
    assert enqueued() == JobTags.EMPTY


def test_an_exception_ends_the_block():
    with pytest.raises(KeyError), tagged(tenant("1")):
        raise KeyError
    assert enqueued() == JobTags.EMPTY


def test_concurrent_requests_keep_their_own_tags():
    async def request(value, barrier):
        with tagged(tenant(value)):
            await barrier.wait()
            return await with_context.aenqueue(value)

    async def both():
        barrier = asyncio.Barrier(2)
        return await asyncio.gather(request("1", barrier), request("2", barrier))

    assert [monitor.get_job(id).tags for id in async_to_sync(both)()] == [tenant("1"), tenant("2")]


def test_only_the_configured_keys_are_inherited_and_they_are_the_weakest(configure):
    configure(INHERIT_KEYS=["tenant"])
    parent = make_job("running", tags={"tenant": "42", "order": "A-1"}, labels=["billing"])
    assert current_job() is None
    with running(JobContext(parent, 1)):
        assert enqueued() == tenant("42")
        with tagged(tenant("7")):
            assert enqueued() == tenant("7")
