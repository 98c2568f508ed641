"""docs/celery.md, word for word, in a new project."""

import re
import shutil
from html import unescape

import pytest

from tests.celery_fleet.fleet import start_redis
from tests.hosts.pages import blocks
from tests.hosts.shell import Shell
from tests.support.processes import ROOT, Processes
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.database_independent, pytest.mark.release, pytest.mark.slow]

GUIDE = ROOT / "docs" / "celery.md"


@pytest.fixture
def shell(redis_url, tmp_path):
    # The package as a wheel lays it out.
    package = shutil.copytree(ROOT / "jobs", tmp_path / "site" / "jobs")
    for folder in ("templates", "static"):
        shutil.copytree(ROOT / folder, package / folder)
    with Processes(tmp_path) as processes, Shell(tmp_path / "project") as shell:
        shell.env = {name: value for name, value in shell.env.items() if "CELERY_" not in name}
        shell.env["PYTHONPATH"] = str(package.parent)
        _, shell.env["REDIS_URL"] = start_redis(processes)
        yield shell


def follow(shell):
    install = blocks(ROOT / "docs" / "install.md", heading="Five minutes to a tagged job")
    *steps, servers = blocks(GUIDE, heading="From install to a filtered dead-letter list")
    mounted = next(n for n, block in enumerate(install, 1) if "jobs.urls" in block.code)
    for block in (*install[:mounted], *steps):
        if block.language == "sh":
            shell.type(block.code)
        else:
            with (shell.folder / block.code.split()[1]).open("a") as file:
                file.write(f"\n{block.code}")
    *workers, server = servers.code.splitlines()
    for worker in workers:
        shell.start(worker)
    return shell.serve(f"{server} {{port}}")


def submit(browser, page, pattern):
    """Post the page's form to the address that ``pattern`` finds."""
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    address = unescape(re.search(pattern, page.text)[1])
    return browser.post(address, data={"csrfmiddlewaretoken": token})


def test_from_install_to_a_requeue_of_one_tenants_dead_letters(shell):
    browser = follow(shell)
    [address] = re.findall(r"<http://127.0.0.1:8000(/.*)>", GUIDE.read_text())
    browser.sign_in(address)

    def rows(address):
        """Each row's box starts with its job's id and number of attempts."""
        return re.findall(r'name="job" value="(\d+):(\d+):', browser.get(address).text)

    everyone = "/ops/jobs/?state=dead_lettered&label=billing&tag.gateway=acme"
    wait_for(lambda: len(rows(everyone)) == 4, "the dead letters")
    assert rows(address) == [("4", "3"), ("2", "3")]

    question = submit(browser, browser.get(address), r'formaction="([^"]+/matching/requeue/[^"]*)"')
    assert "Requeue 2 jobs?" in question.text
    submit(browser, question, r'action="([^"]+/confirm/)"')

    expected = [("8", "3"), ("6", "3"), ("4", "6"), ("2", "6")]
    wait_for(lambda: rows(everyone) == expected, "three more attempts of only those two")
