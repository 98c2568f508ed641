"""Triage and the pages of single failures, against the unfiltered sidebar."""

from functools import partial

from jobs import monitor
from tests.benchmarks.sites import REFERENCE, open_site

ROUNDS = 15


def run(bench):
    with open_site(bench, bench.jobs) as site:
        failures = monitor.list_failures(limit=100)
        incident = max(failures, key=lambda failure: failure.first_at)
        largest = next(failure for failure in failures if failure is not incident)
        paths = {
            "Triage": "dead-letters/",
            "A failure's page: the incident": f"failures/{incident.fingerprint}/",
            "A failure's page: the largest other": f"failures/{largest.fingerprint}/",
            "A failure's page: 30 days": f"failures/{largest.fingerprint}/?period=30d",
        }
        pages = {name: partial(site.get, path) for name, path in paths.items()}
        pages["sidebar"] = site.page("jobs/facets/", "everything")
        times = bench.interleave(pages, rounds=ROUNDS)
    sidebar = times.pop("sidebar")
    # In a small workload, the cost of rendering a page outweighs that of counting.
    at_most = 3 if bench.jobs == REFERENCE else None
    for name, own in times.items():
        figures = {"it": own, "sidebar": sidebar}
        bench.report(name, figures, "ms", ratio=own / sidebar, at_most=at_most)
