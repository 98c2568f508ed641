import dataclasses
import inspect
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.contrib.auth.models import User
from django.db import models
from django.utils.safestring import mark_safe
from hypothesis import given
from hypothesis import strategies as st

from jobs import InvalidPayload, JobState, enqueue_many, job, monitor
from jobs.client import registry
from jobs.testing import capture, drain
from tests.handlers.arguments import (
    Colour,
    Line,
    Order,
    Point,
    after_context,
    describe,
    everything,
)
from tests.support.examples import examples

ID = UUID(int=0x5EC2E7)

offsets = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
lines = st.builds(Line, st.decimals(), st.none() | st.sampled_from(Colour))
keyword_arguments = st.fixed_dictionaries(
    {},
    optional={
        "at": st.datetimes(timezones=st.none() | offsets),
        "clock": st.times(timezones=st.none() | offsets),
        "span": st.timedeltas(),
        "data": st.binary(),
        "colours": st.frozensets(st.sampled_from(Colour)),
        "numbers": st.sets(st.integers()),
        "order": st.builds(
            Order, st.uuids(), st.lists(lines, max_size=2), st.dictionaries(st.text(), json_values)
        ),
        "pair": st.tuples(st.uuids(), st.decimals()),
        "by_id": st.dictionaries(st.uuids(), st.lists(st.dates(), max_size=2), max_size=2),
        "plain": json_values,
        "price": st.decimals(),
    },
)


def received(*args, **kwargs):
    id = everything.enqueue(*args, **kwargs)
    drain(raise_errors=True)
    return monitor.get_sensitive_data(id).output


@pytest.mark.slow
@pytest.mark.database_independent
def test_generated_arguments_reach_a_real_worker_unchanged(processes):
    calls = []

    @examples(150)
    @given(st.uuids(), st.lists(st.dates(), max_size=2), keyword_arguments)
    def generate(id, days, kwargs):
        calls.append(((id, *days), kwargs))

    generate()
    ids = enqueue_many(everything.prepare(*args, **kwargs) for args, kwargs in calls)
    assert processes.manage("backwave_worker", "--burst", "--skip-checks").wait() == 0
    outputs = [monitor.get_sensitive_data(id).output for id in ids]
    assert outputs == [everything(*args, **kwargs) for args, kwargs in calls]


class Size(models.TextChoices):
    SMALL = "s"


@pytest.mark.django_db
def test_what_json_accepts_arrives_as_json_whatever_its_annotation():
    id = everything.enqueue(str(ID), at="2026-01-01", order=Point(1, 2), colours=[Size.SMALL])
    drain(raise_errors=True)
    data = monitor.get_sensitive_data(id)
    assert data.payload.keys() == {"args", "kwargs"}
    assert data.output == everything(str(ID), at="2026-01-01", order=[1, 2], colours=["s"])


@pytest.mark.django_db
def test_json_that_looks_like_a_type_marker_stays_json():
    markers = [
        {"__type__": "this.s", "__value__": "x"},
        {"py/object": "this.s"},
        {"args": [str(ID)], "kwargs": {}, "converted": [0]},
    ]
    order = Order(ID, [], {"markers": markers})
    assert received(plain=markers, order=order) == everything(plain=markers, order=order)
    assert "this" not in sys.modules


@pytest.mark.django_db
def test_the_payload_lists_what_was_converted_and_output_is_stored_as_json():
    order = Order(ID, [Line(Decimal("1.50"))], {"note": mark_safe("<b>")})
    id = after_context.enqueue(ID, order=order)
    drain(raise_errors=True)
    data = monitor.get_sensitive_data(id)
    form = {"id": str(ID), "lines": [{"price": "1.50", "colour": None}], "notes": {"note": "<b>"}}
    assert data.payload == {"args": [str(ID)], "kwargs": {"order": form}, "converted": [0, "order"]}
    assert data.output == {
        "id": str(ID),
        "order": form,
        "by_id": {"1": ["red"]},
        "data": "AA==",
    }


