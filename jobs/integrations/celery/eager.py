"""Tags for tasks that run eagerly. Celery drops the options that it does not know."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from celery import Task, chord

from jobs.client.ambient import block_tags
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
from jobs.tags import JobTags


def pass_tags_on(is_ours: Callable[[Any], bool]) -> None:
    task_class: Any = Task
    chord_class: Any = chord
    apply_task, apply_chord = task_class.apply, chord_class.apply
    keep_own = merge_with(JobTags.EMPTY)

    @wraps(apply_task)
    def task_with_tags(task: Any, *args: Any, **options: Any) -> Any:
        if is_ours(task):
            caller_tags, own = call_tags(options), from_wire(options.pop(TAGS_HEADER, None))
            options = retag_followers(options, keep_own, caller_tags)
            headers = options.get("headers") or {}
            own = own.overriding(from_wire(headers.get(TAGS_HEADER)))
            if tags := own.overriding(caller_tags):
                options["headers"] = {**headers, TAGS_HEADER: to_wire(tags)}
        return apply_task(task, *args, **options)

    @wraps(apply_chord)
    def chord_with_tags(signature: Any, *args: Any, **options: Any) -> Any:
        """A chord, unlike a chain or a group, passes no options to its tasks."""
        if is_ours(signature) and (caller_tags := call_tags(options)):
            signature = retag_signature(signature, keep_own, caller_tags)
            if body := options.get("body"):
                options["body"] = retag_signature(body, keep_own, caller_tags)
        return apply_chord(signature, *args, **options)

    task_class.apply, chord_class.apply = task_with_tags, chord_with_tags


def tags_of(task: Any) -> JobTags:
    """The tags that the running eager task would have had on a worker."""
    given = from_wire((task.request.headers or {}).get(TAGS_HEADER))
    return given.overriding(block_tags()) | declaration_of(task).labels
