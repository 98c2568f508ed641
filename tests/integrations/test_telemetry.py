"""The Sentry and OpenTelemetry wrappers, with the real SDKs and transports that keep to memory."""

import json
import logging
import re
import sys

import pytest
import sentry_sdk
from django.db import connection
from django.http import HttpResponse
from django.urls import path
from opentelemetry import baggage, trace
from opentelemetry import context as active_context
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.integrations.logging import LoggingIntegration
from sentry_sdk.integrations.wsgi import SentryWsgiMiddleware

from jobs import Cancelled, JobState, JobTags, Snooze, job, monitor
from jobs.testing import drain
from tests.handlers.worker import echo, permanent

pytestmark = [pytest.mark.django_db, pytest.mark.database_independent]

SECRET = "card-" + str(4242 * 4242)
TRACE_ID = "ab" * 16
FACTS = {
    "job.type": "telemetry-charge",
    "job.queue": "cards",
    "job.attempt": "1",
    "tag.tenant": "42, 43",
    "tag.step": "charge",
    "label.billing": "true",
}


@job("telemetry-charge", queue="cards", labels=["billing"], takes_context=True, max_attempts=1)
def charge(context, card, how="fail"):
    context.add_tag("step", "charge")
    logging.getLogger("shop").warning("Charging %s", card)
    if how == "cancel":
        raise Cancelled
    if how == "snooze":
        raise Snooze(60)
    if how == "report":
        try:
            int(card)
        except ValueError:
            sentry_sdk.capture_exception()
    if how == "message":
        sentry_sdk.capture_message("Halfway")
    if how == "query":
        connection.cursor().execute("SELECT nothing")
    if how == "fail":
        try:
            {}[card]
        except KeyError as error:
            raise ValueError(f"Declined: {card}") from error


def enqueue(how="fail"):
    tags = JobTags.EMPTY.with_tag("tenant", "42").with_tag("tenant", "43")
    return charge.using(tags=tags).enqueue(SECRET, how)


urlpatterns = [path("pay/", lambda request: HttpResponse(enqueue()))]


class Sentry(sentry_sdk.Transport):
    def __init__(self):
        super().__init__()
        self.envelopes = []

    def capture_envelope(self, envelope):
        self.envelopes.append(envelope)

    def items(self, kind):
        sentry_sdk.flush()
        found = [item for each in self.envelopes for item in each.items if item.type == kind]
        return [json.loads(item.get_bytes()) for item in found]

    def spans(self):
        """(trace id, parent id, status) by name. Version 2 of the SDK sends transactions."""
        spans = [span for batch in self.items("span") for span in batch["items"]]
        spans += [
            each["contexts"]["trace"] | {"name": each["transaction"]}
            for each in self.items("transaction")
        ]
        return {span["name"]: span for span in spans}

    def text(self):
        """All but Sentry Logs, which the SDK's logging integration sends by itself."""
        return json.dumps([self.items(kind) for kind in ("event", "span", "transaction")])


@pytest.fixture
def sentry(configure):
    configure(JOB_WRAPPERS=["jobs.integrations.sentry.wrapper"])
    transport = Sentry()
    sentry_sdk.init(
        transport=transport,
        traces_sample_rate=1,
        attach_stacktrace=False,
        release="test",
        # The Django integration would patch the framework for every later test.
        default_integrations=False,
        integrations=[LoggingIntegration(event_level=None)],
    )
    yield transport
    sentry_sdk.get_client().close()
    sentry_sdk.get_global_scope().set_client(None)


def test_sentry_gets_one_trace_from_the_request_to_the_failure(sentry, rf):
    def application(environ, start_response):
        start_response("200 OK", [])
        return [str(enqueue()).encode()]

    headers = {"sentry-trace": f"{TRACE_ID}-{'cd' * 8}-1", "baggage": f"user={SECRET}"}
    response = SentryWsgiMiddleware(application)(rf.get("/", headers=headers).environ, lambda *_: 0)
    id = int(b"".join(response))
    response.close()
    (request,) = sentry.spans().values()
    assert monitor.get_sensitive_data(id).payload["trace"].keys() == {"sentry-trace"}
    sentry.envelopes.clear()
    drain()

    span, (event,) = sentry.spans()["telemetry-charge"], sentry.items("event")
    assert (span["trace_id"], span["parent_span_id"]) == (TRACE_ID, request["span_id"])
    assert "error" in span["status"]
    assert event["contexts"]["trace"]["span_id"] == span["span_id"]
    assert event["tags"].items() >= (FACTS | {"job.id": str(id)}).items()
    cause, error = event["exception"]["values"]
    assert (cause["type"], error["type"]) == ("KeyError", "ValueError")
    assert error["stacktrace"]["frames"][-1]["function"] == "charge"
    assert SECRET not in sentry.text()


