"""``backwave_worker`` with the chaos job types, and without the safeguards that are named."""

import os
import sys
from importlib import import_module

import django
from django.core.management import execute_from_command_line

from tests.chaos import record


def note_fork():
    is_launcher = os.getppid() == int(os.environ[record.DISPATCHER])
    record.note_process("launcher" if is_launcher else "executor", os.getpid())


if __name__ == "__main__":
    os.environ[record.DISPATCHER] = str(os.getpid())
    os.register_at_fork(after_in_child=note_fork)
    django.setup()
    import_module("tests.chaos.side_work")
    limit = import_module("tests.chaos.workload").MAX_MEMORY_MB
    for name in sys.argv[1:]:
        import_module("tests.chaos.safeguards").REMOVALS[name]()
    options = ["--lease=1", "--concurrency=16", f"--max-memory={limit}"]
    execute_from_command_line(["manage.py", "backwave_worker", *options, "--skip-checks", "-v0"])
