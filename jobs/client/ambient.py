"""Tags that a job gets from where it is enqueued."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jobs.client.context import current_job
from jobs.conf import config
from jobs.core.tags import GivenTags, JobTags

_tagged: ContextVar[JobTags] = ContextVar("backwave_tagged", default=JobTags.EMPTY)


@contextmanager
def tagged(tags: GivenTags = (), *, labels: Iterable[str] = ()) -> Iterator[None]:
    """Tag everything that is enqueued inside. Labels add up; for one key, the innermost wins."""
    token = _tagged.set(JobTags.of_labels(labels).union(tags).overriding(_tagged.get()))
    try:
        yield
    finally:
        _tagged.reset(token)


def block_tags() -> JobTags:
    """The tags of the enclosing ``tagged`` blocks."""
    return _tagged.get()


def ambient_tags() -> JobTags:
    """The tags of the enclosing ``tagged`` blocks, over those inherited from the running job."""
    keys, parent = config().inherit_keys, current_job()
    if not keys or parent is None:
        return block_tags()
    return block_tags().overriding(JobTags(tag for tag in parent.tags if tag.key in keys))