def test_sentry_gets_no_locals_with_a_message_of_the_handlers(sentry):
    sentry_sdk.get_client().options["attach_stacktrace"] = True
    enqueue("message")
    drain()
    assert sentry.items("event")[0]["message"] == "Halfway"
    assert SECRET not in sentry.text()


TRACED_WORKER = """
import json, sentry_sdk
from django.core.management import execute_from_command_line
from sentry_sdk.integrations.django import DjangoIntegration

class Printing(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        for item in envelope.items:
            if item.type == "transaction":  # Before Sentry 3.
                print("ROOT", item.payload.json["transaction"])
            for span in json.loads(item.get_bytes())["items"] if item.type == "span" else ():
                span.get("parent_span_id") or print("ROOT", span["name"])

only_django = {"integrations": [DjangoIntegration()], "auto_enabling_integrations": False}
sentry_sdk.init(transport=Printing(), traces_sample_rate=1, release="test", **only_django)
if __name__ == "__main__":
    execute_from_command_line(["manage.py", "backwave_worker", "--burst", "--skip-checks"])
"""


@pytest.mark.slow
def test_the_workers_own_queries_start_no_trace(processes, tmp_path):
    echo.enqueue(), permanent.enqueue()
    (script := tmp_path / "traced.py").write_text(TRACED_WORKER)
    settings = {"JOB_WRAPPERS": ["jobs.integrations.sentry.wrapper"]}
    worker = processes.start([sys.executable, script], settings=settings)
    assert worker.wait() == 0, worker.output
    assert sorted(re.findall("ROOT (.*)", worker.output)) == ["w.echo", "w.permanent"]


def test_sentry_gets_messages_only_on_request_and_locals_never(sentry, configure):
    configure(JOB_WRAPPERS=["jobs.integrations.sentry.wrapper_with_messages"])
    enqueue(), enqueue("report")
    drain()
    failure, report = sentry.items("event")
    assert failure["exception"]["values"][-1]["value"] == f"Declined: {SECRET}"
    assert report["tags"].items() >= FACTS.items()
    assert report["breadcrumbs"]["values"][0]["message"] == f"Charging {SECRET}"
    assert '"vars"' not in sentry.text()


@pytest.mark.parametrize(
    ("how", "state"), [("cancel", JobState.CANCELLED), ("snooze", JobState.SCHEDULED)]
)
def test_sentry_takes_a_cancel_or_a_snooze_for_no_error_and_keeps_jobs_apart(sentry, how, state):
    id = enqueue(how)
    drain()
    assert monitor.get_job(id).state == state
    assert "error" not in sentry.spans()["telemetry-charge"].get("status", "ok")
    sentry_sdk.capture_message("Outside any job")
    (event,) = sentry.items("event")
    assert "job.id" not in event.get("tags", {})


@pytest.fixture
def spans(configure, monkeypatch):
    configure(JOB_WRAPPERS=["jobs.integrations.opentelemetry.wrapper"])
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # The API lets a process set its provider only once.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


@pytest.mark.urls(__name__)
def test_opentelemetry_gets_one_trace_from_the_request_to_the_failure(spans, client):
    token = active_context.attach(baggage.set_baggage("user", SECRET))
    with trace.get_tracer("web").start_as_current_span("GET /pay/"):
        id = int(client.get("/pay/").content)
    active_context.detach(token)
    drain()

    request, span = spans()
    assert monitor.get_sensitive_data(id).payload["trace"].keys() == {"traceparent"}
    assert (span.name, span.kind) == ("telemetry-charge", trace.SpanKind.CONSUMER)
    assert span.context.trace_id == request.context.trace_id
    assert span.parent.span_id == request.context.span_id
    expected = FACTS | {"messaging.message.id": str(id), "error.type": "ValueError"}
    expected |= {"messaging.operation.name": "process", "messaging.system": "backwave"}
    assert dict(span.attributes).items() >= expected.items()
    assert span.status.status_code == trace.StatusCode.ERROR
    assert "in charge" in span.events[0].attributes["exception.stacktrace"]
    assert SECRET not in span.to_json()


@pytest.mark.parametrize("how", ["succeed", "cancel", "snooze"])
def test_opentelemetry_starts_a_trace_for_a_job_enqueued_outside_one(spans, how):
    id = enqueue(how)
    drain()
    (span,) = spans()
    assert (span.parent, span.status.is_ok, span.events) == (None, True, ())
    assert "trace" not in monitor.get_sensitive_data(id).payload


def test_both_wrappers_report_a_handler_that_broke_its_transaction(sentry, spans, configure):
    ours = [f"jobs.integrations.{name}.wrapper" for name in ("sentry", "opentelemetry")]
    configure(JOB_WRAPPERS=["django.db.transaction.atomic", *ours])
    id = enqueue("query")
    drain()
    error_type = monitor.get_job(id).error_type
    assert error_type.startswith("django.db.utils.")
    assert spans()[0].attributes["error.type"] == error_type
    assert sentry.items("event")[0]["tags"].items() >= FACTS.items()
