"""The same pages on ten times the jobs. A ratio of 0.1 means that time grows as the jobs do.

A page that runs into its time limit fails the run. That of all orders asks for a search.
"""

import psutil

from tests.benchmarks.sites import IDENTIFIER_TABLE, PAGES, SCREENS, open_site

TARGETS = {
    **dict.fromkeys(["List: rows alone", "List: a deep page"], 0.5),
    "List: two labels that never meet": 0.5,
    "Sidebar and chart: failed in the last 7 days": 0.1,
    **dict.fromkeys([*SCREENS, "Sidebar alone", "Timings", "Timings of 30 days"], 0.1),
}
MEMORY_MB = 600


def run(bench):
    many = 10 * bench.jobs
    with open_site(bench, many) as large, open_site(bench, bench.jobs) as small:
        at_large, at_small = (
            site.pages(SCREENS | PAGES | IDENTIFIER_TABLE) for site in (large, small)
        )
        for name in at_large:
            pair = {"large": at_large[name], "small": at_small[name]}
            own, base = bench.interleave(pair, rounds=5, warm_up=1).values()
            work, against = f"{name}, at {many:,} jobs", f"ours at {bench.jobs:,}"
            bench.report(work, own, "ms", against, base, target=TARGETS.get(name))
        megabytes = psutil.Process(large.client.process.pid).memory_info().rss / 2**20
    bench.report("The web process after those", megabytes, "MB", "allowed", MEMORY_MB, target=1)
