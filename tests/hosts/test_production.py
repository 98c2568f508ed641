"""``backwave-dash serve``, set up as docs/production.md says."""

import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.conf import settings as django_settings
from django.db import connection
from django.db.models import F

from jobs import monitor
from tests.hosts.pages import blocks
from tests.hosts.shell import PASSWORD
from tests.support.processes import ROOT
from tests.support.rows import make_job

PAGE = ROOT / "docs" / "production.md"


def exported(shell, script):
    lines = shell.run(f"{script}\nenv").splitlines()
    return dict(line.split("=", 1) for line in lines if re.match("BACKWAVE_|DATABASE_URL", line))


def sign_in_through_proxy(browser, password, *, address):
    """requests holds back Secure cookies from plain HTTP, as between a proxy and the server."""
    token = "a" * 32
    headers = {
        "Origin": "https://jobs.example.com",
        "Cookie": f"csrftoken={token}",
        "X-Forwarded-For": address,
    }
    fields = {"username": "ann", "password": password, "csrfmiddlewaretoken": token}
    return browser.post("/sign-in/", fields, headers=headers, allow_redirects=False)


@pytest.mark.database_independent
@pytest.mark.slow
def test_the_documented_set_up_passes_the_deployment_checks_and_serves(shell):
    variables, commands = blocks(PAGE, heading="Set it up")
    shell.env |= exported(shell, variables.code) | {"DATABASE_URL": "sqlite:///jobs.sqlite3"}
    *steps, serve = commands.code.splitlines()
    assert "System check identified no issues" in shell.type("\n".join(steps))
    browser = shell.serve(f"{serve} --port {{port}}")

    probe = {"Host": "10.0.0.7", "X-Forwarded-Proto": "http"}
    assert browser.get("/health", headers=probe).json() == {"status": "ok", "live_worker": False}
    stranger = browser.get("/sign-in/", headers={"Host": "10.0.0.7"})
    assert (stranger.status_code, "BACKWAVE_ALLOWED_HOSTS" in stranger.text) == (400, True)
    browser.headers["Host"] = "jobs.example.com"
    plain = browser.get("/jobs/", headers={"X-Forwarded-Proto": "http"}, allow_redirects=False)
    assert plain.headers["Location"] == "https://jobs.example.com/jobs/"
    assert "Go to the overview" in browser.get("/job/").text
    form = browser.get("/sign-in/", allow_redirects=False)
    assert "max-age=31536000" in form.headers["Strict-Transport-Security"]
    assert set(browser.assets(form).values()) == {200}

    guesses = [sign_in_through_proxy(browser, "guess", address="192.0.2.1") for _ in range(5)]
    assert [reply.status_code for reply in guesses] == [200, 200, 200, 200, 429]
    cookie = sign_in_through_proxy(browser, PASSWORD, address="192.0.2.2").cookies
    session = {"Cookie": f"backwave_session={cookie['backwave_session']}"}
    users = browser.get("/admin/auth/user/1/change/", headers=session, allow_redirects=False)
    assert "Backwave operator" in users.text

    port = browser.origin.rpartition(":")[2]
    assert "Address already in use" in shell.run(f"{serve} --port {port}", status=1)
    shell.started[0].terminate()
    assert shell.started[0].wait(60) == 0


@pytest.mark.slow
@pytest.mark.django_db(transaction=True)
def test_watching_another_projects_jobs_under_a_path_prefix(shell, django_user_model):
    id = make_job("dead_lettered", tags={"tenant": "42"}, kwargs={"order": "o-1001"})
    theirs = connection.settings_dict
    url = "postgres://{USER}:{PASSWORD}@{HOST}:{PORT}/{NAME}"
    url = url if connection.vendor == "postgresql" else "sqlite:///{NAME}"
    [variables] = blocks(PAGE, heading="Watch another project's jobs")
    shell.env |= exported(shell, variables.code) | {
        "BACKWAVE_JOBS_DATABASE_URL": url.format(**theirs),
        "BACKWAVE_ENCRYPTION_KEYS": django_settings.BACKWAVE["ENCRYPTION_KEYS"][0],
        "BACKWAVE_URL": "http://127.0.0.1/ops",
    }
    shell.type("backwave-dash migrate; backwave-dash createsuperuser")
    browser = shell.serve("backwave-dash serve --port {port}")

    page = browser.sign_in(f"/ops/jobs/{id}/")
    assert "o-1001" in page.text
    assets = browser.assets(page)
    assert {(url[:12], status) for url, status in assets.items()} == {("/ops/static/", 200)}
    assert 'backwave_dead_letters{key="tenant",value="42"} 1' in browser.get("/ops/metrics").text
    csrf = {"X-CSRFToken": browser.cookies["csrftoken"]}
    assert browser.post(f"/ops/api/jobs/{id}/requeue/", headers=csrf).json()["moved"] == 1
    assert monitor.get_job(id).state == "scheduled"
    assert not django_user_model.objects.exists()


def test_a_lock_out_refuses_the_right_password_too_until_it_has_cooled_off(
    client, make_user, settings
):
    def sign_in(name, password):
        return client.post("/sign-in/", {"username": name, "password": password})

    settings.AXES_ENABLED = True
    make_user("ann"), make_user("bob")
    for _ in range(5):
        sign_in("ann", "guess")
    locked = sign_in("ann", "secret")
    assert (locked.status_code, locked["Retry-After"]) == (429, "300")
    assert "Wait 5 minutes" in locked.text
    assert sign_in("bob", "secret").status_code == 302
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=6))
    assert sign_in("ann", "secret").status_code == 302


@pytest.mark.django_db
@pytest.mark.parametrize("name", ["a\0b", "a" * 300, ""])
def test_an_odd_user_name_is_no_server_error(client, settings, name):
    settings.AXES_ENABLED = True
    assert client.post("/sign-in/", {"username": name, "password": "x\0"}).status_code == 200
    assert client.post("/sign-in/", {"username": name, "password": "x"}).status_code == 200


@pytest.mark.django_db(transaction=True)
def test_health_fails_with_the_database_and_gives_no_detail(client):
    assert client.get("/health/").status_code == 200
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE backwave_worker RENAME TO gone")
        try:
            reply = client.get("/health")
        finally:
            cursor.execute("ALTER TABLE gone RENAME TO backwave_worker")
    assert (reply.status_code, reply.json()) == (503, {"status": "unavailable"})
