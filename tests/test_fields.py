from dataclasses import fields

from django.db import models

from jobs import JobQuery
from jobs.core.field_types import Kind
from jobs.core.fields import COLUMNS, FIELDS, FILTERS, INDEXED
from jobs.models import IndexBitmap, Job

MODEL_FIELDS = {
    Kind.TEXT: models.CharField,
    Kind.CHOICE: models.CharField,
    Kind.TIME: models.DateTimeField,
    Kind.DURATION: models.BigIntegerField,
    Kind.SECONDS: models.FloatField,
    Kind.INTEGER: models.IntegerField,
    Kind.FLAG: models.BooleanField,
    Kind.SEALED: models.TextField,
}


def test_the_columns_are_those_of_the_model():
    model = {field.column: field for field in Job._meta.concrete_fields}
    assert sorted(COLUMNS) == sorted(model)
    for field in FIELDS:
        if not field.is_column:
            assert set(field.computed_from) <= set(model)
            continue
        column = model[field.name]
        assert isinstance(column, MODEL_FIELDS[field.kind]), field.name
        assert column.name.startswith("_") == (field.kind is Kind.SEALED), field.name
        if field.kind is Kind.TEXT:
            assert field.max_length == column.max_length, field.name
        if field.kind is Kind.CHOICE:
            assert max(map(len, field.choices)) <= column.max_length, field.name


def test_the_filters_are_those_of_a_query():
    assert {*FILTERS, "tag_predicates", "excluded_tags"} == {
        field.name for field in fields(JobQuery)
    }


def test_each_field_is_used_only_as_its_kind_allows():
    for field in FIELDS:
        assert field.filtered or not field.faceted, field.name
        assert field.filtered or field.kind is Kind.DURATION or not field.indexed, field.name
        assert not (field.kind in (Kind.SEALED, Kind.FLAG) and field.filtered), field.name
        assert not (field.kind is Kind.TIME and field.faceted), field.name


def test_the_index_can_store_every_indexed_field():
    longest = {field.name: field.max_length for field in IndexBitmap._meta.concrete_fields}
    for field in INDEXED:
        assert len(field.stem) <= longest["dimension"], field.name
        assert field.max_length <= longest["value"], field.name
        assert field.kind is not Kind.TIME or field.name == f"{field.stem}_at"
