"""``backwave_worker`` with the chaos job type, and on request without its stale-owner guard."""

import sys
from importlib import import_module

import django
from django.core.management import execute_from_command_line

if __name__ == "__main__":
    django.setup()
    import_module("tests.chaos.workload")
    if "--without-guard" in sys.argv:
        statements = import_module("jobs.store.postgres")
        guard = " AND job.state = 'running' AND job.attempts = given.attempt"
        assert guard in statements.FINISH_ATTEMPTS
        statements.FINISH_ATTEMPTS = statements.FINISH_ATTEMPTS.replace(guard, "")
    options = ["--lease=1", "--concurrency=16", "--skip-checks", "--verbosity=0"]
    execute_from_command_line(["manage.py", "backwave_worker", *options])
