"""The list screen for a user with a scope, against the same screen without one.

Each scope has the largest tenants, and each request a filter that the process has not seen.
"""

import os
import sys
from contextlib import ExitStack

from jobs import JobScope, monitor
from tests.benchmarks.browsing import browser
from tests.benchmarks.sites import WIDE, Site, open_site
from tests.support.processes import ROOT, environment

SIZES = (1, 50, 1000)
SCREEN = {"screen": (WIDE, "jobs/?{filter}", "jobs/counts/?{filter}")}


def scope_of(user):
    return JobScope("tenant", os.environ["TENANTS"].split())


def run(bench):
    with ExitStack() as stack:
        screens = {None: stack.enter_context(open_site(bench, bench.jobs)).pages(SCREEN)["screen"]}
        tenants = [facet.value for facet in monitor.get_tag_facet("tenant")]
        command = [sys.executable, "-m", "tests.benchmarks.browsing"]
        for size in SIZES:
            env = environment({"SCOPE": f"{__name__}.scope_of"}, TENANTS=" ".join(tenants[:size]))
            client = stack.enter_context(browser(command, env=env, cwd=ROOT))
            screens[size] = Site(client, bench.jobs).pages(SCREEN)["screen"]
        times = bench.interleave(screens, rounds=7, warm_up=1)
    for size in SIZES:
        work = f"List screen, scope of {size:,}"
        bench.report(work, times[size], "ms", "no scope", times[None], target=0.25)
