import sqlite3
import sys
import types

import pytest
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.checks import run_checks
from django.db import connection, connections
from django.http import Http404
from django.urls import include, path, re_path, set_script_prefix

from jobs.checks.database import check_sqlite_options
from jobs.checks.project import check_retention

pytestmark = pytest.mark.database_independent

SESSIONS = "django.contrib.sessions.middleware.SessionMiddleware"


class OwnSessions(SessionMiddleware):
    pass


def found(**options):
    return {m.id: f"{m.msg} {m.hint}" for m in run_checks(tags=["backwave"], **options)}


def any_page(request, path):
    raise Http404


CATCH_ALL = re_path(r"^((?:[\w\-]+/)*)$", any_page)


def urls(*patterns):
    module = types.ModuleType("urls")
    module.urlpatterns = list(patterns)
    return module


def test_a_complete_project_has_no_finding(configure):
    assert list(found(include_deployment_checks=True)) == ["backwave.I001"]
    configure(RETENTION={"succeeded": "30d"})
    assert found(include_deployment_checks=True) == {}


@pytest.mark.parametrize(
    ("setting", "value", "id", "named"),
    [
        ("BACKWAVE", {"NOTIFI": True}, "E001", 'Did you mean "NOTIFY"'),
        ("BACKWAVE", {"DATABASE": "nope"}, "E001", "alias in DATABASES"),
        ("BACKWAVE", {"JOB_WRAPPERS": ["no.such"]}, "E001", "no.such"),
        ("USE_TZ", False, "E002", "USE_TZ = True"),
        ("TEMPLATES", [], "E006", "APP_DIRS"),
        ("STATICFILES_FINDERS", [], "E007", "AppDirectoriesFinder"),
    ],
)
def test_a_bad_setting_is_named(settings, setting, value, id, named):
    setattr(settings, setting, value)
    [(finding, text)] = found().items()
    assert finding == f"backwave.{id}"
    assert named in text


@pytest.mark.parametrize(
    ("setting", "entry", "id"),
    [
        ("INSTALLED_APPS", "django_htmx", "E004"),
        ("INSTALLED_APPS", "django_filters", "E004"),
        ("INSTALLED_APPS", "django.contrib.staticfiles", "E004"),
        ("MIDDLEWARE", SESSIONS, "E005"),
        ("MIDDLEWARE", "django.contrib.auth.middleware.AuthenticationMiddleware", "E005"),
    ],
)
def test_a_missing_entry_is_named(settings, setting, entry, id):
    setattr(settings, setting, [other for other in getattr(settings, setting) if other != entry])
    assert f'"{entry}" in {setting}' in found()[f"backwave.{id}"]


def test_a_subclass_of_a_middleware_will_do(settings):
    own = f"{__name__}.OwnSessions"
    settings.MIDDLEWARE = [own if entry == SESSIONS else entry for entry in settings.MIDDLEWARE]
    assert found() == {}


@pytest.mark.sqlite
def test_an_unfit_database_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "3.35" in found()["backwave.E003"]
    monkeypatch.setattr(connections["default"], "vendor", "mysql")
    monkeypatch.setattr(connections["default"], "display_name", "MySQL")
    assert "'default' is MySQL" in found()["backwave.E003"]


def test_without_the_include_nothing_else_of_the_dashboard_is_asked_for(settings):
    settings.ROOT_URLCONF, settings.MIDDLEWARE = urls(), []
    assert list(found()) == ["backwave.W002"]


def test_no_way_to_sign_in(settings):
    settings.ROOT_URLCONF = urls(path("ops/", include("jobs.urls")))
    settings.LOGIN_URL = "/accounts/login/"
    assert list(found()) == ["backwave.W003"]
    settings.ROOT_URLCONF = urls(
        path("ops/", include("jobs.auth_urls")), *settings.ROOT_URLCONF.urlpatterns
    )
    assert found() == {}


@pytest.mark.parametrize("prefix", ["/", "/café/"])
def test_a_mount_behind_a_catch_all_is_named(settings, request, prefix):
    request.addfinalizer(lambda: set_script_prefix("/"))
    set_script_prefix(prefix)
    dashboard, sign_in = (path("ops/", include(f"jobs.{name}")) for name in ("urls", "auth_urls"))
    settings.ROOT_URLCONF = urls(dashboard, sign_in, CATCH_ALL)
    assert found() == {}
    settings.ROOT_URLCONF = urls(sign_in, CATCH_ALL, dashboard)
    assert "at /ops/, /ops/jobs/" in found()["backwave.W004"]
    assert "test_checks.any_page" in found()["backwave.W004"]
    settings.ROOT_URLCONF = urls(dashboard, CATCH_ALL, sign_in)
    assert "at /ops/sign-in/:" in found()["backwave.W004"]


@pytest.mark.sqlite
def test_psycopg2_is_named_whether_django_uses_it_or_has_left_it(monkeypatch, tmp_path):
    """tests/hosts/test_install.py does the same with the real driver, for a release."""
    (tmp_path / "psycopg2.py").touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.setattr(connections["default"], "vendor", "sqlite")
    assert found() == {}
    monkeypatch.setattr(connections["default"], "vendor", "postgresql")
    assert list(found(databases=[])) == ["backwave.W005"]
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert list(found(databases=[])) == ["backwave.E008"]


def test_no_encryption_key_matters_only_for_deployment(configure):
    configure(ENCRYPTION_KEYS=[], RETENTION={"succeeded": "30d"})
    assert found() == {}
    assert list(found(include_deployment_checks=True)) == ["backwave.W001"]


def test_the_app_itself_is_named_when_it_is_missing(shell):
    script = "from django.conf import settings; settings.configure(); import django; django.setup()"
    output = shell.run(f"python -c '{script}; import jobs.models'", status=1)
    assert output.endswith('Add "jobs" to INSTALLED_APPS.\n')


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("option", "named"),
    [("IntervalStyle=iso_8601", "IntervalStyle"), ("DateStyle=German", "DateStyle")],
)
def test_a_worker_names_a_session_setting_that_cannot_work(processes, option, named):
    worker = processes.manage("backwave_worker", "--burst", PGOPTIONS=f"-c {option}")
    assert (worker.wait(), f"Jobs need {named}" in worker.output) == (1, True)


@pytest.mark.postgres
def test_migrate_refuses_a_database_that_is_not_utf8(processes):
    name = f"{connection.settings_dict['NAME']}_latin"
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
        migrate = processes.manage("migrate", BACKWAVE_TEST_DATABASE_NAME=name)
        migrate.wait()
        cursor.execute(f"DROP DATABASE {name} WITH (FORCE)")
    assert "Jobs need server_encoding = UTF8, and it is LATIN1" in migrate.output


@pytest.mark.sqlite
def test_sqlite_without_its_options_is_named(monkeypatch):
    assert check_sqlite_options() == []
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", {})
    assert [each.id for each in check_sqlite_options()] == ["backwave.W008"]


def test_a_deploy_check_mentions_that_nothing_is_pruned(configure):
    assert [each.id for each in check_retention()] == ["backwave.I001"]
    configure(RETENTION={"succeeded": "30d"})
    assert check_retention() == []
