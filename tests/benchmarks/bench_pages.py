"""Every kind of page against the faster of the peers' admin lists, which is all that they offer.

Such a list counts its jobs in the same page as its rows. It has 100 rows and ours 50, by default.
"""

import subprocess
import time
from contextlib import ExitStack
from functools import partial

from tests.benchmarks.browsing import browser
from tests.benchmarks.contenders import admins
from tests.benchmarks.sites import IDENTIFIER_TABLE, PAGES, SCREENS, open_site
from tests.support.processes import ROOT

TARGETS = dict.fromkeys(SCREENS, 10) | dict.fromkeys(PAGES, 2)
# Seconds in which the worker adds to the index at least once.
PAUSE = 1.5


def run(bench):
    with ExitStack() as stack:
        lists = {}
        if bench.vendor == "postgres":
            client = stack.enter_context(browser(_load_admins(bench), cwd=ROOT))
            lists = {f"{n}'s admin": partial(client.get, path) for n, path in admins.PATHS.items()}
        site = stack.enter_context(open_site(bench, bench.jobs))
        pages = site.pages(SCREENS | PAGES | IDENTIFIER_TABLE)
        screen = next(iter(pages.values()))
        cold = {name: get() for name, get in lists.items()}
        cold["List screen: a process's first"] = screen()

        def after_a_pause():
            time.sleep(PAUSE)
            return screen()

        # It also brings the process's copy of the index up to date for the pages that follow it.
        paused = {"List screen: after a pause": after_a_pause}
        warm = bench.interleave(lists | paused | pages, rounds=7, warm_up=1)
    # The lists come first in a round, but the main figure comes first in the table.
    for times in ({name: warm[name] for name in [*lists, *pages, *paused]}, cold):
        peers = {name: times.pop(name) for name in lists}
        rival = min(peers.items(), key=lambda peer: peer[1], default=())
        for name, own in times.items():
            bench.report(name, own, "ms", *rival, target=TARGETS.get(name))


def _load_admins(bench):
    """The command that serves the peers' admin."""
    command = [bench.peers_python, "-m", admins.__name__]

    def load(name):
        subprocess.run([*command, bench.server.url(name), str(bench.jobs)], cwd=ROOT, check=True)
        bench.server.settle(name)

    return [*command, bench.server.url(bench.kept(f"admins_{bench.jobs}", load))]
