"""Which tests a suite runs. A suite is one pytest run, on one database.

By default it runs every test that works on its database. ``tests.run`` narrows that with the
options below.
"""

from django.db import connection

# With --split, these packages and files run on one database, and only their `smoke` tests on the
# other. They reach it through code whose own tests run on both.
MAIN_DATABASE = {
    "tests/alerts/": "postgres",
    "tests/api/": "postgres",
    "tests/browser/": "sqlite",
    "tests/celery_fleet/": "postgres",
    "tests/dashboard/": "postgres",
    "tests/hosts/": "postgres",
    "tests/integrations/": "sqlite",
    "tests/management/": "sqlite",
    "tests/sample/": "sqlite",
    "tests/scopes/test_isolation.py": "postgres",
    "tests/worker/test_executors.py": "sqlite",
}


def pytest_addoption(parser):
    parser.addoption(
        "--split", action="store_true", help="leave out what the other database's suite covers"
    )
    parser.addoption(
        "--no-release",
        action="store_true",
        help="leave out tests marked `release`, and give property tests fewer examples",
    )
    parser.addoption(
        "--with-release", dest="no_release", action="store_false", help="undo --no-release"
    )


def databases_for(markers, path, *, split):
    """The databases on which a test in the file ``path`` runs."""
    both = {"postgres", "sqlite"}
    if needed := both & markers:
        return needed
    if not split or "smoke" in markers:
        return both
    if "database_independent" in markers:
        return {"sqlite"}
    return {main for start, main in MAIN_DATABASE.items() if path.startswith(start)} or both


def pytest_collection_modifyitems(config, items):
    database = "postgres" if connection.vendor == "postgresql" else "sqlite"
    kept, left_out = [], []
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        runs = database in databases_for(markers, item.nodeid, split=config.option.split)
        postponed = config.option.no_release and "release" in markers
        (kept if runs and not postponed else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept
