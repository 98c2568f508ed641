"""A dashboard process on a workload that a worker is adding to."""

import sys
import time
from contextlib import contextmanager
from functools import partial

import psutil
from django.db import connection

from tests.benchmarks.browsing import browser
from tests.benchmarks.traffic import traffic
from tests.support.processes import ROOT, environment

REFERENCE = 1_000_000
# Seconds in which the worker folds at least once.
PAUSE = 1.5
LARGEST_TENANTS = """
    SELECT value FROM backwave_tag WHERE key = 'tenant'
    GROUP BY value ORDER BY count(*) DESC, value LIMIT 44"""


class Site:
    def __init__(self, client, jobs, tenants, rate, new_browser):
        self._new_browser = new_browser
        self.client, self.rate, self.megabytes = client, rate, 0
        self.scopes = {
            "everything": "",
            "has key order": "has=order",
            "a common label": "label=billing",
            "the largest tenant": f"tag.tenant={tenants[0]}",
            "dead letters": "state=dead_lettered",
            "one tenant": f"tag.tenant={tenants[-1]}",
        }
        self.filters = self.scopes | {
            "one order": "tag.order=T-1",
            "two common labels that never meet": "label=billing&label=orders",
            "a deep page": f"label=billing&state=succeeded&before={jobs // 10}",
            "the last hour": "enqueued_since=-1h",
        }

    def get(self, path):
        milliseconds = self.client.get(f"/ops/{path}")
        resident = psutil.Process(self.client.process.pid).memory_info().rss
        self.megabytes = max(self.megabytes, resident / 2**20)
        return milliseconds

    def get_in_new_process(self, path):
        with self._new_browser() as client:
            return client.get(f"/ops/{path}")

    def page(self, route, name):
        return partial(self.get, f"{route}?{self.filters[name]}")


@contextmanager
def open_site(bench, jobs):
    command = [sys.executable, "-m", "tests.benchmarks.browsing"]
    # A larger workload takes minutes to copy.
    with bench.database(jobs, copy=jobs <= REFERENCE) as database:
        with connection.cursor() as cursor:
            cursor.execute(LARGEST_TENANTS)
            tenants = [value for (value,) in cursor.fetchall()]
        new_browser = partial(browser, command, env=environment(**database.variables), cwd=ROOT)
        with traffic(database) as rate, new_browser() as client:
            yield Site(client, jobs, tenants, rate, new_browser)


def after_a_fold(request):
    """As in a live refresh, the request finds the process's copy of the index out of date."""
    time.sleep(PAUSE)
    return request()
