import io
import json

import pytest
from django.core.management import call_command


@pytest.fixture
def run(db, capsys, monkeypatch):
    """Runs a command with ``typed`` on its stdin. Returns its stdout, parsed after ``--json``."""

    def call(*arguments, typed="", terminal=False, parse=True):
        stdin = io.StringIO(typed)
        stdin.isatty = lambda: terminal
        monkeypatch.setattr("sys.stdin", stdin)
        capsys.readouterr()
        call_command(*map(str, arguments))
        out, call.stderr = capsys.readouterr()
        return json.loads(out) if parse and "--json" in arguments else out

    return call
