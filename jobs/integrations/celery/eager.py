"""Tags for tasks that run eagerly. Celery drops the options that it does not know."""

from collections.abc import Callable
from typing import Any

from jobs.client.ambient import block_tags
from jobs.core.tags import JobTags
from jobs.integrations.celery.context import installed_apps
from jobs.integrations.celery.messages import declaration_of
from jobs.integrations.celery.tagging import (
    TAGS_HEADER,
    call_tags,
    from_wire,
    merge_with,
    retag_followers,
    retag_signature,
    to_wire,
)

_keep_own = merge_with(JobTags.EMPTY)


def apply_task(apply: Callable[..., Any], task: Any, /, *args: Any, **options: Any) -> Any:
    if task.app in installed_apps:
        caller_tags, own = call_tags(options), from_wire(options.pop(TAGS_HEADER, None))
        options = retag_followers(options, _keep_own, caller_tags)
        headers = options.get("headers") or {}
        own = own.overriding(from_wire(headers.get(TAGS_HEADER)))
        if tags := own.overriding(caller_tags):
            options["headers"] = {**headers, TAGS_HEADER: to_wire(tags)}
    return apply(task, *args, **options)


def apply_chord(apply: Callable[..., Any], chord: Any, /, *args: Any, **options: Any) -> Any:
    """A chord, unlike a chain or a group, passes no options to its tasks."""
    if chord.app in installed_apps and (caller_tags := call_tags(options)):
        chord = retag_signature(chord, _keep_own, caller_tags)
        if body := options.get("body"):
            options["body"] = retag_signature(body, _keep_own, caller_tags)
    return apply(chord, *args, **options)


def tags_of(task: Any) -> JobTags:
    """The tags that the running eager task would have had on a worker."""
    given = from_wire((task.request.headers or {}).get(TAGS_HEADER))
    return given.overriding(block_tags()) | declaration_of(task).labels
