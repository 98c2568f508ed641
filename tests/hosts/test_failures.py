"""What users see when the database fails or a form has gone stale, and their own account."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from django.db import OperationalError, connection
from django.test import Client

from backwave_dash.server import THREADS
from jobs import monitor
from tests.dashboard.pages import OPERATOR, Reader
from tests.support.rows import make_job


@pytest.fixture
def ann(make_user):
    client = Client(enforce_csrf_checks=True)
    client.force_login(make_user("ann", *OPERATOR))
    return Reader(client)


@pytest.fixture
def standalone(settings):
    settings.ROOT_URLCONF = "backwave_dash.urls"


@pytest.fixture
def host(settings):
    settings.CSRF_FAILURE_VIEW = "django.views.csrf.csrf_failure"
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "backwave_dash" not in name]


def refuse(*statement):
    raise OperationalError("connection to db.internal refused")


def test_in_a_host_our_routes_say_that_the_database_is_down(host, ann):
    page = ann.get(f"/ops/jobs/{make_job()}/")
    with connection.execute_wrapper(refuse):
        replies = [ann.get(f"/ops/{path}") for path in ("", "jobs/", "api/jobs/", "metrics")]
        replies.append(page.press("Cancel job"))
        with pytest.raises(OperationalError):
            ann.get("/sign-in/").press("Sign in", username="ann", password="secret")
    for reply in replies:
        assert (reply.status, "The database is unavailable" in reply.html) == (503, True)
        assert "db.internal" not in reply.html
    assert "may or may not" in replies[-1].text()
    assert replies[1].follow("a", "Try again").ids


def test_in_a_host_only_our_stale_forms_get_our_page(host, ann, settings):
    id = make_job("dead_lettered")
    old_tab = ann.get("/ops/jobs/?queue=default")
    ann.client.cookies[settings.CSRF_COOKIE_NAME] = "n" * 32
    stale = old_tab.press("Requeue", ".row button")
    assert (stale.status, stale.text("h1")) == (403, "This form has expired")
    assert monitor.get_job(id).state == "dead_lettered"
    assert "CSRF verification failed" in old_tab.press("Sign out").text()
    stale.follow("a", "Continue").press("Requeue", ".row button")
    assert monitor.get_job(id).state == "scheduled"


def test_standalone_every_stale_form_has_a_way_on(standalone, ann, settings):
    old_tab = ann.get("/queues/")
    ann.client.cookies[settings.CSRF_COOKIE_NAME] = "n" * 32
    stale = old_tab.press("Sign out")
    assert (stale.status, stale.text("h1")) == (403, "This form has expired")
    assert stale.follow("a", "Continue").press("Sign out").url == "/sign-in/"


def test_a_viewer_changes_their_password_and_a_superuser_reaches_the_users(
    standalone, client, make_user, django_user_model
):
    client.force_login(make_user("vic", "view_job"))
    overview = Reader(client).get("/")
    assert overview.texts("#account a") == ["Change password"]
    form = overview.follow("#account a")
    new = dict.fromkeys(("new_password1", "new_password2"), "a longer phrase")
    assert "incorrectly" in form.press("Change password", old_password="guess", **new).text()
    assert "is changed" in form.press("Change password", old_password="secret", **new).text()
    assert django_user_model.objects.get().check_password("a longer phrase")
    client.force_login(django_user_model.objects.create_superuser("root"))
    assert "vic" in Reader(client).get("/").follow("#account a", "Users").text()


def hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Relay:
    """A port that leads to the test's database. While ``flowing`` is clear, it passes nothing."""

    def __init__(self, stack):
        self.stack, self.flowing = stack, threading.Event()
        self.flowing.set()
        stack.callback(self.flowing.set)
        self.listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(hang_up, self.listener)
        self.port = self.listener.getsockname()[1]
        self.database = connection.settings_dict["HOST"], connection.settings_dict["PORT"]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection(self.database)
                for source, sink in (ends, ends[::-1]):
                    self.stack.enter_context(source)
                    self.stack.callback(hang_up, source)
                    threading.Thread(target=self._pump, args=(source, sink), daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.flowing.wait():
                sink.sendall(data)
        hang_up(sink)


@pytest.mark.postgres
@pytest.mark.slow
def test_a_database_that_hangs_takes_neither_the_pages_nor_the_health_check(db, shell):
    with ExitStack() as stack:
        relay, database = Relay(stack), connection.settings_dict
        account = f"{database['USER']}:{database['PASSWORD']}"
        shell.env["DATABASE_URL"] = (
            f"postgres://{account}@127.0.0.1:{relay.port}/{database['NAME']}"
        )
        shell.env["BACKWAVE_SECRET_KEY"] = "only-for-tests-" * 4
        browser = shell.serve("backwave-dash serve --port {port}")
        stack.callback(shell.started[0].kill_group)
        pool = stack.enter_context(ThreadPoolExecutor(THREADS + 1))

        def load(path):
            cookie = {"Cookie": f"backwave_session={'s' * 32}"}
            return browser.get(path, headers=cookie, allow_redirects=False)

        # Each of the server's threads now holds a connection, and will hang on it.
        assert {reply.status_code for reply in pool.map(load, ["/jobs/"] * 40)} == {302}
        relay.flowing.clear()
        *pages, health = pool.map(load, [*["/jobs/"] * THREADS, "/health"])
        assert (health.status_code, health.json()) == (503, {"status": "unavailable"})
        assert {(p.status_code, "database is unavailable" in p.text) for p in pages} == {
            (503, True)
        }
        relay.flowing.set()
        assert (load("/health").status_code, load("/jobs/").status_code) == (200, 302)
