"""docs/install.md, word for word, in a clean environment outside the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from contextlib import suppress

import pytest
import requests
from playwright.sync_api import expect

from tests.browser.conftest import launch_chromium
from tests.hosts.pages import blocks
from tests.hosts.shell import PASSWORD, Shell
from tests.support.processes import ROOT
from tests.support.waiting import wait_for

# Each project has an SQLite file of its own, so the PostgreSQL suite would only repeat the test.
pytestmark = [pytest.mark.sqlite, pytest.mark.slow, pytest.mark.timeout(900)]

GUIDE = ROOT / "docs" / "install.md"
SUCCEEDED = "/ops/jobs/?tag.tenant=42&label=billing&state=succeeded"


chromium = pytest.fixture(launch_chromium, name="chromium")


@pytest.fixture
def source(tmp_path):
    """The working tree, uncommitted changes included."""
    ignored = shutil.ignore_patterns(".git", ".*cache", ".venv*", "__pycache__", "backwave-d*")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


@pytest.fixture
def wheel(source):
    # With no flag, the wheel is built from the sdist.
    subprocess.run([sys.executable, "-m", "build", source], check=True)
    [built] = source.glob("dist/*.whl")
    return built


@pytest.fixture
def shell(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    with Shell(tmp_path / "project", python=tmp_path / "venv" / "bin" / "python") as shell:
        yield shell


def follow(shell, heading):
    """Type a section's commands and write its files. Returns a browser if it starts a server."""
    steps, browser = blocks(GUIDE, heading=heading), None
    assert steps
    for block in steps:
        if block.language == "python":
            with (shell.folder / block.code.split()[1]).open("a") as file:
                file.write(f"\n{block.code}")
        elif "runserver" in block.code:
            worker, server = block.code.splitlines()
            shell.start(worker)
            browser = shell.serve(f"{server} {{port}}")
        else:
            shell.type(block.code)
    return browser


def stop_processes(shell):
    for process in shell.started:
        process.kill_group()


def find_the_tagged_job(shell):
    browser = follow(shell, "Five minutes to a tagged job")
    [address] = re.findall(r"Open <http://127.0.0.1:8000(/.*)>", GUIDE.read_text())
    page = browser.sign_in(address)
    assert (page.status_code, page.url) == (200, browser.origin + address)
    assert set(browser.assets(page).values()) == {200}
    wait_for(lambda: 'href="/ops/jobs/1/' in browser.get(SUCCEEDED).text, "the job to succeed")
    assert "send-invoice" in browser.get(address).text
    assert "Sending the invoice for order 1001" in shell.started[-2].output
    assert "no issues" in shell.run("python manage.py check")
    return browser


def run_the_demo(shell):
    browser = shell.serve("backwave-dash demo --port {port}")
    page = browser.get("/")
    assert "operator" in page.text.lower()
    assert set(browser.assets(page).values()) == {200}
    shell.started[-1].terminate()
    assert shell.started[-1].wait(60) == 0


def run_the_standalone_dashboard(shell):
    shell.type("backwave-dash migrate; backwave-dash createsuperuser")
    browser = shell.serve("backwave-dash serve --port {port}")
    page = browser.sign_in("/jobs/")
    assert (page.status_code, page.url) == (200, f"{browser.origin}/jobs/")
    assert set(browser.assets(page).values()) == {200}


def add_a_viewer(shell, browser):
    follow(shell, "Sign-in and roles")
    browser.cookies.clear()

    def has_reloaded():
        with suppress(requests.ConnectionError):
            return browser.get("/ops/sign-in/").ok

    wait_for(has_reloaded, "the server to reload")
    assert 'href="/ops/jobs/1/' in browser.sign_in(SUCCEEDED, name="vic").text
    browser.post("/ops/sign-out/", headers={"X-CSRFToken": browser.cookies["csrftoken"]})
    assert "/ops/sign-in/" in browser.get(SUCCEEDED).url


