"""The ``BACKWAVE`` setting: its names, defaults and checks."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from cryptography.fernet import Fernet
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from jobs.core.durations import parse_duration
from jobs.core.fields import MAX_RELEASE_LENGTH
from jobs.core.states import FINISHED_STATES, JobState
from jobs.core.tags import checked_key, checked_text

MAX_NAME_LENGTH = 100
"""Of a channel, an alert or a view."""


@dataclass(frozen=True, slots=True)
class Channel:
    """Where alerts go: one of the two. Either may hold a secret."""

    email: tuple[str, ...] = field(default=(), repr=False)
    apprise: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Config:
    """Each field is the lower-case name of a key in ``BACKWAVE``."""

    database: str = "default"
    encryption_keys: tuple[str, ...] = field(default=(), repr=False)
    max_payload_bytes: int = 1024 * 1024
    max_output_bytes: int = 1024 * 1024
    max_json_depth: int = 100
    max_error_bytes: int = 64 * 1024
    deploy_grace: timedelta = timedelta(minutes=15)
    notify: bool = True
    retention: Mapping[JobState, timedelta] = field(default_factory=dict)
    inherit_keys: tuple[str, ...] = ()
    job_wrappers: tuple[str, ...] = ()
    facet_index: bool = True
    query_time_limit: timedelta = timedelta(seconds=5)
    refresh_interval: timedelta = timedelta(seconds=5)
    celery_lease: timedelta = timedelta(seconds=60)
    celery_max_delay: timedelta = timedelta(seconds=0.5)
    metrics_token: str | None = field(default=None, repr=False)
    metrics_tag_keys: tuple[str, ...] = ()
    metrics_max_series: int = 100
    capture_logs: str = "failed"
    release: str | None = None
    alert_channels: Mapping[str, Channel] = field(default_factory=dict)
    alert_interval: timedelta = timedelta(seconds=30)
    base_url: str | None = None
    scope: str | None = None


def _alias(value: object) -> str:
    if not isinstance(value, str) or value not in settings.DATABASES:
        raise ValueError(f"must be an alias in DATABASES: {', '.join(settings.DATABASES)}")
    return value


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be True or False")
    return value


def _positive_integer(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError("must be a whole number above zero")
    return value


def _duration(value: object) -> timedelta:
    if isinstance(value, str):
        return parse_duration(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = timedelta(seconds=value)
    if not isinstance(value, timedelta) or value < timedelta(0):
        raise ValueError('must be a timedelta, text such as "15min" or seconds, and not negative')
    return value


def _positive_duration(value: object) -> timedelta:
    if not (duration := _duration(value)):
        raise ValueError("must be above zero")
    return duration


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
        raise ValueError("must be a list of strings")
    return tuple(value)


def _tag_keys(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(checked_key(key) for key in _strings(value)))


def _fernet_keys(value: object) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        # Fernet.generate_key() returns bytes.
        value = [key.decode() if isinstance(key, bytes) else key for key in value]
    keys = _strings(value)
    for position, key in enumerate(keys, 1):
        try:
            Fernet(key)
        except ValueError:
            raise ValueError(
                f"entry {position} is not a Fernet key; make one with Fernet.generate_key()"
            ) from None
    return keys


def _token(value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise ValueError("must be a string or None")
    return value or None


def _log_mode(value: object) -> object:
    if value not in ("failed", "all", "off"):
        raise ValueError('must be "failed", "all" or "off"')
    return value


def _release(value: object) -> str | None:
    """Trimmed, since it often comes from a file or a command's output. Empty is not set."""
    if value is not None and not isinstance(value, str):
        raise ValueError("must be a string or None")
    name = (value or "").strip()
    return checked_text(name, "It", MAX_RELEASE_LENGTH, ValueError) if name else None


def _channels(value: object) -> dict[str, Channel]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise ValueError("must be a dict from names to channels")
    return {
        checked_text(name, "A name", MAX_NAME_LENGTH, ValueError): _channel(name, given)
        for name, given in value.items()
    }


