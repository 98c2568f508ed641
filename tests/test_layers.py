"""The layers hold: the import contract reports planted imports, and SQL dialects stay low."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.database_independent

PLANTED = [
    ("jobs.store.prune", "jobs.monitor.listing"),
    ("jobs.store.prune", "jobs.index.status"),
    ("jobs.monitor.audit", "jobs.store.prune"),
    ("jobs.monitor.facets", "jobs.index.reader"),
    ("jobs.dashboard.links", "jobs.models"),
    ("jobs.operations.audit", "jobs.alerts.rule"),
    ("jobs.limits.lines", "jobs.schedules.cron"),
    ("jobs.worker.options", "jobs.models"),
    ("jobs.api.base", "jobs.dashboard.links"),
    ("jobs.client.ambient", "jobs.operations.values"),
]
LINT = "from importlinter.cli import lint_imports_command as lint; lint()"


def test_planted_imports_and_a_new_package_break_the_contract(tmp_path):
    for name in ("jobs", "backwave_dash"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for importer, imported in PLANTED:
        with (tmp_path / f"{importer.replace('.', '/')}.py").open("a") as module:
            module.write(f"import {imported}\n")
    (tmp_path / "jobs/unlisted").mkdir()
    (tmp_path / "jobs/unlisted/__init__.py").write_text("import jobs.store.prune\n")

    done = subprocess.run(
        [sys.executable, "-c", LINT, "--no-cache"], cwd=tmp_path, capture_output=True, text=True
    )

    report = " ".join(done.stdout.split())
    assert done.returncode == 1
    assert [pair for pair in PLANTED if " -> ".join(pair) not in report] == []
    assert "not listed as layers: - jobs.unlisted" in report


def test_only_db_store_and_index_ask_which_database_it_is():
    # Migrations and the base model define columns, and the system check names a wrong database.
    allowed = ("db/", "store/__init__.py", "index/", "migrations/", "models/base.py", "checks/")
    sources = {
        path.relative_to(ROOT / "jobs").as_posix(): path for path in ROOT.glob("jobs/**/*.py")
    }
    asking = {
        n for n, path in sources.items() if re.search(r"is_postgres|\.vendor", path.read_text())
    }
    assert "db/sql.py" in asking
    assert sorted(name for name in asking if not name.startswith(allowed)) == []
