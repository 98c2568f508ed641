"""The whole list screen against the peers' admin lists, which count their jobs in the same page.

Ours is the sum of its two requests, made one after the other: the rows, then the sidebar with the
chart.
"""

import subprocess
from functools import partial

from tests.benchmarks.browsing import browser
from tests.benchmarks.contenders import admins
from tests.benchmarks.sites import after_a_fold, open_site
from tests.support.processes import ROOT

DATABASES = ["postgres"]

ROUTES = {"rows": "jobs/", "sidebar and chart": "jobs/counts/"}


def run(bench):
    command = _load_admins(bench)
    with open_site(bench, bench.jobs) as site, browser(command, cwd=ROOT) as client:
        screens = {name: partial(_screen, site, name) for name in site.scopes}
        lists = {name: partial(client.get, path) for name, path in admins.PATHS.items()}
        failed = {
            f"{name}'s failed jobs": partial(client.get, path + admins.FAILED[name])
            for name, path in admins.PATHS.items()
        }
        parts = {name: site.page(route, "everything") for name, route in ROUTES.items()}
        parts["the header's count of dead letters"] = partial(site.get, "dead-letters/tally/")

        cold = {"Backwave": screens["everything"]()} | {name: get() for name, get in lists.items()}
        # Our first screen of a round brings the process's index up to date, so the rest are warm.
        stale = {"after a fold": partial(after_a_fold, screens["everything"])}
        times = bench.interleave(lists | failed | stale | screens | parts, rounds=9)

    def compare(work, own, peers, at_least=None):
        figures = {"Backwave": own} | peers
        bench.report(work, figures, "ms", ratio=min(peers.values()) / own, at_least=at_least)

    def times_of(names):
        return {name: times[name] for name in names}

    compare("List screen, warm", times["everything"], times_of(lists), at_least=20)
    bench.report("Its requests, warm", times_of(parts), "ms")
    compare("List screen, after a fold", times["after a fold"], times_of(lists))
    compare("List screen, a process's first", cold.pop("Backwave"), cold)
    compare("List screen of dead letters, warm", times["dead letters"], times_of(failed))
    # The peers have no tags, so these have nothing to be compared with.
    by_tag = [name for name in screens if name not in ("everything", "dead letters")]
    bench.report("List screen by tag, warm", times_of(by_tag), "ms")


def _screen(site, scope):
    return sum(site.page(route, scope)() for route in ROUTES.values())


def _load_admins(bench):
    """The command that serves the peers' admin."""
    command = [bench.peers_python, "-m", admins.__name__]

    def load(name):
        subprocess.run([*command, bench.server.url(name), str(bench.jobs)], cwd=ROOT, check=True)
        bench.server.settle(name)

    return [*command, bench.server.url(bench.kept(f"admins_{bench.jobs}", load))]