@pytest.mark.django_db
@pytest.mark.parametrize(("fold", "offset"), [(0, "+02:00"), (1, "+01:00")])
def test_a_time_in_a_repeated_hour_keeps_its_instant_and_offset(fold, offset):
    at = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=fold)
    assert received(at=at)["at"] == f"datetime(2026-10-25 02:30:00{offset})"


@dataclasses.dataclass
class SpecialOrder(Order):
    secret: str = "5ec2e7"


def bomb():
    value = Order(ID, [], {"k" * 10**5: 1})
    for _ in range(8):
        value = Order(ID, [value] * 50, {})
    return value


@pytest.mark.database_independent
@pytest.mark.parametrize(
    ("kwargs", "advice"),
    [
        ({"plain": ID}, "no annotation. Annotate it"),
        ({"plain": User(username="5ec2e7")}, "type User.*primary key"),
        ({"order": Order(ID, [], {"user": User(username="5ec2e7")})}, "type User.*primary key"),
        ({"plain": User.objects.all()}, "list of primary keys"),
        ({"plain": Fraction(1, 3)}, "type Fraction, which cannot be stored"),
        ({"loose": {"id": ID}}, r"would not arrive as it was passed.*dict\[str, (typing.)?Any\]"),
        ({"loose": {1: "5ec2e7"}}, "would not arrive as it was passed"),
        ({"order": Order(ID, [], {"id": ID})}, "would not arrive as it was passed"),
        ({"order": SpecialOrder(ID, [], {})}, "would not arrive as it was passed"),
        ({"at": date(2026, 1, 1)}, "would not arrive as it was passed"),
        ({"colours": {ID}}, "would not arrive as it was passed"),
        ({"price": ID}, "would not arrive as it was passed"),
        ({"ambiguous": ID}, "annotation is not supported"),
        ({"unknown": ID}, "'Fraction' is not defined.*TYPE_CHECKING"),
        ({"by_id": {ID: [], str(ID): []}}, "keys of different types"),
        ({"by_id": {(1, 2): []}}, "keys must be single values"),
        ({"order": Order(ID, [], {"n": float("nan")})}, "NaN"),
        ({"order": bomb()}, "MAX_PAYLOAD_BYTES"),
        ({"data": b"x" * 900_000}, "MAX_PAYLOAD_BYTES"),
    ],
    ids=range(19),
)
def test_a_value_that_cannot_arrive_is_refused_with_advice_and_not_quoted(kwargs, advice):
    with pytest.raises(InvalidPayload, match=advice) as caught:
        everything.prepare(**kwargs)
    assert "5ec2e7" not in str(caught.value)


@pytest.mark.django_db
def test_an_annotation_that_changed_in_a_deploy_gets_the_grace(monkeypatch):
    def changed(id: date): ...

    id = everything.enqueue(ID)
    handler = dataclasses.replace(everything.handler, function=changed)
    monkeypatch.setitem(registry._handlers, everything.wire_name, handler)
    drain()
    stored = monitor.get_job(id)
    assert (stored.state, stored.error_type) == (JobState.SCHEDULED, "jobs.ArgumentMismatch")
    assert "Argument 1 was not JSON" in monitor.get_sensitive_data(id).errors[0].message


@pytest.mark.database_independent
def test_without_a_wire_name_a_type_is_named_by_its_dotted_path():
    assert everything.wire_name == "tests.handlers.arguments.everything"
    assert (after_context.wire_name, after_context.queue) == (
        "tests.handlers.arguments.after_context",
        "after-context",
    )
    assert "id" in inspect.signature(everything).parameters
    with pytest.raises(TypeError, match="needs a wire name"):
        job(lambda: None)


@pytest.mark.database_independent
def test_a_frozen_clocks_datetime_is_a_datetime():
    import freezegun

    with freezegun.freeze_time("2020-01-01"), capture() as captured:
        everything.enqueue(at=datetime.now(UTC))
    assert describe(captured[0].kwargs["at"]) == "datetime(2020-01-01 00:00:00+00:00)"
