"""A user's terminal and browser, outside the checkout and away from the test's own settings."""

import io
import os
import pty
import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import requests

from tests.support.processes import ROOT, Process
from tests.support.waiting import free_port, wait_for

PASSWORD = "correct horse battery"

_OURS = ("BACKWAVE_", "DATABASE_URL", "DJANGO_", "PYTHON", "VIRTUAL_ENV")
_ANSWERS = {"Username": "ann", "Email": "ann@example.com", "Password": PASSWORD}


class Shell:
    """Runs commands in ``folder``, by default with this checkout as the installed package."""

    def __init__(self, folder, python=None):
        self.folder, self.started, self.browsers = folder, [], []
        folder.mkdir(exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_OURS)}
        paths = [Path(python or sys.executable).parent]
        if python is None:
            self.env["PYTHONPATH"] = str(ROOT)
            paths.insert(0, folder / ".bin")
            paths[0].mkdir()
            script = paths[0] / "backwave-dash"
            script.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/manage.py" "$@"\n')
            script.chmod(0o755)
        self.env["PATH"] = os.pathsep.join([*map(str, paths), os.environ["PATH"]])
        # Compiling every module of every package would take most of an install's time.
        self.env |= {"PYTHONUNBUFFERED": "1", "PIP_COMPILE": "false"}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for browser in self.browsers:
            browser.close()
        for process in self.started:
            process.kill_group()
            print(process.args, process.output, sep="\n")

    def run(self, script, *, status=0, **variables):
        """Run to the end, and return stdout and stderr together."""
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=self.env | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def type(self, script):
        """Run on a terminal, answering the questions of ``createsuperuser``."""
        ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        command = ["sh", "-ec", script]
        options = {"cwd": self.folder, "env": self.env, "start_new_session": True}
        with subprocess.Popen(command, **options, **streams) as child, io.FileIO(ours, "r+") as tty:
            os.close(theirs)
            shown = ""
            while chunk := _read(tty):
                shown += chunk.decode(errors="replace")
                if asked := re.search(rf"({'|'.join(_ANSWERS)})[^\n]*: \Z", shown):
                    tty.write(f"{_ANSWERS[asked[1]]}\n".encode())
        assert child.returncode == 0, shown
        return shown

    def start(self, command):
        log = self.folder / f".process-{len(self.started)}.log"
        script = ["sh", "-c", f'cd "$0" && exec {command}', self.folder]
        self.started.append(Process(script, log, self.env))
        return self.started[-1]

    def serve(self, command):
        """Start a server, with a free port in place of ``{port}``, and return a browser on it."""
        port = free_port()
        server = self.start(command.replace("{port}", str(port)))
        browser = Browser(f"http://127.0.0.1:{port}")
        self.browsers.append(browser)

        def answers():
            assert server.poll() is None, server.output
            try:
                return browser.get("/favicon.ico", allow_redirects=False) is not None
            except requests.ConnectionError:
                return False

        wait_for(answers, "the server", timeout=150)
        return browser


def _read(tty):
    try:
        return tty.read(4096)
    except OSError:  # How Linux says that the other side has closed.
        return b""


class Browser(requests.Session):
    def __init__(self, origin):
        super().__init__()
        self.origin, self.trust_env = origin, False

    def request(self, method, url, **options):
        url = self.origin + url if url.startswith("/") else url
        return super().request(method, url, timeout=60, **options)

    def sign_in(self, url, name="ann", password=PASSWORD):
        """Open ``url``, fill in the form that it leads to, and return the page after that."""
        form = self.get(url)
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form.text)
        fields = {field: unescape(value) for field, value in hidden}
        return self.post(form.url, data=fields | {"username": name, "password": password})

    def assets(self, page):
        """The status of each style sheet and script that a page names."""
        urls = re.findall(r'(?:href|src)="([^"]+\.(?:css|js))"', page.text)
        return {url: self.get(url).status_code for url in urls}
