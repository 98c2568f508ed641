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

from jobs import operations
from jobs.filters.filterset import JobFilterSet
from tests.dashboard.pages import ADMIN
from tests.support.examples import examples
from tests.support.rows import make_job

OPERATIONS = [
    "list_jobs",
    "get_job",
    "get_facet",
    "get_timings",
    *("list_views", "save_view", "delete_view", "list_alerts", "save_alert", "delete_alert"),
    "requeue_job",
    "cancel_job",
    "requeue_jobs",
    "cancel_jobs",
    "erase_job",
    "erase_jobs",
]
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
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(api_client, name):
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
    if name.startswith("delete"):
        operations.save_view("some")
        operations.save_alert("some", measure="dead_letters", above=1)
    path = {"id": ids[3 if name == "requeue_job" else 0]} if "{id}" in operation.path else {}
    assert call(operation.Case(path_parameters=path, query=query, body=body)) == 200

    @examples(40)
    @given(st.one_of(cases), st.none() | st.sampled_from(ids), st.booleans())
    def check(case, real_id, valid_query):
        if real_id and case.path_parameters:
            case.path_parameters["id"] = real_id
        # Otherwise nothing would read the body.
        if valid_query:
            case.query = query
        call(case)

    check()
