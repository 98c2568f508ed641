"""The docs agree with the code: examples run, and links, paths and quoted messages exist."""

import ast
import re

import pytest
from django.urls import is_valid_path

from tests.hosts.pages import anchors, blocks, links, prose, run_examples
from tests.support.processes import ROOT
from tests.support.rows import make_job

pytestmark = pytest.mark.database_independent

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
# The guide's blocks are files of a new project, where test_install.py runs them.
RUNNABLE = [page for page in PAGES if page.name != "install.md" and blocks(page, language="python")]

# In backticks: a path from the repository's root or any path to a source file, then maybe ":name".
SOURCE_PATH = re.compile(
    r"`((?:jobs|backwave_dash|tests|templates|static|docs|\.ci)/[\w./*-]*"
    r"|(?!mysite/|shop/)[\w./-]+/[\w.-]+\.(?:py|html|css|js))(?::(\w+))?`"
)


@pytest.fixture
def incident(db):
    """Jobs for the examples to find: all of tenant 42's failed, and few of the others'."""
    for _ in range(8):
        make_job("dead_lettered", tags={"tenant": "42"})
    for tenant in ("7", "43"):
        make_job("dead_lettered", tags={"tenant": tenant}, error_type="KeyError")
        for _ in range(16):
            make_job("succeeded", tags={"tenant": tenant}, run_ms=40)


@pytest.fixture
def write_page(tmp_path):
    def write(text):
        page = tmp_path / "page.md"
        page.write_text(text)
        return page

    return write


def broken_links(page):
    return [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def missing_paths(page):
    def exists(path, name):
        bases = (ROOT, ROOT / "jobs", ROOT / "templates")
        found = [file for base in bases for file in base.glob(path)]
        return any(not name or re.search(rf"\b{name}\b", file.read_text()) for file in found)

    return [
        (path, name)
        for path, name in SOURCE_PATH.findall(prose(page))
        # Some of the dashboard's routes start with "jobs/" too.
        if not (exists(path, name) or is_valid_path(f"/{path}", "jobs.urls"))
    ]


def source_strings():
    """Every template, and every string literal in the source."""
    for template in ROOT.glob("templates/**/*.html"):
        yield template.read_text()
    for module in (*ROOT.glob("jobs/**/*.py"), *ROOT.glob("backwave_dash/**/*.py")):
        for node in ast.walk(ast.parse(module.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_as_written(incident, page):
    run_examples(page)


def test_a_broken_example_fails_at_its_line(write_page):
    page = write_page("```python\nn = 0\n```\n- item\n\n  ```python\n  1 / n\n  ```\n")
    with pytest.raises(ZeroDivisionError) as raised:
        run_examples(page)
    frame = raised.traceback[-1]
    assert (frame.path, frame.lineno + 1) == (page, 7)


@pytest.mark.parametrize(
    "loop", ["for _ in []: pass", "while False: pass", "[n for n in [0] if n]"]
)
def test_an_example_fails_if_a_loop_never_runs(write_page, loop):
    page = write_page(f"```python\nfor _ in [1]:\n    {loop}\n```\n")
    with pytest.raises(AssertionError, match=r"lines \[3\] never ran"):
        run_examples(page)


def test_links_and_anchors_lead_somewhere():
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []


def test_a_broken_link_or_anchor_is_found(write_page):
    page = write_page("# A `b`, c\n[1](#a-b-c) [2](page.md#code) [3](gone.md)\n```\n# code\n```\n")
    assert broken_links(page) == ["page.md#code", "gone.md#"]


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {target for target, _ in links(index)} == set(DOCS.glob("*.md")) - {index}


def test_source_paths_exist():
    assert [(page.name, path) for page in PAGES for path in missing_paths(page)] == []


def test_a_missing_source_path_or_name_is_found(write_page):
    page = write_page("`jobs/errors.py:Snooze` `jobs/errors.py:Gone` `jobs/gone/` `store/gone.py`")
    expected = [("jobs/errors.py", "Gone"), ("jobs/gone/", ""), ("store/gone.py", "")]
    assert missing_paths(page) == expected


def test_troubleshooting_quotes_messages_that_the_code_gives():
    source = "\n".join(source_strings())
    quoted = re.findall(r"^\| `(.+?)` \|", prose(DOCS / "troubleshooting.md"), re.MULTILINE)
    assert quoted
    assert [text for text in quoted if any(part not in source for part in text.split("…"))] == []
