"""Whatever a release stored opens whole."""

import json
from pathlib import Path

import pytest
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.test import override_settings

from jobs import JobQuery, monitor, operations
from jobs.monitor.timings.percentiles import count_awaiting_timings
from jobs.testing import drain
from tests.releases import stored
from tests.support.rows import backfill
from tests.timings import model as timings

RECORDS = sorted(Path(__file__).parent.glob("*[0-9].json"))


@pytest.fixture(params=RECORDS, ids=lambda path: path.stem)
def release(request):
    return json.loads(request.param.read_text())


def as_then(now, then):
    """``now`` without the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_then(now[key], then[key]) for key in then.keys() & now.keys()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_then, now, then))
    return now


def restore(release):
    last = max(release["migrations"])
    call_command("migrate", "backwave", "zero", verbosity=0)
    call_command("migrate", "backwave", last, verbosity=0)
    then = MigrationLoader(connection).project_state(("backwave", last)).apps
    models = [then.get_model("backwave", name) for name in release["tables"]]
    with transaction.atomic():  # So that foreign keys are checked at the end.
        for model, rows in zip(models, release["tables"].values(), strict=True):
            model.objects.all().delete()  # A migration may have added a row of its own.
            parse = {field.attname: field.to_python for field in model._meta.fields}
            model.objects.bulk_create(model(**{k: parse[k](v) for k, v in r.items()}) for r in rows)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)


@pytest.mark.database_independent
def test_no_released_migration_is_edited(release):
    assert as_then(stored.migrations(), release["migrations"]) == release["migrations"]


@pytest.mark.django_db(transaction=True)
def test_what_a_release_stored_opens_whole_and_its_work_goes_on(release):
    try:
        restore(release)
    finally:
        call_command("migrate", verbosity=0)
    assert as_then(stored.read(), release["reading"]) == release["reading"]
    with override_settings(BACKWAVE={}):  # Without any encryption key.
        assert bool(count_awaiting_timings(1)) == ("FailureRecord" not in release["tables"])
        backfill()
    assert monitor.get_timings().jobs > 0
    timings.check_timings(timings.stored_jobs(), JobQuery(), monitor.get_time_span("enqueued"))
    [failure] = monitor.list_failures()
    assert (failure.error_type, failure.dead_letters) == ("TimeoutError", 2)
    assert as_then(stored.read(), release["reading"]) == release["reading"]
    assert drain() == 1
    [ran] = monitor.list_jobs(JobQuery(wire_name="client-report"))
    assert monitor.get_sensitive_data(ran.id).output == 3
    [unfinished] = operations.list_unfinished_actions()
    assert operations.advance_action(unfinished.id, 60).moved == 2
