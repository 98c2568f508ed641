"""docs/install.md, word for word, in a clean environment outside the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.hosts.pages import blocks
from tests.hosts.shell import Shell
from tests.support.processes import ROOT
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.database_independent, pytest.mark.slow, pytest.mark.timeout(900)]

GUIDE = ROOT / "docs" / "install.md"
SUCCEEDED = "/ops/jobs/?tag.tenant=42&label=billing&state=succeeded"


@pytest.fixture
def source(tmp_path):
    """The working tree, uncommitted changes included."""
    ignored = shutil.ignore_patterns(".git", ".*cache", ".venv*", "__pycache__", "backwave-d*")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)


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


def find_the_tagged_job(shell):
    browser = follow(shell, "Five minutes to a tagged job")
    [address] = re.findall(r"<http://127.0.0.1:8000(/.*)>", GUIDE.read_text())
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


def test_from_a_wheel_with_extras_and_then_on_a_separate_database(shell, source):
    # With no flag, the wheel is built from the sdist.
    subprocess.run([sys.executable, "-m", "build", "-o", source / "built", source], check=True)
    [wheel] = source.glob("built/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"jobs/py.typed", "backwave_dash/py.typed"} <= set(archive.namelist())
    shell.env["WHEEL"] = str(wheel)
    follow(shell, "From a wheel")
    run_the_demo(shell)
    browser = find_the_tagged_job(shell)
    assert browser.get("/ops/api/facets/?key=tenant").json()["results"][0]["value"] == "42"
    assert 'state="succeeded"} 1.0' in browser.get("/ops/metrics").text
    tokenless = browser.get("/ops/api/jobs/", headers={"Authorization": "Token abc"})
    assert "rest_framework.authtoken" in tokenless.json()["detail"]

    for process in shell.started:
        process.kill_group()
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


@pytest.mark.release
def test_from_git_without_extras(shell, source):
    shell.run(
        f"cd '{source}'; git init -q; git add .;"
        "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=no commit -qm All"
    )
    shell.env["REPOSITORY"] = source.as_uri()
    follow(shell, "From git")
    run_the_demo(shell)
    browser = find_the_tagged_job(shell)
    for route, extra in [("/ops/api/jobs/", "[api]"), ("/ops/metrics", "[metrics]")]:
        reply = browser.get(route)
        assert (reply.status_code, extra in reply.text) == (501, True)
