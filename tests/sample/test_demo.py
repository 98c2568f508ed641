import re
import signal
import socket
import sqlite3
import stat
from contextlib import closing
from http.cookiejar import CookieJar
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil
import pytest
from django.core.management import CommandError, call_command

from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.database_independent

SEEDED = 20_000


class Demo:
    """``manage.py demo`` as a real process, in an environment meant for a real database."""

    def __init__(self, processes, folder, port=None):
        self.folder, self.port = folder / "demo", port or free_port()
        self.real = folder / "real.sqlite3"
        self.process = processes.manage(
            "demo",
            "--port",
            self.port,
            BACKWAVE_DEMO_DIR=str(self.folder),
            DATABASE_URL=f"sqlite:///{self.real}",
            BACKWAVE_JOBS_DATABASE_URL=f"sqlite:///{self.real}",
            BACKWAVE_URL="https://jobs.example.com",
        )

    def wait_until_it_serves(self):
        wait_for(lambda: "Ctrl-C" in self.process.output or self.process.poll(), "the demo", 120)
        assert f"http://127.0.0.1:{self.port}/" in self.process.output
        children = psutil.Process(self.process.pid).children()
        [self.worker] = [each for each in children if "child_worker" in " ".join(each.cmdline())]
        return self

    def sql(self, statement):
        path = self.folder / "demo.sqlite3"
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            row = database.execute(statement).fetchone()
        return row and row[0]

    def sign_in(self, role, path):
        """Open ``path``, press the role's button, and return the final address and page."""
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
        with browser.open(f"http://127.0.0.1:{self.port}{path}") as reply:
            page = reply.read().decode()
        assert re.findall(r'name="role" value="(\w+)"', page) == [
            "viewer",
            "operator",
            "developer",
            "admin",
            "support",
        ]
        hidden = dict(re.findall(r'name="(csrfmiddlewaretoken|next)" value="([^"]*)"', page))
        form = urlencode(hidden | {"role": role}).encode()
        with browser.open(f"http://127.0.0.1:{self.port}/sign-in/", form) as reply:
            return reply.url, reply.read().decode()

    def stop(self, number):
        self.process.send_signal(number)
        code = self.process.wait()
        wait_for(self._worker_has_ended, "the worker to end")
        assert "Traceback" not in self.process.output
        return code

    def _worker_has_ended(self):
        try:
            return self.worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.mark.slow
def test_the_demo_from_its_first_run_to_a_restart_days_later(processes, tmp_path):
    demo = Demo(processes, tmp_path).wait_until_it_serves()

    new_success = f"SELECT id FROM backwave_job WHERE id > {SEEDED} AND state = 'succeeded'"
    wait_for(lambda: demo.sql(new_success), "a new job to run")
    importing = "SELECT job_id FROM backwave_attempt WHERE outcome IS NULL AND progress_done > 0"
    _, page = demo.sign_in("admin", f"/jobs/{wait_for(lambda: demo.sql(importing), 'an import')}/")
    assert " of 12,000" in page
    assert "Opened products.csv" in page
    # The schedule that ticks every minute makes children too.
    children = """
        SELECT count(*) FROM backwave_job WHERE parent_id =
            (SELECT min(id) FROM backwave_job WHERE wire_name = 'reindex-catalogue')"""
    assert wait_for(lambda: demo.sql(children), "the fan-out") == 24
    dead = demo.sql("SELECT max(id) FROM backwave_job WHERE error_type LIKE '%CertificateExpired'")
    for role in ("viewer", "operator", "developer", "admin"):
        address, page = demo.sign_in(role, f"/jobs/{dead}/")
        assert address.endswith(f"/jobs/{dead}/")
        assert (f"/jobs/{dead}/requeue/" in page) == (role != "viewer")
        assert ("the client certificate has expired" in page) == (role in ("developer", "admin"))
    with pytest.raises(HTTPError, match="400") as refusal:
        demo.sign_in("root", "/")
    refusal.value.close()
    sockets = psutil.Process(demo.process.pid).net_connections()
    assert [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    assert not demo.real.exists()
    assert stat.S_IMODE(demo.folder.stat().st_mode) == 0o700
    assert demo.stop(signal.SIGINT) == 0

    earlier = ", ".join(
        f"{name} = datetime({name}, '-9 days')" for name in ("enqueued_at", "due_at", "finished_at")
    )
    demo.sql(f"UPDATE backwave_job SET {earlier}")
    again = Demo(processes, tmp_path, demo.port).wait_until_it_serves()

    assert SEEDED < again.sql("SELECT count(*) FROM backwave_job") < 2 * SEEDED, "seeded once"
    recent = "finished_at BETWEEN datetime('now', '-1 hour') AND datetime('now')"
    assert again.sql(f"SELECT {recent} FROM backwave_job WHERE id = {dead}")
    assert again.stop(signal.SIGTERM) == 0

    killed = Demo(processes, tmp_path).wait_until_it_serves()
    assert killed.stop(signal.SIGKILL) == -signal.SIGKILL


@pytest.mark.slow
def test_a_busy_port_is_reported_before_anything_is_seeded(processes, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        demo = Demo(processes, tmp_path, taken.getsockname()[1])

        assert demo.process.wait() == 1

    assert demo.process.output == (
        f"CommandError: Cannot listen on 127.0.0.1, port {demo.port}: "
        "Address already in use. Choose another with --port.\n"
    )


@pytest.mark.parametrize("role", ["viewer", "operator", "developer", "admin"])
def test_the_shortcut_does_not_exist_outside_the_demo(db, client, settings, role):
    settings.ROOT_URLCONF = "backwave_dash.urls"

    page = client.get("/sign-in/").content.decode()
    client.post("/sign-in/", {"role": role})

    assert 'name="password"' in page
    assert 'name="role"' not in page
    assert "_auth_user_id" not in client.session


def test_the_demo_refuses_to_run_under_other_settings():
    with pytest.raises(CommandError, match="settings of its own"):
        call_command("demo")
