"""A process's first request, and the pages of timings: against the sidebar, or a smaller size."""

from functools import partial

from tests.benchmarks.sites import REFERENCE, open_site

ROUNDS = 9
MEMORY_MB = 600
FIRST_REQUEST_MS = 1000

WITH_TARGET = {"Timings": "timings/", "Timings of 30 days": "timings/?period=30d"}
PAGES = WITH_TARGET | {
    "Timings of 30 days, sorted by p95": "timings/?period=30d&sort=run_p95",
    "Two releases by type": "timings/compare/?old=v41&new=v42",
    "Two releases by tenant": "timings/compare/?old=v41&new=v42&by=tag.tenant",
    "The slowest jobs": "jobs/?first=slowest",
}
FIRST_PAGES = {
    "list": "jobs/",
    "sidebar and chart": "jobs/counts/",
    "the same for a common label": "jobs/counts/?label=billing",
    "overview": "",
    "timings": "timings/",
    "triage": "dead-letters/",
}


def run(bench):
    with open_site(bench, bench.jobs) as site:
        for name, path in FIRST_PAGES.items():
            first = {"it": partial(site.get_in_new_process, path)}
            figures = bench.interleave(first, rounds=3, warm_up=0) | {"allowed": FIRST_REQUEST_MS}
            ratio = figures["it"] / FIRST_REQUEST_MS
            bench.report(
                f"A process's first request: {name}", figures, "ms", ratio=ratio, at_most=1
            )
        if bench.jobs > REFERENCE:
            with open_site(bench, REFERENCE) as smaller:
                _compare(bench, site, f"at {REFERENCE:,}", smaller.get, at_most=10)
        else:
            _compare(bench, site, "sidebar", lambda _: site.get("jobs/facets/"), at_most=8)
        for path in FIRST_PAGES.values():
            site.get(path)
        memory = {"at most": site.megabytes, "allowed": MEMORY_MB}
        bench.report("Web process", memory, "MB", ratio=site.megabytes / MEMORY_MB, at_most=1)


def _compare(bench, site, other, get_other, at_most):
    for name, path in PAGES.items():
        contenders = {"it": partial(site.get, path), other: partial(get_other, path)}
        times = bench.interleave(contenders, rounds=ROUNDS)
        limit = at_most if name in WITH_TARGET else None
        bench.report(name, times, "ms", ratio=times["it"] / times[other], at_most=limit)
