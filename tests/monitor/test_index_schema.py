"""The triggers on PostgreSQL, in sessions whose search path does not hold our schema."""

import os
import subprocess

import pytest
from django.core.management import call_command
from django.db import connection, transaction

from jobs import TagFacet, monitor
from jobs.db import sql
from jobs.index import maintenance
from jobs.index.status import read_status
from jobs.monitor.selection.verify import find_differences
from tests.support.postgres import find_programs
from tests.support.rows import make_job

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


def run_client(program, *arguments, stdin=None):
    settings = connection.settings_dict
    names = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGPASSWORD": "PASSWORD"}
    env = os.environ | {name: str(settings[key]) for name, key in names.items() if settings[key]}
    command = [find_programs() / program, "--dbname", settings["NAME"], *arguments]
    return subprocess.run(command, env=env, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def test_a_data_only_dump_of_the_job_tables_loads_into_a_migrated_database():
    for tenant in "112":
        make_job("succeeded", tags={"tenant": tenant})
    tables = [f"--table=backwave_{name}" for name in ("job", "attempt", "tag")]
    dump = run_client("pg_dump", "--data-only", *tables)
    call_command("flush", interactive=False)
    run_client("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", stdin=dump)
    assert monitor.get_tag_facet("tenant") == [TagFacet("1", 2), TagFacet("2", 1)]
    assert find_differences() == []


def test_writes_with_an_empty_search_path_are_logged():
    for tenant in "12":
        make_job(tags={"tenant": tenant})
    maintenance.catch_up()
    with transaction.atomic():
        sql.execute("SET LOCAL search_path = ''")
        sql.execute("UPDATE public.backwave_job SET queue = 'mail'")
        sql.execute("UPDATE public.backwave_tag SET value = '3' WHERE value = '1'")
        sql.execute("DELETE FROM public.backwave_tag WHERE value = '2'")
    assert monitor.get_field_facet("queue") == [TagFacet("mail", 2)]
    assert monitor.get_tag_facet("tenant") == [TagFacet("3", 1)]
    assert find_differences() == []


def test_maintenance_reinstalls_the_triggers_after_the_schema_is_renamed():
    with transaction.atomic():
        sql.execute('ALTER SCHEMA public RENAME TO "Our jobs"')
        sql.execute('SET LOCAL search_path = "Our jobs"')
        assert not read_status().has_triggers
        maintenance.maintain()
        make_job()
        assert find_differences() == []
        transaction.set_rollback(True)
