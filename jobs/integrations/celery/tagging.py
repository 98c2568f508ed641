"""How tags travel: as a header on a message, and as an option on a task that is not sent yet."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from celery.canvas import Signature

from jobs.core.tags import GivenTags, JobTag, JobTags
from jobs.errors import InvalidTag

TAGS_HEADER = "backwave_tags"
"""The name of both the header and the option. It holds pairs of key and value."""
CALL_OPTION = "tags"

# Where a message's body, and a signature's options, hold the tasks that follow.
_FOLLOWERS = ("chain", "callbacks", "errbacks", "link", "link_error", "chord")
# Where each kind of workflow holds its parts.
_PARTS = {"chain": ("tasks",), "group": ("tasks",), "chord": ("header", "body")}

Retag = Callable[[Any, JobTags], list[Any]]
"""Computes a task's new tags option from its current one and the tags of enclosing calls."""


def with_tags(signature: Any, tags: GivenTags) -> Any:
    """A copy of a signature, chain, group or chord in which every task carries ``tags``.

    Labels add up. For one key, the tags given closest to the task win.
    """
    if not isinstance(signature, Signature):
        raise TypeError(
            f"with_tags takes a signature, such as add.s(1, 2), not {type(signature).__name__}."
        )
    return retag_signature(signature, merge_with(JobTags(tags)), JobTags.EMPTY)


def to_wire(tags: JobTags) -> list[Any]:
    return [[tag.key, tag.value] for tag in tags]


def from_wire(pairs: object) -> JobTags:
    """Any program may write to the broker, so whatever is not a valid tag is left out."""
    if not isinstance(pairs, list | tuple):
        return JobTags.EMPTY
    tags = []
    for pair in pairs:
        if isinstance(pair, list | tuple):
            with contextlib.suppress(InvalidTag, TypeError):
                tags.append(JobTag(*pair))
    return JobTags(tags)


def call_tags(options: dict[str, Any]) -> JobTags:
    """Take ``tags=`` out of a call's options."""
    given = options.pop(CALL_OPTION, None)
    return JobTags.EMPTY if given is None else JobTags(given)


def merge_with(ambient: JobTags) -> Retag:
    return lambda own, caller_tags: to_wire(
        from_wire(own).overriding(caller_tags).overriding(ambient)
    )


def retag_followers(
    holder: Mapping[str, Any], retag: Retag, caller_tags: JobTags
) -> dict[str, Any]:
    """A copy of a message's workflow, or of a signature's options, with each task retagged."""
    copy = dict(holder)
    for name in _FOLLOWERS:
        if copy.get(name):
            # A chord's body would get the tags of whichever member happened to finish last.
            passed = JobTags.EMPTY if name == "chord" else caller_tags
            copy[name] = _retag_any(copy[name], retag, passed)
    return copy


def retag_signature(signature: Any, retag: Retag, caller_tags: JobTags) -> Any:
    """A copy, since callers reuse their signatures.

    Only single tasks carry the option: Celery lets a workflow's options overwrite its parts'.
    """
    options = dict(signature.get("options") or {})
    caller_tags = call_tags(options).overriding(caller_tags)
    options = retag_followers(options, retag, caller_tags)
    kwargs = dict(signature.get("kwargs") or {})
    if parts := _PARTS.get(signature.get("subtask_type") or ""):
        for name in parts:
            kwargs[name] = _retag_any(kwargs.get(name), retag, caller_tags)
    elif tags := retag(options.pop(TAGS_HEADER, None), caller_tags):
        options[TAGS_HEADER] = tags
    # Signature.clone() would rebuild a workflow, and drop its own arguments.
    copy = dict.__new__(type(signature))
    dict.update(copy, signature, kwargs=kwargs, options=options)
    if isinstance(signature, Signature):
        vars(copy).update(vars(signature))
    return copy


def _retag_any(value: Any, retag: Retag, caller_tags: JobTags) -> Any:
    if isinstance(value, dict):
        return retag_signature(value, retag, caller_tags)
    return value and [retag_signature(part, retag, caller_tags) for part in value]
