"""A host project's own tests, under Django's runner, publish tasks."""

import subprocess
import sys

import pytest

from tests.support.processes import ROOT, environment

pytestmark = [pytest.mark.database_independent, pytest.mark.slow]

SETTINGS = """
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "real.sqlite3"}}
INSTALLED_APPS = ["jobs"]
SECRET_KEY = "only-for-tests"
"""
TESTS = """
import atexit
import unittest

from celery import Celery
from django import test

from jobs import monitor
from jobs.integrations.celery import install

app = Celery(broker="memory://")
install(app)
atexit.register(app.send_task, "late")


class WithoutDatabase(unittest.TestCase):
    def test(self):
        app.send_task("plain")


class RolledBack(test.TestCase):
    def test(self):
        with self.assertNumQueries(0):
            app.send_task("rolled-back")
        self.assertEqual(monitor.count_jobs(), 0)


class Committed(test.TransactionTestCase):
    def test(self):
        app.send_task("committed")
        self.assertEqual([job.wire_name for job in monitor.list_jobs()], ["committed"])
"""


def test_the_real_database_is_never_opened(tmp_path):
    (tmp_path / "host_settings.py").write_text(SETTINGS)
    (tmp_path / "test_host.py").write_text(TESTS)
    env = environment(DJANGO_SETTINGS_MODULE="host_settings", PYTHONPATH=f"{ROOT}:{tmp_path}")
    env = {name: value for name, value in env.items() if not name.startswith("CELERY_")}
    real = tmp_path / "real.sqlite3"

    # Alone, the second gets no test database at all.
    for label in ("test_host", "test_host.WithoutDatabase"):
        command = [sys.executable, "-m", "django", "test", label]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

        assert done.returncode == 0, done.stderr
        # It has no tables, so a write would be logged as an outage.
        assert "recorded" not in done.stderr
        assert not real.exists()
