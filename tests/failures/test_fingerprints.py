"""What a fingerprint depends on, and what it does not."""

import asyncio
import importlib
import json
import sys
import textwrap
from pathlib import Path

import pytest

from jobs.codec import application_code
from jobs.codec.encoding import error_type_of
from jobs.codec.fingerprints import fingerprint_of, naming_error, origin_of

pytestmark = pytest.mark.database_independent

BILLING = """
import asyncio, json
from django.utils.dateparse import parse_date
from {helpers} import look_up

def charge(how, key="card"):
    if how == "first":
        return {{}}[key]
    if how == "second":
        return dict(other=1)[key]
    if how == "comprehension":
        return [(lambda: {{}}[each])() for each in [key]]
    if how == "standard library":
        return json.loads(key)
    if how == "library":
        return parse_date("2026-13-45")
    if how == "helper":
        return look_up(key)
    try:
        {{}}[key] if how == "chained" else 1 / 0
    except Exception as error:
        raise RuntimeError(key) from error

async def together(*hows):
    async def one(how):
        charge(how)

    async with asyncio.TaskGroup() as group:
        for how in hows:
            group.create_task(one(how))
"""
HELPERS = "def look_up(key):\n    return {}[key]\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Imports the package ``shop``, and ``shop_helpers`` beside it, from a new folder."""

    def forget():
        for name in ("shop", "shop.billing", "shop_helpers"):
            sys.modules.pop(name, None)
        application_code._distributions.cache_clear()

    def load(folder, edit=str):
        root = tmp_path / folder
        (root / "shop").mkdir(parents=True)
        (root / "shop/__init__.py").touch()
        (root / "shop/billing.py").write_text(edit(BILLING.format(helpers="shop_helpers")))
        (root / "shop_helpers.py").write_text(HELPERS)
        (info := root / "shop-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Name: shop\nVersion: 1.0\n")
        (info / "top_level.txt").write_text("shop\nshop_helpers\n")
        forget()
        monkeypatch.syspath_prepend(root)
        return importlib.import_module("shop.billing")

    yield load
    forget()


def failure(call, *args):
    with pytest.raises(BaseException) as caught:  # noqa: PT011
        asyncio.run(result) if asyncio.iscoroutine(result := call(*args)) else None
    origin = origin_of(error := naming_error(caught.value, "shop.billing"), "shop.billing")
    return fingerprint_of("charge", error_type_of(error), origin), origin and origin.location


# Stored fingerprints must never change. CI runs this on the newest supported Python, and
# `make release` on the oldest too.
EXPECTED = json.loads(Path(__file__).with_name("fingerprints.json").read_text())


def moved_down(source):
    return "# A comment\n\n" + source.replace("    if how ==", "    pass\n    if how ==")


def indented(source):
    return "if True:\n" + textwrap.indent(source, "  ")


@pytest.mark.parametrize(
    ("folder", "edit", "key"),
    [
        ("checkout", str, "card"),
        ("checkout", str, "another message"),
        ("checkout", moved_down, "card"),
        ("checkout", indented, "card"),
        ("venv/lib/site-packages", str, "card"),
    ],
)
def test_it_survives_messages_edits_paths_and_python_versions(install, folder, edit, key):
    billing = install(folder, edit)
    assert {how: list(failure(billing.charge, how, key)) for how in EXPECTED} == EXPECTED


def test_each_failing_line_has_its_own_in_the_innermost_application_frame():
    assert len({fingerprint for fingerprint, _ in EXPECTED.values()}) == len(EXPECTED) == 7
    locations = {how: location for how, (_, location) in EXPECTED.items()}
    assert locations.pop("helper") == "shop_helpers:look_up"
    assert set(locations.values()) == {"shop.billing:charge"}


def test_a_chained_exception_is_named_by_where_it_was_raised_whatever_its_cause(install):
    billing = install("checkout")
    assert failure(billing.charge, "other cause") == tuple(EXPECTED["chained"])


def test_a_group_is_named_by_its_members_whatever_their_order_and_number(install):
    together = install("checkout").together
    first, second = failure(together, "first"), failure(together, "second")
    assert first[1] == "shop.billing:charge"
    assert first != second
    assert failure(together, "first", "first", "first") == first
    assert failure(together, "first", "second") == failure(together, "second", "first")


def test_a_helper_can_leave_the_naming_to_its_callers(install):
    billing = install("checkout")
    sys.modules["shop_helpers"].__traceback_hide__ = True
    assert failure(billing.charge, "helper")[1] == "shop.billing:charge"


def test_without_an_application_frame_only_the_type_and_class_count():
    try:
        json.loads("{")
    except ValueError as error:
        library_only = error.with_traceback(error.__traceback__.tb_next)
    assert origin_of(library_only, "shop.billing") is None
    names = [("a", "KeyError"), ("b", "KeyError"), ("a", "OSError")]
    assert len({fingerprint_of(*each) for each in names}) == 3
