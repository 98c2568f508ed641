"""A ``JOB_WRAPPERS`` entry that reports each attempt, and its exception, to Sentry."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import sentry_sdk

from jobs import JobContext
from jobs.codec.tracebacks import original_exception
from jobs.errors import failures_in
from jobs.integrations.telemetry import job_facts, messaging_attributes

if TYPE_CHECKING:
    from sentry_sdk.types import Event, Hint

__all__ = ["wrapper", "wrapper_with_messages"]

_HEADER = "sentry-trace"
_OPERATION = "queue.process"


def wrapper(context: JobContext) -> AbstractContextManager[None]:
    """Sends exceptions without their messages, which may quote a payload."""
    return _reporting(context, with_messages=False)


def wrapper_with_messages(context: JobContext) -> AbstractContextManager[None]:
    """For a Sentry project whose members may all see sensitive data."""
    return _reporting(context, with_messages=True)


def trace_headers() -> dict[str, str]:
    """Only the trace's ids. Baggage can hold anything that a caller sent."""
    parent = sentry_sdk.get_traceparent() if sentry_sdk.is_initialized() else None
    return {_HEADER: parent} if parent else {}


@contextmanager
def _reporting(context: JobContext, *, with_messages: bool) -> Iterator[None]:
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        scope.add_event_processor(partial(_clean, context, with_messages))
        cancel_or_snooze = None
        with _start_span(context) as span:
            # This also loads the stored tags, while the handler has not yet broken any transaction.
            scope.set_tags(job_facts(context))
            try:
                yield
            except BaseException as error:
                if failures_in(error):
                    sentry_sdk.capture_exception(original_exception(error))
                    raise
                cancel_or_snooze = error  # The span would take it for a failure.
            finally:
                set_attribute = getattr(span, "set_attribute", None) or span.set_data
                for name, value in (job_facts(context) | messaging_attributes(context)).items():
                    set_attribute(name, value)
        if cancel_or_snooze:
            raise cancel_or_snooze


def _start_span(context: JobContext) -> Any:
    sdk: Any = sentry_sdk
    headers = {name: value for name, value in context._trace_headers.items() if name == _HEADER}
    if sentry_sdk.VERSION.startswith("2."):
        transaction = sdk.continue_trace(headers, _OPERATION, context.wire_name, "task")
        return sdk.start_transaction(transaction)
    sdk.continue_trace(headers)
    attributes = {"sentry.op": _OPERATION, "sentry.segment.name.source": "task"}
    return sdk.start_span(name=context.wire_name, attributes=attributes, parent_span=None)


def _clean(context: JobContext, with_messages: bool, event: "Event", hint: "Hint") -> "Event":
    """For every event of the attempt, including those that the handler sends itself."""
    event.setdefault("tags", {}).update(job_facts(context))
    _remove_locals(event)
    if not event.keys() & {"exception", "stacktrace", "threads"}:
        event["threads"] = {"values": []}  # Or attach_stacktrace adds the locals after this.
    if not with_messages:
        event.pop("breadcrumbs", None)  # They hold the handler's log.
        for exception in event.get("exception", {}).get("values", []):
            exception["value"] = f"The message is on the page of job {context.job_id}."
    return event


def _remove_locals(part: object) -> None:
    """An exception has frames, and so may a thread, or the event itself."""
    if isinstance(part, dict):
        stack = part.get("stacktrace")
        for frame in stack.get("frames", ()) if isinstance(stack, dict) else ():
            frame.pop("vars", None)
        for name in ("exception", "threads", "values"):
            _remove_locals(part.get(name))
    elif isinstance(part, list):
        for each in part:
            _remove_locals(each)
