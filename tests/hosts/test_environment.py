"""The standalone project's settings, and what its command says when they are wrong."""

import os
import runpy
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import ImproperlyConfigured

from backwave_dash import environment
from tests.support.processes import ROOT

pytestmark = pytest.mark.database_independent

POSTGRES = "postgres://ann:s3cret@db.example.com/jobs"


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Evaluates the settings in an empty folder, with only the given variables."""
    monkeypatch.chdir(tmp_path)

    def load(**variables):
        monkeypatch.setattr(os, "environ", variables)
        return runpy.run_path(ROOT / "backwave_dash" / "settings.py")

    return load


def test_with_the_default_sqlite_keys_are_made_once_for_the_owner_only(load, tmp_path):
    first, second = load(), load(DATABASE_URL=" ")
    assert first["DEBUG"] is False
    assert len(first["SECRET_KEY"]) >= 50
    assert len(first["BACKWAVE"]["ENCRYPTION_KEYS"]) == 1
    assert all(first[name] == second[name] for name in ("SECRET_KEY", "BACKWAVE"))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {"backwave-data": 0o700, "secret-key": 0o600, "encryption-keys": 0o600}


def test_starts_that_race_agree_on_one_key(load):
    load()
    with ThreadPoolExecutor(8) as pool:
        keys = pool.map(lambda n: environment.load_or_create_key("raced", lambda: str(n)), range(8))
    assert len(set(keys)) == 1


def test_keys_in_the_environment_are_not_written_down(load, tmp_path):
    loaded = load(BACKWAVE_SECRET_KEY="s", BACKWAVE_ENCRYPTION_KEYS=" new, old\n")
    assert (loaded["SECRET_KEY"], loaded["BACKWAVE"]) == ("s", {"ENCRYPTION_KEYS": ["new", "old"]})
    assert list((tmp_path / "backwave-data").iterdir()) == []


def test_no_key_is_made_for_a_shared_database(load, tmp_path):
    loaded = load(DATABASE_URL=POSTGRES, BACKWAVE_SECRET_KEY="s")
    assert loaded["DATABASES"]["default"]["HOST"] == "db.example.com"
    assert (loaded["BACKWAVE"], list(tmp_path.iterdir())) == ({}, [])
    assert load(BACKWAVE_JOBS_DATABASE_URL=POSTGRES)["BACKWAVE"] == {"DATABASE": "jobs"}


def test_an_emptied_key_file_is_not_replaced(load, tmp_path):
    load()
    (tmp_path / "backwave-data" / "encryption-keys").write_text("")
    with pytest.raises(ImproperlyConfigured, match="encryption-keys is empty"):
        load()


def test_an_address_as_people_type_it(load):
    loaded = load(BACKWAVE_URL=" HTTPS://Example.com:8443/ops/ ")
    assert "example.com" in loaded["ALLOWED_HOSTS"]
    assert loaded["CSRF_TRUSTED_ORIGINS"] == ["https://example.com:8443"]
    assert (loaded["FORCE_SCRIPT_NAME"], loaded["SESSION_COOKIE_SECURE"]) == ("/ops", True)


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("DATABASE_URL", POSTGRES, "BACKWAVE_SECRET_KEY"),
        ("DATABASE_URL", "jobs.db", None),
        ("DATABASE_URL", "mysql://ann:s3cret@db/jobs", None),
        ("DATABASE_URL", "postgres://ann:s3cret/@db:x/jobs", None),
        ("DATABASE_URL", "sqlite://:memory:", None),
        ("BACKWAVE_JOBS_DATABASE_URL", "s3cret", None),
        ("BACKWAVE_DATA_DIR", str(ROOT / "manage.py"), None),
        ("BACKWAVE_DEBUG", "maybe", None),
        ("BACKWAVE_SETTINGS", "{'METRICS_TOKEN': 's3cret'}", None),
        ("BACKWAVE_SETTINGS", "[]", None),
        ("BACKWAVE_TIME_ZONE", "Asia", None),
        ("BACKWAVE_TIME_ZONE", "../x", None),
        ("BACKWAVE_URL", "jobs.example.com", None),
        ("BACKWAVE_URL", "https://jobs.example.com:x", None),
        ("BACKWAVE_URL", "https://jobs example.com", None),
    ],
)
def test_a_bad_variable_is_named_and_no_secret_is_quoted(load, name, value, named):
    with pytest.raises(ImproperlyConfigured, match=named or name) as raised:
        load(**{name: value})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("DATABASE_URL=jobs.db backwave-dash migrate", "DATABASE_URL must look like"),
        ("BACKWAVE_ENCRYPTION_KEYS=abc backwave-dash migrate", "is not a Fernet key"),
        ("backwave-dash serve", "Run: backwave-dash migrate"),
        ("backwave-dash backwave_roles", "Run migrate first"),
        ("backwave-dash backwave_worker --burst", "migrate"),
        (
            "BACKWAVE_SECRET_KEY=s DATABASE_URL=sqlite:///no/db backwave-dash serve",
            "cannot be used",
        ),
    ],
)
def test_the_command_explains_without_a_traceback(shell, command, said):
    output = shell.run(command, status=1)
    assert said in output
    assert "Traceback" not in output
