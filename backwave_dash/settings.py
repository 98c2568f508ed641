"""Settings of the standalone project. docs/production.md lists the variables that they read."""

import secrets
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cryptography.fernet import Fernet
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from backwave_dash import environment

DEBUG = environment.flag("BACKWAVE_DEBUG")

_default_database = environment.database("DATABASE_URL")
DATABASES = {"default": _default_database or environment.default_database()}
BACKWAVE: dict[str, Any] = environment.json_object("BACKWAVE_SETTINGS")
if _jobs_database := environment.database("BACKWAVE_JOBS_DATABASE_URL"):
    # Another project's database. Users and sessions stay in ours, so its own are left alone.
    DATABASES["jobs"] = _jobs_database
    BACKWAVE["DATABASE"] = "jobs"

SECRET_KEY = environment.text("BACKWAVE_SECRET_KEY")
if _default_database and not SECRET_KEY:
    raise ImproperlyConfigured(
        "Set BACKWAVE_SECRET_KEY. With DATABASE_URL no key is generated, "
        "because hosts that share a database must share their keys."
    )
SECRET_KEY = SECRET_KEY or environment.load_or_create_key(
    "secret-key", lambda: secrets.token_urlsafe(50)
)

if _keys := environment.string_list("BACKWAVE_ENCRYPTION_KEYS"):
    BACKWAVE["ENCRYPTION_KEYS"] = _keys
elif not (_default_database or _jobs_database or "ENCRYPTION_KEYS" in BACKWAVE):
    _stored_keys = environment.load_or_create_key(
        "encryption-keys", lambda: Fernet.generate_key().decode()
    )
    BACKWAVE["ENCRYPTION_KEYS"] = _stored_keys.replace(",", " ").split()
if _release := environment.text("BACKWAVE_RELEASE"):
    BACKWAVE["RELEASE"] = _release
if _token := environment.text("BACKWAVE_METRICS_TOKEN"):
    BACKWAVE["METRICS_TOKEN"] = _token

_local_hosts = ("localhost", "127.0.0.1", "[::1]")
ALLOWED_HOSTS = environment.string_list("BACKWAVE_ALLOWED_HOSTS") or [*_local_hosts]
_prefix = ""
if _url := environment.address("BACKWAVE_URL"):
    ALLOWED_HOSTS.append(split_domain_port(_url.netloc)[0])
    CSRF_TRUSTED_ORIGINS = [f"{_url.scheme}://{_url.netloc.lower()}"]
    BACKWAVE.setdefault("BASE_URL", _url.geturl())
    _prefix = _url.path
    FORCE_SCRIPT_NAME = _prefix or None
    if _url.scheme == "https":
        SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
        SECURE_HSTS_SECONDS = 365 * 24 * 3600
        # These ask for HSTS on subdomains and for preloading, which bind sites other than this.
        SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_htmx",
    "jobs",
    "backwave_dash",
    "backwave_dash.sample",
]
if find_spec("rest_framework"):
    INSTALLED_APPS.append("rest_framework.authtoken")

MIDDLEWARE = [
    "backwave_dash.health.HealthMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("UserAttributeSimilarity", "MinimumLength", "CommonPassword", "NumericPassword")
]
# By name and address together, so that a stranger's guesses do not lock the real user out.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_USERNAME_CALLABLE = "backwave_dash.lockout.user_name"
AXES_LOCKOUT_CALLABLE = "backwave_dash.lockout.locked_out"
# Browsers send a host's cookies to all of its ports and paths, where "sessionid" may be taken.
SESSION_COOKIE_NAME = "backwave_session"

# A wheel holds these two folders inside the app; a checkout has them at its top.
_checkout = Path(__file__).resolve().parent.parent
_in_checkout = (_checkout / "templates" / "backwave").is_dir()

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_checkout / "templates"] if _in_checkout else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = f"{_prefix}/static/"
STATICFILES_DIRS = [_checkout / "static"] if _in_checkout else []
WHITENOISE_USE_FINDERS = True

ROOT_URLCONF = "backwave_dash.urls"
WSGI_APPLICATION = "backwave_dash.wsgi.application"
CSRF_FAILURE_VIEW = "jobs.dashboard.error_pages.stale_form"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = f"{_prefix}/"
LOGOUT_REDIRECT_URL = "login"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = environment.time_zone("BACKWAVE_TIME_ZONE")
USE_TZ = True

LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"jobs": {"level": "INFO"}},
}
