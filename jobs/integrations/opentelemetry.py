"""A ``JOB_WRAPPERS`` entry that makes an OpenTelemetry span of each attempt."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import context as active_context
from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from jobs import JobContext
from jobs.codec.encoding import error_type_of
from jobs.codec.fingerprints import naming_error
from jobs.codec.tracebacks import original_exception, traceback_of
from jobs.errors import failures_in
from jobs.integrations.telemetry import job_facts, messaging_attributes

__all__ = ["wrapper"]

# Not the configured propagators, which also carry baggage.
_PROPAGATOR = TraceContextTextMapPropagator()


@contextmanager
def wrapper(context: JobContext) -> Iterator[None]:
    parent = _PROPAGATOR.extract(context._trace_headers, active_context.Context())
    # This also loads the stored tags, while the handler has not yet broken any transaction.
    attributes = job_facts(context) | messaging_attributes(context)
    with trace.get_tracer("backwave").start_as_current_span(
        context.wire_name,
        parent,
        trace.SpanKind.CONSUMER,
        attributes,
        # Both would send the exception's message, which may quote a payload.
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield
        except BaseException as error:
            if failures_in(error):
                _record(span, naming_error(original_exception(error), ""))
            raise
        finally:
            span.set_attributes(job_facts(context))


def trace_headers() -> dict[str, str]:
    headers: dict[str, str] = {}
    _PROPAGATOR.inject(headers)
    return headers


def _record(span: trace.Span, error: BaseException) -> None:
    error_type = error_type_of(error)
    frames = "".join(traceback.format_tb(traceback_of(error)))
    span.set_status(trace.StatusCode.ERROR, error_type)
    span.set_attribute("error.type", error_type)
    span.add_event("exception", {"exception.type": error_type, "exception.stacktrace": frames})