def _channel(name: str, given: object) -> Channel:
    match given:
        case {"email": str(address), **rest} if not rest:
            return _channel(name, {"email": [address]})
        case {"email": [_, *_] as addresses, **rest} if not rest:
            if all(isinstance(each, str) and "@" in each for each in addresses):
                return Channel(email=tuple(each.strip() for each in addresses))
        case {"apprise": str(url), **rest} if "://" in url and not rest:
            return Channel(apprise=url.strip())
    raise ValueError(f'{name!r} must be {{"email": [addresses]}} or {{"apprise": url}}')


def _base_url(value: object) -> str | None:
    if not (text := (_token(value) or "").strip()):
        return None
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.netloc or url.query or url.fragment:
        raise ValueError("must be an address such as https://example.com/ops/")
    return text.rstrip("/")


def _dotted_path(value: object) -> str | None:
    if value is not None and not (isinstance(value, str) and "." in value):
        raise ValueError('must be the dotted path of a function, such as "shop.access.scope_of"')
    return value


def _retention(value: object) -> dict[JobState, timedelta]:
    if not isinstance(value, Mapping) or not set(value) <= set(FINISHED_STATES):
        raise ValueError(f"must map finished states ({', '.join(FINISHED_STATES)}) to ages")
    return {JobState(state): _age(age) for state, age in value.items() if age is not None}


def _age(value: object) -> timedelta:
    """An age must have a unit: 30, meant as days but read as seconds, would delete the history."""
    return _duration(value if isinstance(value, timedelta) else str(value))


_PARSERS: dict[str, Callable[[object], Any]] = {
    "DATABASE": _alias,
    "ENCRYPTION_KEYS": _fernet_keys,
    "MAX_PAYLOAD_BYTES": _positive_integer,
    "MAX_OUTPUT_BYTES": _positive_integer,
    "MAX_JSON_DEPTH": _positive_integer,
    "MAX_ERROR_BYTES": _positive_integer,
    "DEPLOY_GRACE": _duration,
    "NOTIFY": _boolean,
    "RETENTION": _retention,
    "INHERIT_KEYS": _tag_keys,
    "JOB_WRAPPERS": _strings,
    "FACET_INDEX": _boolean,
    "QUERY_TIME_LIMIT": _positive_duration,
    "REFRESH_INTERVAL": _positive_duration,
    "CELERY_LEASE": _positive_duration,
    "CELERY_MAX_DELAY": _positive_duration,
    "METRICS_TOKEN": _token,
    "METRICS_TAG_KEYS": _tag_keys,
    "METRICS_MAX_SERIES": _positive_integer,
    "CAPTURE_LOGS": _log_mode,
    "RELEASE": _release,
    "ALERT_CHANNELS": _channels,
    "ALERT_INTERVAL": _positive_duration,
    "BASE_URL": _base_url,
    "SCOPE": _dotted_path,
}


def parse() -> tuple[Config, list[str]]:
    """The valid part of ``settings.BACKWAVE``, and a message for each fault in the rest."""
    given = getattr(settings, "BACKWAVE", {})
    if not isinstance(given, Mapping):
        return Config(), ["BACKWAVE must be a dict."]
    values, problems = {}, []
    for name, value in given.items():
        if name not in _PARSERS:
            near = difflib.get_close_matches(str(name).upper(), _PARSERS, n=1)
            hint = f' Did you mean "{near[0]}"?' if near else ""
            problems.append(f'BACKWAVE["{name}"] is not a setting.{hint}')
            continue
        try:
            values[name.lower()] = _PARSERS[name](value)
        except (ValueError, OverflowError) as error:
            problems.append(f'BACKWAVE["{name}"]: {str(error).rstrip(".")}.')
    return Config(**values), problems


@cache
def config() -> Config:
    parsed, problems = parse()
    if problems:
        raise ImproperlyConfigured(" ".join(problems))
    return parsed


@receiver(setting_changed)
def _clear_cache(*, setting: str, **kwargs: object) -> None:
    if setting == "BACKWAVE":
        config.cache_clear()