def move_to_a_separate_database(shell):
    follow(shell, "Jobs on a separate database")
    ran = shell.run("""python manage.py shell -c '
from django.db import transaction
from shop.orders import place_order
for order in (2001, 2002):
    with transaction.atomic():
        place_order(order)
        transaction.set_rollback(order == 2002)'
python manage.py backwave_worker --burst""")
    assert re.findall(r"order (\d+)", ran) == ["2001"]


def check_on_psycopg2(shell):
    """``check`` makes no connection, so this needs no server."""
    with (shell.folder / "mysite" / "settings.py").open("a") as settings:
        settings.write('DATABASES["jobs"] = {"ENGINE": "django.db.backends.postgresql"}')
    assert "backwave.W005" in shell.run("pip install psycopg2-binary; python manage.py check")
    shell.run("pip uninstall --yes psycopg psycopg-binary")
    assert "backwave.E008" in shell.run("python manage.py check", status=1)


def publish_a_page_in_wagtail(shell, chromium):
    browser = follow(shell, "In a Wagtail site")
    assert "backwave." not in shell.run("python manage.py check")

    def counts():
        found = browser.get("/ops/api/jobs/?limit=200").json()["results"]
        return Counter(job["state"] for job in found)

    browser.sign_in("/ops/jobs/")
    before = counts().total()
    page = chromium.new_page(base_url=browser.origin)
    page.goto("/ops/jobs/")
    page.get_by_label("Username").fill("ann")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url("/ops/jobs/")
    page.goto("/admin/pages/add/home/homepage/3/")
    page.locator("#id_title").fill("Marmalade")
    page.get_by_role("tab", name="Promote").click()
    expect(page.locator("#id_slug")).to_have_value("marmalade", timeout=60_000)
    page.get_by_role("button", name="More actions").click()
    page.get_by_role("button", name="Publish", exact=True).click()
    page.get_by_text("created and published").wait_for()

    wait_for(lambda: not counts().keys() & {"scheduled", "running"}, "the tasks to end")
    assert list(counts()) == ["succeeded"]
    assert counts().total() > before
    page.goto("/ops/jobs/?state=succeeded")
    assert "insert_or_update_object_task" in page.locator("main").inner_text()
    assert 'href="/marmalade/"' in browser.get("/search/?query=marmalade").text


def test_from_a_wheel_to_a_tagged_job(shell, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    assert {"jobs/py.typed", "backwave_dash/py.typed"} <= names
    assert "backwave_dash/sample/templates/sample/sign_in.html" in names
    shell.env["WHEEL"] = str(wheel)
    follow(shell, "From a wheel")
    browser = find_the_tagged_job(shell)
    assert browser.get("/ops/api/facets/?key=tenant").json()["results"][0]["value"] == "42"
    assert 'state="succeeded"} 1.0' in browser.get("/ops/metrics").text
    tokenless = browser.get("/ops/api/jobs/", headers={"Authorization": "Token abc"})
    assert "rest_framework.authtoken" in tokenless.json()["detail"]


@pytest.mark.release
def test_from_a_wheel_to_a_page_published_in_a_new_wagtail_site(shell, wheel, chromium):
    shell.env["WHEEL"] = str(wheel)
    follow(shell, "From a wheel")
    publish_a_page_in_wagtail(shell, chromium)


@pytest.mark.release
def test_from_git_without_extras_and_then_the_rest_of_the_guide(shell, source):
    shell.run(
        f"cd '{source}'; git init -q; git add .;"
        "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=no commit -qm All"
    )
    shell.env["REPOSITORY"] = source.as_uri()
    follow(shell, "From git")
    run_the_demo(shell)
    run_the_standalone_dashboard(shell)
    browser = find_the_tagged_job(shell)
    for route, extra in [("/ops/api/jobs/", "[api]"), ("/ops/metrics", "[metrics]")]:
        reply = browser.get(route)
        assert (reply.status_code, extra in reply.text) == (501, True)
    add_a_viewer(shell, browser)
    stop_processes(shell)
    move_to_a_separate_database(shell)
    check_on_psycopg2(shell)
