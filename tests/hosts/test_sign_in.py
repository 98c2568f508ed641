"""Where a host's users sign in and out, with and without ``jobs.auth_urls``."""

from datetime import timedelta

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission
from django.contrib.auth.views import LoginView
from django.test import Client
from django.urls import include, path
from django.utils import timezone

from tests.hosts.test_checks import CATCH_ALL, urls

pytestmark = [pytest.mark.database_independent, pytest.mark.django_db]

DASHBOARD = path("ops/", include("jobs.urls"))
SIGN_IN = path("ops/", include("jobs.auth_urls"))
ADMIN = path("admin/", admin.site.urls)
OWN_PAGE = path("accounts/login/", LoginView.as_view())


@pytest.fixture(autouse=True)
def new_project(settings):
    settings.ROOT_URLCONF = urls(DASHBOARD, SIGN_IN, CATCH_ALL)
    settings.LOGIN_URL, settings.LOGIN_REDIRECT_URL = "/accounts/login/", "/accounts/profile/"
    settings.LOGOUT_REDIRECT_URL, settings.CSRF_FAILURE_VIEW = (
        None,
        "django.views.csrf.csrf_failure",
    )
    own = [entry for entry in settings.MIDDLEWARE if "django.contrib" in entry or "Csrf" in entry]
    settings.MIDDLEWARE = [*own, "django.contrib.auth.middleware.LoginRequiredMiddleware"]


@pytest.fixture
def viewer(django_user_model):
    user = django_user_model.objects.create_user("vic", password="secret")
    user.user_permissions.add(Permission.objects.get(codename="view_job"))
    return user


@pytest.mark.parametrize(
    ("patterns", "page"),
    [
        ([ADMIN], "/admin/login/"),
        ([ADMIN, OWN_PAGE, CATCH_ALL], "/accounts/login/"),
        ([ADMIN, OWN_PAGE, SIGN_IN], "/ops/sign-in/"),
    ],
)
def test_a_visitor_is_sent_to_a_page_that_exists(client, settings, patterns, page):
    settings.ROOT_URLCONF = urls(DASHBOARD, *patterns)
    assert client.get("/ops/jobs/").url == f"{page}?next=/ops/jobs/"


def test_the_dashboard_alone_takes_no_password(client, settings, viewer):
    settings.ROOT_URLCONF = urls(DASHBOARD)
    reply = client.post("/ops/sign-in/", {"username": "vic", "password": "secret"})
    assert reply.status_code == 404


def test_a_viewer_who_is_not_staff_signs_in_changes_their_password_and_signs_out(client, viewer):
    def sign_in(password, **fields):
        return client.post("/ops/sign-in/", {"username": "vic", "password": password, **fields})

    assert client.get("/ops/password/").url == "/ops/sign-in/?next=/ops/password/"
    assert "correct username and password" in sign_in("wrong").text
    assert sign_in("secret", next="https://example.com/").url == "/ops/"
    page = client.get("/ops/")
    assert 'action="/ops/sign-out/"' in page.text
    assert 'href="/ops/password/"' in page.text
    new = dict.fromkeys(["new_password1", "new_password2"], "correct horse battery")
    changed = client.post("/ops/password/", {"old_password": "secret", **new}, follow=True)
    assert "Your password is changed" in changed.text
    assert "Sign out?" in client.get("/ops/sign-out/").text
    assert client.post("/ops/sign-out/").url == "/ops/sign-in/"
    assert client.get("/ops/").status_code == 302
    assert sign_in("correct horse battery", next="/ops/jobs/").url == "/ops/jobs/"


def test_a_user_who_may_not_see_jobs_gets_no_session(client, viewer):
    viewer.user_permissions.clear()
    page = client.post("/ops/sign-in/", {"username": "vic", "password": "secret"})
    assert "may not see jobs" in page.text
    assert "_auth_user_id" not in client.session


def test_guesses_are_limited_with_no_further_set_up(settings, viewer, time_machine, monkeypatch):
    monkeypatch.setattr("jobs.db.follows_python_clock", True)
    settings.INSTALLED_APPS = [app for app in settings.INSTALLED_APPS if app != "axes"]

    def sign_in(password, address="10.0.0.1", name="vic"):
        fields = {"username": name, "password": password}
        return Client(REMOTE_ADDR=address).post("/ops/sign-in/", fields)

    assert [sign_in("wrong", name=" Vic").status_code for _ in range(5)] == [200] * 5
    assert (locked := sign_in("secret")).status_code == 429
    assert 'href="/ops/sign-in/"' in locked.text
    assert sign_in("secret", "10.0.0.2").status_code == 302
    assert {sign_in("wrong", f"10.0.1.{n}").status_code for n in range(21)} == {200, 429}
    time_machine.move_to(timezone.now() + timedelta(minutes=6))
    assert sign_in("secret").status_code == 302


@pytest.mark.parametrize("route", ["sign-in", "sign-out", "password"])
def test_a_stale_form_gets_our_page(viewer, route):
    client = Client(enforce_csrf_checks=True)
    client.force_login(viewer)
    reply = client.post(f"/ops/{route}/")
    assert (reply.status_code, "This form has expired" in reply.text) == (403, True)
