"""Real processes on the database of the running test."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
from django.db import connection

ROOT = Path(__file__).resolve().parents[2]


def environment(settings=None, **variables):
    """Variables that put a child on the test's database, with extra BACKWAVE ``settings``."""
    return os.environ | {
        "DJANGO_SETTINGS_MODULE": "tests.settings",
        "PYTHONPATH": str(ROOT),
        "PYTHONUNBUFFERED": "1",
        "BACKWAVE_TEST_DATABASE_NAME": str(connection.settings_dict["NAME"]),
        "BACKWAVE_TEST_SETTINGS": json.dumps(settings or {}),
        **variables,
    }


def is_alive(pid):
    """An orphan stays a zombie where the init process does not reap.

    A process shows as a zombie once its main thread has ended, but the last one closes its sockets.
    """
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


class Process(subprocess.Popen):
    """A child in a process group of its own, whose output goes to a file."""

    def __init__(self, command, log, env):
        self.log = log
        # A shell starts background commands with SIGINT ignored, and children would inherit that.
        # They do not inherit a handler, so this process ignores the signal with one instead.
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: None)
        with log.open("wb") as output:
            super().__init__(
                command,
                env=env,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def kill_group(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Processes:
    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def start(self, command, *, settings=None, **variables):
        # A killed child cannot remove its temporary files, so they go where pytest will.
        env = environment(settings, TMPDIR=str(self.folder), **variables)
        process = Process(command, self.folder / f"process-{len(self.started)}.log", env)
        self.started.append(process)
        return process

    def manage(self, *arguments, **options):
        return self.start([sys.executable, "manage.py", *map(str, arguments)], **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.started:
            process.kill_group()
            print(process.args, process.output, sep="\n")
