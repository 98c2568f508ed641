"""What the standalone project reads from the environment and keeps in its data folder."""

import contextlib
import json
import os
import tempfile
import zoneinfo
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

SQLITE = "django.db.backends.sqlite3"
POSTGRES = "django.db.backends.postgresql"
SQLITE_OPTIONS = {
    "transaction_mode": "IMMEDIATE",
    "timeout": 30,
    "init_command": "PRAGMA journal_mode=WAL",
}
# psycopg's own limit is over two minutes.
POSTGRES_OPTIONS: dict[str, object] = {"connect_timeout": 5}


def text(name: str) -> str:
    """A variable's value. One that is blank counts as not set."""
    return os.environ.get(name, "").strip()


def string_list(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def flag(name: str) -> bool:
    value = text(name).lower()
    if value not in ("1", "true", "yes", "on", "", "0", "false", "no", "off"):
        raise ImproperlyConfigured(f"{name} must be true or false, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def json_object(name: str) -> dict[str, Any]:
    try:
        value = json.loads(text(name) or "{}")
    except ValueError as error:
        raise ImproperlyConfigured(f"{name} is not valid JSON. {error}.") from None
    if not isinstance(value, dict):
        raise ImproperlyConfigured(f'{name} must be a JSON object, such as {{"NOTIFY": false}}.')
    return value


def time_zone(name: str) -> str:
    zone = text(name) or "UTC"
    try:
        zoneinfo.ZoneInfo(zone)
    except (KeyError, ValueError, OSError):
        raise ImproperlyConfigured(
            f"{name} must name a time zone, such as Europe/Paris or UTC, not {zone!r}."
        ) from None
    return zone


def address(name: str) -> SplitResult | None:
    if not text(name):
        return None
    with contextlib.suppress(ValueError):
        url = urlsplit(text(name).rstrip("/"))
        plain = not (url.query or url.fragment or url.username) and url.port != 0
        if url.scheme in ("http", "https") and split_domain_port(url.netloc)[0] and plain:
            return url
    raise ImproperlyConfigured(f"{name} must be an address such as https://jobs.example.com.")


def database(name: str) -> dict[str, Any] | None:
    if not text(name):
        return None
    try:
        parsed = dict(dj_database_url.parse(text(name), conn_max_age=600, conn_health_checks=True))
    except ValueError:
        # The library's message may quote the URL, and with it a password.
        parsed = {}
    if parsed.get("ENGINE") not in (SQLITE, POSTGRES) or parsed["NAME"] == ":memory:":
        raise ImproperlyConfigured(
            f"{name} must look like postgres://USER:PASSWORD@HOST:5432/NAME or sqlite:////PATH, "
            "with special characters percent-encoded."
        )
    options = SQLITE_OPTIONS if parsed["ENGINE"] == SQLITE else POSTGRES_OPTIONS
    parsed["OPTIONS"] = options | parsed.get("OPTIONS", {})  # type: ignore[operator]
    # A server-side cursor does not survive PgBouncer's transaction mode.
    return parsed | {"DISABLE_SERVER_SIDE_CURSORS": True}


def default_database() -> dict[str, Any]:
    with _data_folder() as folder:
        return {"ENGINE": SQLITE, "NAME": folder / "backwave.sqlite3", "OPTIONS": SQLITE_OPTIONS}


def load_or_create_key(file_name: str, generate: Callable[[], str]) -> str:
    """The text of a file in the data folder, which is generated the first time."""
    with _data_folder() as folder:
        path = folder / file_name
        if not path.exists():
            # Linking a finished, owner-only file means that processes which start together agree.
            with tempfile.NamedTemporaryFile("w", dir=folder) as temporary:
                temporary.write(generate())
                temporary.flush()
                os.fsync(temporary.fileno())
                with contextlib.suppress(FileExistsError):
                    os.link(temporary.name, path)
        key = path.read_text(errors="replace").strip()
    if not key:
        raise ImproperlyConfigured(f"{path} is empty. Restore it, or delete it to get a new key.")
    return key


@contextlib.contextmanager
def _data_folder() -> Iterator[Path]:
    folder = Path(text("BACKWAVE_DATA_DIR") or "backwave-data").expanduser().resolve()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise ImproperlyConfigured(
            f"{folder} cannot be the data folder: {error.strerror}. Set BACKWAVE_DATA_DIR."
        ) from None
