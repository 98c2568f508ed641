"""Reading the docs: a page's code blocks, headings and links, and running its Python examples."""

import ast
import re
import sys
import textwrap
import types
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass
from unittest.mock import patch

from django.conf import settings
from django.test import override_settings

from jobs import conf, job_dead_lettered
from jobs.client import registry
from jobs.schedules.declarations import declared

_PART = re.compile(
    r"^#+ (?P<heading>[^\n]*)$|^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)


@dataclass(frozen=True)
class Block:
    heading: str
    language: str
    code: str
    line: int


def blocks(page, *, language=None, heading=None):
    text, under, found = page.read_text(), "", []
    for part in _PART.finditer(text):
        if part["heading"]:
            under = part["heading"]
        elif language in (None, part["language"]) and heading in (None, under):
            line = text.count("\n", 0, part.start("code"))
            found.append(Block(under, part["language"], textwrap.dedent(part["code"]), line))
    return found


def headings(page):
    return [part["heading"] for part in _PART.finditer(page.read_text()) if part["heading"]]


def prose(page):
    """The page without its code blocks."""
    return _PART.sub(lambda part: part["heading"] or "", page.read_text())


def anchors(page):
    """The headings' fragment identifiers, as GitHub makes them."""
    slugs = Counter(re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings(page))
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def links(page):
    """The file and the anchor of each relative link."""
    found = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


class _LoopTracker(ast.NodeTransformer):
    """Instruments loops and comprehensions, to find those whose body never runs."""

    def __init__(self):
        self.not_run = set()

    def mark(self, position):
        self.not_run.discard(position)
        return True

    def _marker(self, node):
        position = (node.lineno, node.col_offset)
        self.not_run.add(position)
        return ast.parse(f"_loops.mark({position})", mode="eval").body

    def visit_For(self, node):
        node.body.insert(0, ast.Expr(self._marker(node)))
        return self.generic_visit(node)

    visit_AsyncFor = visit_While = visit_For

    def visit_comprehension(self, node):
        node.ifs.append(self._marker(node.target))
        return self.generic_visit(node)


def run_examples(page):
    """Run the ``python`` blocks in order, as one module. Fails if a loop's body never runs.

    The module starts with the names that a settings file and a URLs file have.
    """
    module = sys.modules["page"] = types.ModuleType("page")
    names, loops = vars(module), _LoopTracker()
    for name in ("INSTALLED_APPS", "MIDDLEWARE", "DATABASES"):
        names[name] = deepcopy(getattr(settings, name))
    names |= {"urlpatterns": [], "_loops": loops}
    with (
        # A reader's project has neither the sample's job types nor those of the tests.
        patch.dict(registry._handlers, clear=True),
        patch.dict(declared, clear=True),
        patch.object(job_dead_lettered, "receivers", []),
    ):
        for block in blocks(page, language="python"):
            tree = loops.visit(ast.parse("\n" * block.line + block.code, page))
            exec(compile(ast.fix_missing_locations(tree), page, "exec"), names)
            with override_settings(BACKWAVE=names.get("BACKWAVE", {})):
                assert conf.parse()[1] == [], f"line {block.line}: {conf.parse()[1]}"
    lines = sorted(line for line, _ in loops.not_run)
    assert not lines, f"{page.name}: the loops on lines {lines} never ran"
