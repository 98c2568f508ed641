"""Runs a worker as a child process that exits when the demo does, even if the demo is killed."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from django.core.management import execute_from_command_line

import backwave_dash


def start(*arguments: str) -> subprocess.Popen[bytes]:
    """Start ``backwave_worker``. It stops when its standard input is closed."""
    paths = [str(Path(backwave_dash.__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
    return subprocess.Popen(
        # -P keeps a folder named "jobs" in the working directory from hiding the package.
        [sys.executable, "-P", "-m", __name__, *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        stdin=subprocess.PIPE,
        # Otherwise Ctrl-C would reach it twice, and a second signal means "do not wait".
        start_new_session=True,
    )


def _stop_when_input_ends() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_input_ends, daemon=True).start()
    execute_from_command_line(["backwave-dash", "backwave_worker", *sys.argv[1:]])
