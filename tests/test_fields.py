from dataclasses import fields

from django.db import models

from jobs import JobQuery
from jobs.fields import COLUMNS, FIELDS, FILTERS, Kind
from jobs.models import Job

MODEL_FIELDS = {
    Kind.TEXT: models.CharField,
    Kind.CHOICE: models.CharField,
    Kind.TIME: models.DateTimeField,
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
    assert {*FILTERS, "tag_predicates"} == {field.name for field in fields(JobQuery)}


def test_sealed_fields_are_never_exposed_and_every_facet_can_be_filtered_on():
    for field in FIELDS:
        assert field.filtered or not (field.faceted or field.indexed), field.name
        assert not (field.kind is Kind.SEALED and field.filtered), field.name
