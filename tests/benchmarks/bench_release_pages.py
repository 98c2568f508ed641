"""The sidebar request and the list page, warm, against the last release's."""

from tests.benchmarks.against_release import compare
from tests.benchmarks.sites import open_site

REQUESTS = [("Sidebar request", "jobs/facets/", 1.1), ("List page", "jobs/", 1.3)]


def run(bench):
    with (
        open_site(bench, bench.jobs) as today,
        open_site(bench, bench.jobs, release=True) as release,
    ):
        for title, route, limit in REQUESTS:
            for name in today.scopes:
                pages = today.page(route, name), release.page(route, name)
                work = f"{title}: {name}"
                compare(bench, work, *pages, "ms", rounds=61, warm_up=2, at_most=limit)
