from io import StringIO
from urllib.parse import quote

import pytest
from django.contrib.messages import get_messages
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import JobTags, monitor, operations
from jobs.alerts.checking import check_alerts
from jobs.models import Job
from jobs.testing import drain
from tests.dashboard.crawl import crawl, route_of
from tests.dashboard.pages import HTMX, OPERATOR
from tests.handlers.dashboard import leaky
from tests.support.rows import dump, make_job

PAGES = ["", "jobs/", "jobs/facets/", "jobs/histogram/", "jobs/export.csv", "dead-letters/"]
PAGES += ["jobs/counts/"]
PAGES += ["dead-letters/tally/", "jobs/suggestions/?key=tenant", "queues/", "audit/"]
PAGES += ["timings/", "timings/compare/", "views/", "alerts/"]
MARKER = "s3cret-marker"


def body(response):
    return (b"".join(response) if response.streaming else response.content).decode()


@pytest.mark.parametrize(
    "path", [*PAGES, "jobs/1/", "jobs/1/edit/", "actions/1/", "jobs/find/", "jobs/filter/"]
)
def test_every_page_needs_sign_in_and_the_permission(client, sign_in, path):
    url = f"/ops/{path}"
    assert client.get(url).url == f"/sign-in/?next={quote(url)}"
    page = sign_in("nobody").get(url)
    assert page.status == 403
    assert "backwave.view_job" in page.text()


def test_the_audit_log_needs_its_own_permission(viewer):
    page = viewer.get("/ops/audit/")
    assert page.status == 403
    assert "backwave.view_audit" in page.text()


def test_an_expired_refresh_is_sent_to_sign_in_and_back_to_the_page(client, db, settings):
    settings.MIDDLEWARE = [
        *settings.MIDDLEWARE,
        "django.contrib.auth.middleware.LoginRequiredMiddleware",
    ]
    shown = {"HX-Current-URL": "http://testserver/ops/jobs/?label=a"}
    response = client.get("/ops/jobs/facets/?label=a", headers=HTMX | shown)
    assert response.status_code == 401
    assert response["HX-Redirect"] == "/sign-in/?next=/ops/jobs/%3Flabel%3Da"


def test_pages_are_not_cached_and_carry_the_policy(viewer):
    response = viewer.get("/ops/jobs/").response
    assert response["Content-Security-Policy"].startswith("default-src 'self';")
    assert "no-store" in response["Cache-Control"]
    assert "HX-Request" in response["Vary"]


@pytest.fixture
def leaked(db, configure):
    """A success, a dead letter, and a dead letter that was edited and died again."""
    configure(CAPTURE_LOGS="all")
    tagged = leaky.using(tags=JobTags.EMPTY.with_tag("tenant", "public-tag"))
    ids = [tagged.enqueue(token=MARKER, fail=fail) for fail in (False, True, True)]
    drain()
    operations.requeue_edited(ids[2], args=[f"edited {MARKER}", True], kwargs={})
    drain()
    operations.save_alert("leaks", measure="new_failure", per="tenant")
    assert any(list(check_alerts()))
    return ids


def test_without_the_permission_sensitive_data_is_never_loaded(leaked, sign_in):
    operator = sign_in("operator", *OPERATOR, "edit_job")
    details = [f"jobs/{id}/" for id in leaked]
    failure = f"failures/{monitor.get_job(leaked[1]).fingerprint}/"
    others = [f"jobs/{leaked[1]}/edit/", f"jobs/{leaked[1]}/?log=1", f"jobs/?parent_id={leaked[2]}"]
    others += ["api/jobs/", *(f"api/{path}" for path in details)]
    with CaptureQueriesContext(connection) as queries:
        bodies = {
            (path, bool(headers)): body(operator.client.get(f"/ops/{path}", headers=headers))
            for headers in (HTMX, None)
            for path in (*PAGES, *details, failure, *others)
        }
        crawled = list(crawl(operator, ["/ops/"], lambda url: [route_of(url)]))
        for id in leaked:
            call_command("backwave_jobs", "show", str(id), stdout=(shown := StringIO()))
            bodies[f"show {id}", False] = shown.getvalue()
    assert not [path for path, text in bodies.items() if MARKER in text]
    assert not [page.url for page in crawled if MARKER in page.html]
    for path in ("", "jobs/", "jobs/facets/", "jobs/export.csv", "api/jobs/", failure, *details):
        assert "public-tag" in bodies[path, False]
    for path in (others[0], *details):
        assert "backwave.view_sensitive_data" in bodies[path, False]
    assert "backwave.view_errors" in bodies[failure, False]
    columns = ('"payload"', '"output"', '"error"', '"log"')
    assert not [q for q in queries if any(column in q["sql"] for column in columns)]
    assert [entry.action for entry in monitor.list_audit()] == ["save_alert", "requeue_edited"]


def test_with_the_permission_it_is_shown_and_the_viewing_is_audited(leaked, admin):
    succeeded, dead = (admin.get(f"/ops/jobs/{id}/") for id in leaked[:2])
    assert MARKER in succeeded.text("#log-1")
    assert MARKER in succeeded.text("#payload")
    assert MARKER in succeeded.text("#output")
    assert MARKER in dead.text(".failure")
    again = admin.get(f"/ops/jobs/{leaked[0]}/", HTMX)
    assert "admin viewed sensitive data" in again.text("#job-audit")
    views = monitor.list_audit(action="view_sensitive_data")
    assert [entry.job_ids for entry in views] == [[leaked[1]], [leaked[0]]]


def test_the_raw_database_holds_the_tags_and_not_the_marker(leaked, admin):
    # A notice would be kept in a cookie or in the session's table.
    for text in (f'["{MARKER}', f'["{MARKER}", 1, 2]', f'["{MARKER}"]', f'["{MARKER}"]'):
        reply = admin.client.post(f"/ops/jobs/{leaked[1]}/edit/", {"args": text})
        assert MARKER not in repr(list(get_messages(reply.wsgi_request)))
    assert monitor.get_job(leaked[1]).state == "scheduled"
    assert "public-tag" in dump()
    assert MARKER not in dump()


def test_a_damaged_payload_and_a_deleted_handler_break_no_page(admin):
    damaged = make_job(wire_name="dashboard-leaky", _payload="fernet:damaged")
    orphan = make_job(wire_name="deleted-long-ago")
    drain()
    for path in PAGES:
        assert admin.client.get(f"/ops/{path}").status_code == 200
    assert "The payload cannot be read" in admin.get(f"/ops/jobs/{damaged}/").text()
    assert "No job type has this wire name" in admin.get(f"/ops/jobs/{orphan}/").text()
    assert Job.objects.values_list("_payload", flat=True).get(id=damaged) == "fernet:damaged"


def test_a_hosts_number_format_reaches_neither_ids_nor_charts(admin, settings):
    settings.USE_THOUSAND_SEPARATOR, settings.LANGUAGE_CODE = True, "de"
    make_job("dead_lettered", id=88213)
    for path in ("jobs/", "jobs/88213/"):
        for headers in (HTMX, None):
            page = admin.get(f"/ops/{path}", headers)
            assert "#88213" in page.text()
            assert "88.213" not in page.html
    assert admin.get("/ops/").find("body")["data-refresh"] == "5.0"
