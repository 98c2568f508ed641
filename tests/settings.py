"""The standalone project's settings, on a throwaway database.

BACKWAVE_TEST_DATABASE_URL selects PostgreSQL. A process that a test starts finds the test's own
database through BACKWAVE_TEST_DATABASE_NAME, and extra BACKWAVE settings as JSON in
BACKWAVE_TEST_SETTINGS.
"""

import atexit
import gc
import json
import os
import shutil
import tempfile

import django

_folder = tempfile.mkdtemp(prefix="backwave-test-")
_owner = os.getpid()
atexit.register(lambda: os.getpid() == _owner and shutil.rmtree(_folder, ignore_errors=True))

os.environ["BACKWAVE_DATA_DIR"] = _folder
os.environ["BACKWAVE_SECRET_KEY"] = "only-for-tests-" * 4
os.environ["BACKWAVE_ENCRYPTION_KEYS"] = "dGVzdHMtb25seS10ZXN0cy1vbmx5LXRlc3RzLW9ubHk="
os.environ["DATABASE_URL"] = os.environ.get("BACKWAVE_TEST_DATABASE_URL", "")

from backwave_dash.settings import *  # noqa: E402, F403
from backwave_dash.settings import BACKWAVE, DATABASES, INSTALLED_APPS  # noqa: E402

if not os.environ["DATABASE_URL"]:
    # A file, not memory, so that real worker processes can open it.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
if name := os.environ.get("BACKWAVE_TEST_DATABASE_NAME"):
    DATABASES["default"]["NAME"] = name
DATABASES["default"]["CONN_MAX_AGE"] = 0

# Shortcuts for pytest and its children. The benchmarks share these settings and must not take them.
if "PYTEST_VERSION" in os.environ:
    gc.set_threshold(20_000)
    if not os.environ["DATABASE_URL"]:
        # No test cuts the power, so no commit needs to wait for the disk.
        _options = DATABASES["default"]["OPTIONS"] = dict(DATABASES["default"]["OPTIONS"])
        _options["init_command"] += "; PRAGMA synchronous=OFF"

BACKWAVE = BACKWAVE | json.loads(os.environ.get("BACKWAVE_TEST_SETTINGS", "{}"))
# Each module of tests.handlers declares job types that worker processes must know too.
INSTALLED_APPS = [*INSTALLED_APPS, "tests.handlers"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Its backend refuses the test client's login(). The lock-out test turns it on.
AXES_ENABLED = False
ROOT_URLCONF = "tests.urls"
TASKS = {"default": {"BACKEND": "jobs.integrations.tasks.Backend", "QUEUES": []}}

# A child process mails only to a server that its test has started.
_smtp = {"host": "127.0.0.1", "port": int(os.environ.get("BACKWAVE_TEST_SMTP_PORT", "1"))}
if django.VERSION >= (6, 1):
    MAILERS = {
        "default": {"BACKEND": "django.core.mail.backends.smtp.EmailBackend", "OPTIONS": _smtp}
    }
else:
    EMAIL_HOST, EMAIL_PORT = _smtp.values()
