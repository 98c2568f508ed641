"""The tags and the fair key that a job gets from where it is enqueued."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from jobs.client.current import current_job
from jobs.client.options import checked_fair_key
from jobs.conf import config
from jobs.core.tags import GivenTags, JobTags

_tagged: ContextVar[JobTags] = ContextVar("backwave_tagged", default=JobTags.EMPTY)
_fair_key: ContextVar[str | None] = ContextVar("backwave_fair_key", default=None)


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


@contextmanager
def fair_key(value: str | int) -> Iterator[None]:
    """Give this key to every job that is enqueued inside, unless ``using()`` gives it another."""
    token = _fair_key.set(checked_fair_key(value))
    try:
        yield
    finally:
        _fair_key.reset(token)


def block_fair_key() -> str | None:
    return _fair_key.get()


def ambient_fair_key() -> str | None:
    """That of the innermost ``fair_key`` block, or else of the running job."""
    parent = current_job()
    return block_fair_key() or (parent.fair_key if parent else None)
