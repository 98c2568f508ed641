"""A dashboard process on a workload that a worker is adding to, and every kind of page on it."""

import sys
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

from jobs import JobQuery, monitor
from tests.benchmarks.browsing import browser
from tests.benchmarks.harness import REFERENCE
from tests.benchmarks.scopes import make_scopes
from tests.benchmarks.traffic import traffic
from tests.support.processes import ROOT, environment

WIDE = "nearly every job"
_LIST = "jobs/?{filter}", "jobs/counts/?{filter}"
_COMPARE = "timings/compare/?{filter}&old=v41&new=v42"
_SUGGEST = "jobs/suggestions/?{form}&"

# Each is a scope, and the requests whose times are added up. A list screen has two: the rows, and
# the sidebar with the chart.
SCREENS = {
    f"List screen: {scope}": (scope, *_LIST)
    for scope in (WIDE, "a common label", "the largest tenant", "one tenant", "dead letters")
}
PAGES = {
    "List: rows alone": (WIDE, "jobs/?{filter}"),
    "List: a deep page": ("a common label", "jobs/?{filter}&state=succeeded&before={deep}"),
    "List: two labels that never meet": ("a common label", "jobs/?{filter}&label=orders"),
    "List: slowest first": (WIDE, "jobs/?{filter}&first=slowest"),
    "Sidebar alone": (WIDE, "jobs/facets/?{filter}"),
    "Sidebar and chart: failed in the last 7 days": (WIDE, _LIST[1] + "&failed_since=-7d"),
    "Suggestions: tenants": (WIDE, _SUGGEST + "key=tenant&value=4"),
    "Suggestions: orders": (WIDE, _SUGGEST + "key=order&value=a-10"),
    "A job's page": (WIDE, "jobs/{job}/"),
    # Its history of failures comes from the attempts' table, so a longer period costs more.
    "Overview": (WIDE, "?{filter}"),
    "Overview of 30 days": (WIDE, "?{filter}&period=30d"),
    "Dead letters": (WIDE, "dead-letters/?{filter}"),
    "The largest failure's page": (WIDE, "failures/{failure}/?{filter}"),
    "Timings": (WIDE, "timings/?{filter}"),
    "Timings of 30 days": (WIDE, "timings/?{filter}&period=30d"),
    "Timings of 30 days, by p95": (WIDE, "timings/?{filter}&period=30d&sort=run_p95"),
    "Two releases compared, by tenant": (WIDE, _COMPARE + "&by=tag.tenant"),
    "Two releases compared, by type": (WIDE, _COMPARE),
    "Full table of tenants": (WIDE, "jobs/breakdown/?{filter}&by=tag.tenant&sort=failure_rate"),
    "The header's count of dead letters": (WIDE, "dead-letters/tally/"),
    "Queues": (WIDE, "queues/"),
}
# The index has no bitmaps for an identifier's values.
_ORDERS = "jobs/breakdown/?{filter}&by=tag.order"
IDENTIFIER_TABLE = {
    "Full table of orders": (WIDE, _ORDERS),
    "Full table of orders, searched": (WIDE, _ORDERS + "&search=a-10421"),
}


class Site:
    def __init__(self, client, jobs):
        self.client, self.scopes = client, make_scopes()
        largest = max(monitor.list_failures(limit=100), key=lambda each: each.dead_letters)
        self.values = {"deep": jobs // 10, "failure": largest.fingerprint}
        dead_letters = monitor.list_jobs(JobQuery(state="dead_lettered"), limit=200)
        self.job_ids = (job.id for job in dead_letters)

    def pages(self, table):
        """By name, functions that return the page's milliseconds, with a new filter each time."""
        return {name: partial(self._get, *page) for name, page in table.items()}

    def _get(self, scope, *paths):
        filter = self.scopes[scope]().parameters
        values = self.values | {"filter": filter, "form": urlencode({"filter": filter})}
        if "{job}" in paths[0]:
            values["job"] = next(self.job_ids)
        return sum(self.client.get(f"/ops/{path.format(**values)}") for path in paths)


@contextmanager
def open_site(bench, jobs):
    command = [sys.executable, "-m", "tests.benchmarks.browsing"]
    with (
        # A larger workload takes minutes to copy.
        bench.database(jobs, copy=jobs <= REFERENCE) as database,
        traffic(database),
        browser(command, env=environment(), cwd=ROOT) as client,
    ):
        yield Site(client, jobs)
