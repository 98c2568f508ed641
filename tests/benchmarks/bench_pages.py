"""Whole dashboard requests: against a smaller size and each other."""

from functools import partial
from urllib.parse import urlencode

from tests.benchmarks.sites import REFERENCE, after_a_fold, open_site

ROUNDS = 15
MEMORY_MB = 500


def _suggestions(key, value, within=""):
    search = {"key": key, "value": value, "filter": within}
    return f"jobs/suggestions/?{urlencode(search)}"


OTHER_PAGES = {
    "Overview": "",
    "Overview of 30 days": "?period=30d",
    "Triage": "dead-letters/",
    "Table of every tenant, by failure rate": "jobs/breakdown/?by=tag.tenant&sort=failure_rate",
    "Histogram": "jobs/histogram/",
    "Suggestions: keys and labels": "jobs/suggestions/?dimension=key",
    "Suggestions: tenant": _suggestions("tenant", "4"),
    "Suggestions: order": _suggestions("order", "a-10"),
    "Suggestions: order, among dead letters": _suggestions("order", "A", "state=dead_lettered"),
    "Suggestions: order, in the last day": _suggestions("order", "", "enqueued_since=-1d"),
}
# The index has no bitmaps for an identifier's values, so these have no target.
IDENTIFIER_PAGES = {
    "Table of every order": "jobs/breakdown/?by=tag.order",
    "Table of the orders that contain a text": "jobs/breakdown/?by=tag.order&search=2095",
}


def run(bench):
    is_huge = bench.jobs > REFERENCE
    smaller = REFERENCE if is_huge else max(bench.jobs // 100, min(bench.jobs // 2, 1000))
    with open_site(bench, bench.jobs) as large:
        _compare_with_sidebar(bench, large, at_most=None if is_huge else 3)
        # Millions of orders take longer than a page's time limit.
        if not is_huge:
            _time_identifier_pages(bench, large)
        with open_site(bench, smaller) as small:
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


def _compare_sizes(bench, sites, title, route, name, at_most):
    pages = {size: site.page(route, name) for size, site in sites.items()}
    _report_sizes(bench, f"{title}: {name}", bench.interleave(pages, rounds=ROUNDS), at_most)


def _compare_after_folds(bench, sites, title, route, name, at_most):
    pages = {size: partial(after_a_fold, site.page(route, name)) for size, site in sites.items()}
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


def _time_identifier_pages(bench, site):
    pages = {name: partial(site.get, path) for name, path in IDENTIFIER_PAGES.items()}
    for name, own in bench.interleave(pages, rounds=3).items():
        bench.report(name, {"it": own}, "ms")
