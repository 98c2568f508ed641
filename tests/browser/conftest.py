import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import pytest
from django.db import connections
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from backwave_dash.sample.seeding import seed_jobs
from tests.dashboard.pages import ADMIN
from tests.support.waiting import wait_for

PATIENCE = 60_000
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def launch_chromium():
    # The headless shell is the same engine without the browser's own windows, and much cheaper.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Chromium is not on the PATH.")
    expect.set_options(timeout=PATIENCE)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django takes for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-gpu"])
        yield browser
        browser.close()


chromium = pytest.fixture(launch_chromium, scope="package", name="chromium")


@pytest.fixture
def open_page(live_server, chromium, make_user, configure, settings):
    """Opens a page as an admin. A script error or a breach of the policy fails the test."""
    configure(REFRESH_INTERVAL=0.7, QUERY_TIME_LIMIT=60)
    faults = []

    @cache
    def session(user):
        client = Client()
        client.force_login(make_user(user, *ADMIN))
        return {"name": settings.SESSION_COOKIE_NAME, "value": client.session.session_key}

    def visit(path, user="ann", **options):
        context = stack.enter_context(chromium.new_context(base_url=live_server.url, **options))
        context.set_default_timeout(PATIENCE)
        context.add_cookies([session(user) | {"url": live_server.url}])
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m.text))
        page.goto(path)
        return page

    with ExitStack() as stack:
        yield visit
    # A request that is still being served would race with the flush of the tables.
    wait_for(lambda: not any("process_request" in thread.name for thread in threading.enumerate()))
    assert faults == []


def seed(jobs):
    """Seeding runs async handlers, which cannot share a thread with Playwright's event loop."""
    with ThreadPoolExecutor(1) as thread:
        incident = thread.submit(seed_jobs, jobs)
        thread.submit(connections.close_all)
    return incident.result()


def sign_in(page):
    page.get_by_label("Username").fill("ann")
    page.get_by_label("Password").fill("secret")
    page.get_by_role("button", name="Sign in").click()
    page.locator(".site-header").wait_for()
    page.wait_for_load_state()
