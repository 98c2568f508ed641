import re

import pytest
import schemathesis
from django.core.wsgi import get_wsgi_application
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema
from hypothesis import given
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.core import NOT_SET
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from jobs import monitor, operations
from jobs.alerts.checking import check_alerts
from jobs.endpoints import ENDPOINTS
from jobs.filters.filterset import JobFilterSet
from tests.dashboard.pages import ADMIN
from tests.dashboard.test_console import make_worker
from tests.handlers.batches import make_batch
from tests.support.examples import examples
from tests.support.rows import make_job, make_schedule

OPERATIONS = [*ENDPOINTS]
BILLING = {"label": "billing"}
# A query and a body that the operation accepts.
VALID = {
    "list_jobs": (BILLING, NOT_SET),
    "get_facet": (BILLING | {"key": "tenant"}, NOT_SET),
    "get_timings": (BILLING, NOT_SET),
    "save_view": ({}, {"name": "some"}),
    "delete_view": ({"name": "some"}, NOT_SET),
    "save_alert": ({}, {"name": "some", "measure": "dead_letters", "above": "1"}),
    "delete_alert": ({"name": "some"}, NOT_SET),
    "requeue_jobs": (BILLING, {}),
    "cancel_jobs": (BILLING, {}),
    "erase_jobs": (BILLING, {}),
    "run_now_jobs": (BILLING, {}),
    "edit_job": ({}, {"args": [], "kwargs": {}}),
    "get_breakdown": ({"by": "label"}, NOT_SET),
    "compare_timings": ({"finished_since": "-1h"}, NOT_SET),
    "set_failure_status": ({}, {"status": "muted"}),
    "start_search": (BILLING, {"text": "broke"}),
    "set_pause": ({}, {"field": "fair_key", "value": 7, "paused": True}),
    **{f"{verb}_schedule": ({}, {"name": "some"}) for verb in ("pause", "resume", "run")},
    "rename_view": ({}, {"name": "some", "new_name": "other"}),
    "silence_alert": ({}, {"name": "some", "until": None}),
    "test_channel": ({}, {"channel": "team"}),
}
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]


def test_the_schema_is_valid_and_names_every_operation_and_filter(viewer, capsys):
    document = viewer.get("/ops/api/schema/").json()
    assert capsys.readouterr().err == ""
    validate_schema(document)
    assert document["servers"] == [{"url": "/ops/api"}]
    found = {op["operationId"]: op for ops in document["paths"].values() for op in ops.values()}
    assert found.keys() == set(OPERATIONS)
    names = {parameter["name"] for parameter in found["list_jobs"]["parameters"]}
    assert names == {*JobFilterSet.base_filters, "tags", "limit"}


@pytest.mark.database_independent
def test_the_views_stay_out_of_a_hosts_own_schema():
    assert SchemaGenerator().get_schema(public=True)["paths"] == {}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("name", OPERATIONS)
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(
    api_client, configure, name
):
    configure(ALERT_CHANNELS={"team": {"email": "team@example.com"}})
    admin = api_client(*ADMIN)
    ids = [
        make_job(state, labels=["billing"], tags={"tenant": "42"}, output=[1])
        for state in ("scheduled", "running", "succeeded", "dead_lettered", "cancelled")
    ]
    schema = schemathesis.openapi.from_dict(admin.get("/ops/api/schema/").json())
    schema.app = get_wsgi_application()
    operation = schema.find_operation_by_id(name)
    headers = {"Authorization": admin.defaults["HTTP_AUTHORIZATION"]}
    cases = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

    def call(case):
        return case.call_and_validate(headers=headers, checks=CHECKS).status_code

    # Generated requests are nearly always refused, so no number of them is sure to get a reply.
    query, body = VALID.get(name, ({}, NOT_SET))
    operations.save_view("some")
    operations.save_alert("some", measure="dead_letters", above=1, channel="team")
    list(check_alerts())
    make_schedule("some")
    make_worker([])
    operations.pause_type("other")
    batch = make_batch("run", [{"name": "a"}], on_success={"name": "b"}).enqueue()
    operations.cancel_batch(batch)
    real = {
        "/batches": batch,
        "/searches": operations.search("broke").id,
        "/failures": monitor.get_job(ids[3]).fingerprint,
    }.get(operation.path[: operation.path.index("/", 1)], ids[3 * (name != "cancel_job")])
    path = dict.fromkeys(re.findall(r"{(\w+)}", operation.path), real)
    assert call(operation.Case(path_parameters=path, query=query, body=body)) == 200

    @examples(20)
    @given(st.one_of(cases), st.none() | st.sampled_from([*ids, real]), st.booleans())
    def check(case, real_id, valid_query):
        if real_id and case.path_parameters:
            case.path_parameters = dict.fromkeys(path, real_id)
        # Otherwise nothing would read the body.
        if valid_query:
            case.query = query
        call(case)

    check()
