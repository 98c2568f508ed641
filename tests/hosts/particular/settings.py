from pathlib import Path

_checkout = Path(__file__).resolve().parents[3]

SECRET_KEY = "only-for-tests"
ALLOWED_HOSTS = ["testserver"]
TIME_ZONE = "Asia/Kolkata"
LANGUAGE_CODE = "de"
USE_THOUSAND_SEPARATOR = True

DATABASES = {
    alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": alias, "ATOMIC_REQUESTS": True}
    for alias in ("default", "queue")
}
DATABASES["queue"]["OPTIONS"] = {
    "transaction_mode": "IMMEDIATE",
    "init_command": "PRAGMA journal_mode=WAL",
}
BACKWAVE = {"DATABASE": "queue", "METRICS_TOKEN": "scrape"}

INSTALLED_APPS = [
    *(f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions", "staticfiles")),
    "rest_framework.authtoken",
    "jobs",
    "django_htmx",
    "django_filters",
    "tests.hosts.particular",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_checkout / "templates"],
        "APP_DIRS": True,
    }
]

AUTH_USER_MODEL = "particular.Member"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
# Made at each visit, in the working folder.
MIGRATION_MODULES = {"particular": "own_migrations"}
ROOT_URLCONF = "tests.hosts.particular.urls"
LOGIN_URL = "door"

STATIC_URL = "https://cdn.example.com/assets/"
STATIC_ROOT = "collected"
STATICFILES_DIRS = [_checkout / "static"]
STORAGES = {
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}
}

REST_FRAMEWORK = {
    "DATETIME_FORMAT": "%d.%m.%Y",
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.FormParser"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAdminUser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.BrowsableAPIRenderer"],
    "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
    "DEFAULT_THROTTLE_RATES": {"user": "1/day"},
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
    "ALLOWED_VERSIONS": ["v1"],
    "EXCEPTION_HANDLER": "sys.exit",
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Theirs",
    "CAMELIZE_NAMES": True,
    "SCHEMA_PATH_PREFIX_INSERT": "/x",
}
