import re
import sys

import pytest

from tests.hosts.pages import blocks
from tests.support.processes import ROOT

pytestmark = pytest.mark.sqlite

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The guide's blocks are files of a new project, where test_install.py runs them.
RUNNABLE = [page for page in PAGES if page.name != "install.md" and blocks(page, language="python")]


def run(processes, page):
    process = processes.start([sys.executable, "-m", "tests.hosts.pages", page])
    return process.wait(150), process.output


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_a_pages_python_runs_as_written(processes, page):
    status, output = run(processes, page)
    assert status == 0, output


def test_a_broken_example_fails_at_its_line(processes, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nn = 0\n```\n- item\n\n  ```python\n  1 / n\n  ```\n")
    status, output = run(processes, page)
    assert status == 1
    assert 'page.md", line 7' in output
    assert "ZeroDivisionError" in output


def test_links_between_pages_lead_somewhere():
    links = [
        (page, target)
        for page in PAGES
        for target in re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text())
    ]
    assert links
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
