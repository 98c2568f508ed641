"""The code blocks of the docs. ``python -m tests.hosts.pages PAGE`` runs a page's Python."""

import re
import sys
import textwrap
import types
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import django
from django.conf import settings
from django.test import override_settings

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


def run(page):
    """Run the blocks in order, as one module that has the names of a settings and a URLs file."""
    django.setup()
    from jobs import conf
    from jobs.client import registry

    if "backwave_dash.sample" not in page.read_text():
        # A reader's project has neither the sample's wire names nor those of the tests.
        registry._handlers.clear()
    module = sys.modules["page"] = types.ModuleType("page")
    names = vars(module)
    for name in ("INSTALLED_APPS", "MIDDLEWARE", "DATABASES"):
        names[name] = deepcopy(getattr(settings, name))
    names["urlpatterns"] = []
    for block in blocks(page, language="python"):
        exec(compile("\n" * block.line + block.code, page, "exec"), names)
        with override_settings(BACKWAVE=names.get("BACKWAVE", {})):
            assert conf.parse()[1] == [], f"line {block.line}: {conf.parse()[1]}"


if __name__ == "__main__":
    run(Path(sys.argv[1]))
