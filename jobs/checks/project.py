"""System checks of the settings, the schedules and the dashboard."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from django.apps import apps
from django.conf import settings
from django.contrib.staticfiles import finders
from django.core.checks import CheckMessage, Error, Info, Tags, Warning, register
from django.core.exceptions import ImproperlyConfigured
from django.template import TemplateDoesNotExist, TemplateSyntaxError, loader
from django.urls import (
    NoReverseMatch,
    Resolver404,
    get_script_prefix,
    resolve,
    reverse,
)
from django.utils.module_loading import import_string

from jobs import conf
from jobs.alerts.channels import channel_problem
from jobs.dashboard.account_links import find_sign_in_url
from jobs.schedules import declarations
from jobs.worker.executor.wrappers import load_wrappers

_APPS = ("django.contrib.staticfiles", "django_filters", "django_htmx")
_MIDDLEWARE = (
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
)
# Enough to tell whether a mount is reachable.
_PAGES = ("backwave:overview", "backwave:jobs", "backwave:queues", "backwave_auth:login")


@register("backwave")
def check_settings(**kwargs: Any) -> list[CheckMessage]:
    _, problems = conf.parse()
    if not problems:
        try:
            load_wrappers()
        except ImproperlyConfigured as error:
            problems.append(str(error))
        try:
            if path := conf.config().scope:
                import_string(path)
        except ImportError as error:
            problems.append(f'BACKWAVE["SCOPE"]: {error}.')
    return [Error(problem, id="backwave.E001") for problem in problems]


@register("backwave")
def check_alert_channels(**kwargs: Any) -> list[CheckMessage]:
    config, _ = conf.parse()
    found: list[CheckMessage] = [
        Error(f'BACKWAVE["ALERT_CHANNELS"][{name!r}]: {problem}', id="backwave.E009")
        for name, channel in config.alert_channels.items()
        if (problem := channel_problem(channel))
    ]
    if config.alert_channels and not config.base_url:
        hint = """Set BACKWAVE["BASE_URL"] to the dashboard's address."""
        found.append(Warning("Alerts will have no links.", hint=hint, id="backwave.W007"))
    return found


@register("backwave")
def check_schedules(**kwargs: Any) -> list[CheckMessage]:
    if conf.parse()[1]:
        return []  # Encoding a schedule's arguments needs the settings.
    return [Error(problem, id="backwave.E010") for problem in declarations.find_problems()]


@register("backwave")
def check_time_zones(**kwargs: Any) -> list[CheckMessage]:
    if settings.USE_TZ:
        return []
    return [
        Error(
            "Backwave needs USE_TZ = True.",
            hint="Due times and leases are compared across machines, and a local time is "
            "ambiguous when the clocks change.",
            id="backwave.E002",
        )
    ]


@register("backwave", Tags.urls)
def check_dashboard(**kwargs: Any) -> list[CheckMessage]:
    """A project that only enqueues or runs jobs needs nothing that the pages do."""
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    try:
        reverse("backwave:overview")
    except NoReverseMatch:
        warning = Warning(
            "The dashboard is not in the project's URLs.",
            hint='Add path("ops/", include("jobs.urls")) to urlpatterns, outside any other '
            "namespace. Silence this check in a project that should have no dashboard.",
            id="backwave.W002",
        )
        return [warning]
    return [
        *_missing_apps_and_middleware(),
        *_missing_files(),
        *_missing_sign_in(),
        *_shadowed_mounts(),
    ]


@register("backwave", Tags.security, deploy=True)
def check_encryption(**kwargs: Any) -> list[CheckMessage]:
    config, _ = conf.parse()
    if config.encryption_keys:
        return []
    return [
        Warning(
            "Payloads, output and error text are stored in the clear.",
            hint='Put a key from Fernet.generate_key() in BACKWAVE["ENCRYPTION_KEYS"].',
            id="backwave.W001",
        )
    ]


@register("backwave", deploy=True)
def check_retention(**kwargs: Any) -> list[CheckMessage]:
    if conf.parse()[0].retention:
        return []
    hint = """Set BACKWAVE["RETENTION"], for example to {"succeeded": "30d"}."""
    return [Info("Finished jobs are kept for ever.", hint=hint, id="backwave.I001")]


def _missing_apps_and_middleware() -> Iterator[CheckMessage]:
    for app in _APPS:
        if not apps.is_installed(app):
            yield Error(f'The dashboard needs "{app}" in INSTALLED_APPS.', id="backwave.E004")
    installed = []
    for path in settings.MIDDLEWARE:
        # Django reports an entry that cannot be imported.
        with suppress(ImportError):
            installed.append(import_string(path))
    for path in _MIDDLEWARE:
        needed = import_string(path)
        if not any(isinstance(entry, type) and issubclass(entry, needed) for entry in installed):
            yield Error(f'The dashboard needs "{path}" in MIDDLEWARE.', id="backwave.E005")


def _missing_files() -> Iterator[CheckMessage]:
    editable = "An editable install needs the checkout's {}/ folder in {}."
    try:
        loader.get_template("backwave/message.html")
    except TemplateSyntaxError:
        pass  # A tag library is missing, and so is its app.
    except TemplateDoesNotExist:
        yield Error(
            "The dashboard's templates cannot be found.",
            hint='TEMPLATES needs a DjangoTemplates backend with "APP_DIRS": True. '
            + editable.format("templates", '"DIRS"'),
            id="backwave.E006",
        )
    if not finders.find("backwave/backwave.css"):
        yield Error(
            "The dashboard's static files cannot be found.",
            hint="STATICFILES_FINDERS needs AppDirectoriesFinder. "
            + editable.format("static", "STATICFILES_DIRS"),
            id="backwave.E007",
        )


def _missing_sign_in() -> Iterator[CheckMessage]:
    if find_sign_in_url() is None:
        yield Warning(
            "Nobody can sign in to the dashboard: LOGIN_URL leads nowhere, and there is no admin.",
            hint='Add path("ops/", include("jobs.auth_urls")) to urlpatterns, or point LOGIN_URL '
            "at the project's sign-in page.",
            id="backwave.W003",
        )


def _shadowed_mounts() -> Iterator[CheckMessage]:
    """One warning for each pattern of the host's that answers in place of a page of ours."""
    taken: dict[str, list[str]] = {}
    for name in _PAGES:
        with suppress(NoReverseMatch, Resolver404):
            path = "/" + unquote(reverse(name)).removeprefix(unquote(get_script_prefix()))
            match = resolve(path)
            if ":".join([*match.app_names, match.url_name or ""]) != name:
                pattern = f"'{match.route}' ({match.view_name})"
                taken.setdefault(pattern, []).append(path)
    for pattern, paths in taken.items():
        yield Warning(
            f"The dashboard cannot be reached at {', '.join(paths)}: "
            f"the earlier URL pattern {pattern} answers first.",
            hint="Move the dashboard's includes above that pattern in urlpatterns.",
            id="backwave.W004",
        )
