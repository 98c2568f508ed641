"""Enum members and pydantic models arrive as annotated, and tags may be a dict."""

import sys
from datetime import date
from enum import IntEnum
from uuid import UUID, uuid4

import pydantic
import pytest
from django.db import models

from jobs import InvalidPayload, JobTags, Permanent, job, monitor, operations, tagged
from jobs.testing import capture, drain

pytestmark = pytest.mark.database_independent


class Plan(models.TextChoices):
    FREE = "free", "Free of charge"


class Level(IntEnum):
    HIGH = 3


class Order(pydantic.BaseModel, strict=True):
    day: date = pydantic.Field(alias="Day")
    note: str = ""


class Stamped(pydantic.BaseModel):
    id: UUID = pydantic.Field(default_factory=uuid4)
    token: pydantic.SecretStr | None = None


@job("a.typed")
def typed(
    plan: Plan | None = None,
    levels: dict[Plan, list[Level]] | None = None,
    orders: list[Order] = (),
    stamped: Stamped | None = None,
    text: str = "",
    count: int = 0,
    bare=None,
):
    raise Permanent


def arrives(**kwargs):
    with capture() as jobs:
        typed.enqueue(**kwargs)
    return jobs[0].kwargs


def test_a_member_arrives_as_one_only_where_it_is_annotated():
    got = arrives(plan=Plan.FREE, levels={Plan.FREE: [Level.HIGH]}, text=Plan.FREE, bare=Level.HIGH)
    assert got["plan"] is next(iter(got["levels"])) is Plan.FREE
    assert got["levels"][Plan.FREE][0] is Level.HIGH
    assert (type(got["text"]), type(got["bare"])) == (str, int)


def test_a_pydantic_model_arrives_as_it_was_passed():
    order, stamped = Order(Day=date(2031, 1, 6)), Stamped()
    got = arrives(orders=[order], stamped=stamped)
    assert (got["orders"], got["orders"][0].model_fields_set) == ([order], {"day"})
    assert got["stamped"].id == stamped.id
    for changing in ({"bare": order}, {"stamped": Stamped(token="hunter2")}):
        with pytest.raises(InvalidPayload, match="annotat"):
            arrives(**changing)


@pytest.mark.django_db
def test_an_edit_must_fit_the_annotations():
    id = typed.enqueue(orders=[Order(Day=date(2031, 1, 6))], count=4, text=5)
    drain()
    for wrong in ({"count": "five"}, {"orders": [{"Day": "soon"}]}):
        with pytest.raises(operations.ActionRefused, match="cannot be read as"):
            operations.requeue_edited(id, args=[], kwargs=wrong)
    kwargs = {"orders": [{"Day": "2031-01-07"}], "count": 5, "text": 5}
    operations.requeue_edited(id, args=[], kwargs=kwargs)
    assert monitor.get_sensitive_data(id).payload["converted"] == ["orders"]


def test_tags_may_be_a_dict_and_labels_a_list():
    with capture() as jobs, tagged({"region": ["eu", "us"]}, labels=["web"]):
        typed.using(tags={"tenant": "42"}, labels=["vip"]).enqueue()
    keyed = JobTags.EMPTY.with_tag("tenant", "42").with_tag("region", "eu").with_tag("region", "us")
    assert jobs[0].tags == keyed.with_label("vip").with_label("web")
    with pytest.raises(TypeError, match="value must be a string"):
        typed.using(tags={"tenant": 42})


def test_an_annotation_may_name_what_only_type_checkers_import():
    """From Python 3.14 on, it needs no quotes."""
    quote = '"' * (sys.version_info < (3, 14))
    exec(f"def late(order: {quote}Missing{quote}, day: date): pass", names := {"date": date})
    with capture() as jobs:
        job("a.late")(names["late"]).enqueue(1, date.max)
    assert jobs[0].args == (1, date.max)
