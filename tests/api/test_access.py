"""Who gets in, and where sensitive data may go."""

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from jobs import monitor
from tests.support.rows import make_job

MARKER = "marker-7f3a"
READS = ["jobs/", "jobs/1/", "facets/?key=", "schema/"]


def make_marked_job():
    return make_job(
        "dead_lettered", tags={"tenant": "t42"}, kwargs={"a": MARKER}, output=MARKER, error=MARKER
    )


@pytest.mark.parametrize("route", READS)
def test_a_read_needs_a_user_who_may_view_jobs(client, api_client, route):
    anonymous = client.get(f"/ops/api/{route}")
    assert (anonymous.status_code, anonymous["WWW-Authenticate"]) == (401, "Token")
    assert api_client("view_sensitive_data").get(f"/ops/api/{route}").status_code == 403


@pytest.mark.django_db
@pytest.mark.parametrize("header", ["Token wrong", "Token", "Token a b", "Token a\0b", "Token é"])
def test_a_bad_token_is_a_401(client, header):
    assert client.get("/ops/api/jobs/", headers={"Authorization": header}).status_code == 401


def test_the_token_of_a_deactivated_user_stops_working(viewer, django_user_model):
    django_user_model.objects.update(is_active=False)
    assert viewer.get("/ops/api/jobs/").status_code == 401


def test_a_session_reads_freely_and_needs_the_csrf_token_to_act(make_user):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(make_user("ann", "view_job", "requeue_job"))
    url = f"/ops/api/jobs/{make_job('dead_lettered')}/"
    assert browser.get(url, headers={"Accept": "text/html"}).json()["state"] == "dead_lettered"
    assert browser.generic("POST", f"{url}requeue/").status_code == 403
    browser.cookies["csrftoken"] = token = "a" * 32
    reply = browser.generic("POST", f"{url}requeue/", headers={"X-CSRFToken": token})
    assert reply.json()["moved"] == 1


def test_without_the_permission_sensitive_data_is_neither_shown_nor_loaded(operator, configure):
    configure(ENCRYPTION_KEYS=[], METRICS_TAG_KEYS=["tenant"], METRICS_TOKEN="scrape")
    id = make_marked_job()
    with CaptureQueriesContext(connection) as queries:
        reads = [
            operator.get("/ops/api/jobs/"),
            operator.get(f"/ops/api/jobs/{id}/"),
            operator.get("/ops/api/facets/?key=tenant"),
            operator.get("/ops/metrics", headers={"Authorization": "Bearer scrape"}),
        ]
    assert not [q for q in queries if any(f'"{c}"' in q["sql"] for c in ("payload", "output"))]
    assert all("t42" in reply.text for reply in reads)
    assert reads[1].json()["sensitive_data"] is None
    moves = [operator.generic("POST", f"/ops/api/jobs/{id}/{a}/") for a in ("requeue", "cancel")]
    assert [reply.json()["moved"] for reply in moves] == [1, 1]
    assert not [reply for reply in reads + moves if MARKER in reply.text]


def test_with_the_permission_only_the_detail_shows_it_and_that_is_audited(api_client):
    admin, id = api_client("view_job", "view_sensitive_data"), make_marked_job()
    assert MARKER not in admin.get("/ops/api/jobs/").text
    assert monitor.list_audit() == []
    reply = admin.get(f"/ops/api/jobs/{id}/")
    assert reply.json()["sensitive_data"] == {
        "payload": {"args": [], "kwargs": {"a": MARKER}},
        "output": MARKER,
        "errors": [{"attempt": 1, "message": MARKER, "traceback": f"Traceback\n{MARKER}"}],
        "unreadable": [],
        "logs": [],
    }
    assert "no-store" in reply["Cache-Control"]
    [entry] = monitor.list_audit()
    assert (entry.action, list(entry.job_ids)) == ("view_sensitive_data", [id])


def test_odd_payloads_are_no_server_error(api_client):
    admin = api_client("view_job", "view_sensitive_data")
    odd, corrupt = make_job(kwargs={"a": "\ud800\0"}), make_job(_payload="fernet:damaged")
    shown = [admin.get(f"/ops/api/jobs/{id}/").json()["sensitive_data"] for id in (odd, corrupt)]
    assert shown[0]["payload"]["kwargs"] == {"a": "\ud800\0"}
    assert shown[1]["payload"] is None
    assert "The payload cannot be read" in shown[1]["unreadable"][0]
