"""Which tests a suite runs. A suite is one pytest run, on one database.

By default it runs every test that works on its database. ``tests.run`` narrows that with the two
options below.
"""

from django.db import connection

# With --split, these packages run on one database, and only their `smoke` tests on the other.
# They reach it through code whose own tests run on both. The choices keep the suites equally long.
MAIN_DATABASE = {
    "api": "postgres",
    "browser": "sqlite",
    "celery_fleet": "postgres",
    "dashboard": "postgres",
}


def pytest_addoption(parser):
    parser.addoption(
        "--split", action="store_true", help="leave out what the other database's suite covers"
    )
    parser.addoption("--no-release", action="store_true", help="leave out tests marked `release`")


def databases_for(markers, package, *, split):
    """The databases on which a test of ``tests.<package>`` runs."""
    both = {"postgres", "sqlite"}
    if needed := both & markers:
        return needed
    if not split or "smoke" in markers:
        return both
    if "database_independent" in markers:
        return {"sqlite"}
    return {MAIN_DATABASE[package]} if package in MAIN_DATABASE else both


def pytest_collection_modifyitems(config, items):
    database = "postgres" if connection.vendor == "postgresql" else "sqlite"
    kept, left_out = [], []
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        package = item.nodeid.removeprefix("tests/").partition("/")[0]
        runs = database in databases_for(markers, package, split=config.option.split)
        postponed = config.option.no_release and "release" in markers
        (kept if runs and not postponed else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept
