"""Settings of the demo: the standalone project's, cut off from every real database and key."""

import os

_folder = os.environ.get("BACKWAVE_DEMO_DIR", "").strip() or "backwave-demo"
for _name in list(os.environ):
    _allowed = _name in ("BACKWAVE_DEMO_DIR", "BACKWAVE_TIME_ZONE", "BACKWAVE_DEBUG")
    if _name == "DATABASE_URL" or (_name.startswith("BACKWAVE_") and not _allowed):
        del os.environ[_name]
os.environ["BACKWAVE_DATA_DIR"] = _folder

from backwave_dash.settings import *  # noqa: E402, F403
from backwave_dash.settings import BACKWAVE, DATABASES, INSTALLED_APPS, LOGGING  # noqa: E402

# Even in a real data folder, signing in without a password must not open real jobs.
DATABASES["default"]["NAME"] = DATABASES["default"]["NAME"].with_name("demo.sqlite3")
# The last release of the seeded jobs.
BACKWAVE["RELEASE"] = "v42"
INSTALLED_APPS = [*INSTALLED_APPS, "backwave_dash.sample.accounts", "backwave_dash.sample.runs"]
ROOT_URLCONF = "backwave_dash.sample.urls"
# Cookies are shared between ports, and a real dashboard may be running on another.
SESSION_COOKIE_NAME = "backwave_demo_session"
BACKWAVE["SCOPE"] = "backwave_dash.sample.sign_in.scope_of"
BACKWAVE["CAPTURE_LOGS"] = "all"
# The sample jobs' records go to their pages, and not to the terminal.
LOGGING["handlers"]["nowhere"] = {"class": "logging.NullHandler"}
LOGGING["loggers"]["backwave_dash.sample.jobs"] = {
    "level": "INFO",
    "handlers": ["nowhere"],
    "propagate": False,
}
