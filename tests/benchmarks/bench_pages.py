"""Whole dashboard requests: against the peers' admin lists, a smaller size and each other."""

import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlencode

import psutil

from jobs import monitor
from tests.benchmarks.browsing import browser
from tests.benchmarks.contenders import admins
from tests.benchmarks.contenders.running import peers_python
from tests.benchmarks.traffic import traffic
from tests.support.processes import ROOT, environment

REFERENCE = 1_000_000
ROUNDS = 15
MEMORY_MB = 500
# Seconds in which the worker folds at least once.
PAUSE = 1.5


def _suggestions(key, value, within=""):
    search = {"dimension": "tag", "key": key, "value": value, "filter": within}
    return f"jobs/suggestions/?{urlencode(search)}"


OTHER_PAGES = {
    "Overview": "",
    "Overview of 30 days": "?period=30d",
    "Triage": "dead-letters/",
    "Histogram": "jobs/histogram/",
    "Suggestions: keys and labels": "jobs/suggestions/?dimension=key",
    "Suggestions: tenant": _suggestions("tenant", "4"),
    "Suggestions: order": _suggestions("order", "a-10"),
    "Suggestions: order, among dead letters": _suggestions("order", "A", "state=dead_lettered"),
    "Suggestions: order, in the last day": _suggestions("order", "", "enqueued_since=-1d"),
}


class Site:
    """A dashboard process on a workload that a worker is adding to."""

    def __init__(self, client, jobs, rate):
        self.client, self.rate, self.megabytes = client, rate, 0
        tenants = monitor.get_tag_facet("tenant", limit=44)
        self.scopes = {
            "everything": "",
            "has key order": "has=order",
            "a common label": "label=billing",
            "the largest tenant": f"tag.tenant={tenants[0].value}",
            "dead letters": "state=dead_lettered",
            "one tenant": f"tag.tenant={tenants[-1].value}",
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

    def page(self, route, name):
        return partial(self.get, f"{route}?{self.filters[name]}")


def run(bench):
    is_huge = bench.jobs > REFERENCE
    smaller = REFERENCE if is_huge else max(bench.jobs // 100, 1000)
    peers = _load_admins(bench) if bench.vendor == "postgres" and not is_huge else None
    with _site(bench, bench.jobs) as large:
        first = large.get("jobs/facets/")
        bench.report("A process's first sidebar request", {"loading the index": first}, "ms")
        if peers:
            _compare_with_admins(bench, large, peers)
        _compare_with_sidebar(bench, large, at_most=None if is_huge else 3)
        with _site(bench, smaller) as small:
            sites = {f"at {bench.jobs:,}": large, f"at {smaller:,}": small}
            for name in large.filters:
                _compare_sizes(bench, sites, "List page", "jobs/", name, at_most=2)
            for name in large.scopes if is_huge else ():
                _compare_sizes(bench, sites, "Sidebar request", "jobs/facets/", name, at_most=10)
            _compare_after_folds(bench, sites, "List page", "jobs/", "dead letters", at_most=2)
            limit = 10 if is_huge else None
            _compare_after_folds(
                bench, sites, "Sidebar request", "jobs/facets/", "everything", limit
            )
        memory = {"at most": large.megabytes, "allowed": MEMORY_MB}
        bench.report("Web process", memory, "MB", ratio=large.megabytes / MEMORY_MB, at_most=1)
        bench.report("Meanwhile", {"the worker finished": large.rate()}, "jobs/s")


@contextmanager
def _site(bench, jobs):
    command = [sys.executable, "-m", "tests.benchmarks.browsing"]
    with (
        # A larger workload takes minutes to copy.
        bench.database(jobs, copy=jobs <= REFERENCE) as database,
        traffic(database) as rate,
        browser(command, env=environment(), cwd=ROOT) as client,
    ):
        yield Site(client, jobs, rate)


def _load_admins(bench):
    """The command that serves the peers' admin."""
    command = [peers_python(bench), "-m", admins.__name__]

    def load(name):
        subprocess.run([*command, bench.server.url(name), str(bench.jobs)], cwd=ROOT, check=True)
        bench.server.settle(name)

    return [*command, bench.server.url(bench.kept(f"admins_{bench.jobs}", load))]


def _compare_sizes(bench, sites, title, route, name, at_most):
    pages = {size: site.page(route, name) for size, site in sites.items()}
    _report_sizes(bench, f"{title}: {name}", bench.interleave(pages, rounds=ROUNDS), at_most)


def _compare_after_folds(bench, sites, title, route, name, at_most):
    """As in a live refresh, each request finds the process's copy of the index out of date."""

    def later(page):
        time.sleep(PAUSE)
        return page()

    pages = {size: partial(later, site.page(route, name)) for size, site in sites.items()}
    times = bench.interleave(pages, rounds=5, warm_up=0)
    _report_sizes(bench, f"{title} after a fold: {name}", times, at_most)


def _report_sizes(bench, work, times, at_most):
    large, small = times.values()
    bench.report(work, times, "ms", ratio=large / small, at_most=at_most)


def _compare_with_sidebar(bench, site, at_most):
    """With the unfiltered sidebar, which is the quickest of all."""
    pages = {name: partial(site.get, path) for name, path in OTHER_PAGES.items()}
    pages["sidebar"] = site.page("jobs/facets/", "everything")
    pages["dead"] = site.page("jobs/facets/", "dead letters")
    times = bench.interleave(pages, rounds=ROUNDS)
    sidebar = times.pop("sidebar")
    figures = {"it": times["Triage"], "their sidebar": times.pop("dead")}
    ratio = figures["it"] / figures["their sidebar"]
    bench.report("Triage, against the same jobs' sidebar", figures, "ms", ratio=ratio)
    for name, own in times.items():
        figures = {"it": own, "sidebar": sidebar}
        bench.report(name, figures, "ms", ratio=own / sidebar, at_most=at_most)


def _compare_with_admins(bench, site, command):
    with browser(command, cwd=ROOT) as client:
        peers = {name: partial(client.get, path) for name, path in admins.PATHS.items()}
        ours = {name: site.page("jobs/", name) for name in site.scopes}
        times = bench.interleave(peers | ours, rounds=9)
    peers = {name: times.pop(name) for name in peers}
    for name, own in times.items():
        figures, ratio = {"Backwave": own} | peers, min(peers.values()) / own
        bench.report(f"List page: {name}", figures, "ms", ratio=ratio, at_least=20)
